#pragma once

#include <map>
#include <vector>

#include "device/gpu/kernel_cache.h"

namespace anywarp {

// A model's counts of routes, kept between runs beside the compiled kernels. Wrong or lost ones cost only speed.
class RouteHistory {
 public:
  using Counts = std::map<std::string, std::vector<float>>;  // by the name of a layer's experts

  // `model` tells it from all others.
  explicit RouteHistory(const std::string& model) : key_("Routes to experts, version 1, of " + model + "\n") {}

  Counts read() const;

  // Other layers keep what they had.
  void write(Counts counts) const;

 private:
  KernelCache cache_;
  std::string key_;
};

}  // namespace anywarp

#pragma once

#include <string>

#include "backing/settings.h"

namespace stand_in {

// What a stand-in compiler makes: a simulated kernel under a label that says who may load it.
struct STAND_IN_API Image {
  std::string vendor;
  std::string architecture;
  std::string stage;  // "loadable", unless another tool must finish it
  std::string module;

  std::string bytes() const;

  // An image knows its own length, as drivers are given only its start.
  static Image parse(const char* start);
};

}  // namespace stand_in

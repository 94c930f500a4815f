#pragma once

#include "device/gpu/driver.h"
#include "device/gpu/libraries.h"

namespace anywarp {

// A vendor's BLAS, bound to one stream. The card's context must be current in every call.
class Blas {
 public:
  // Throws if the library is absent or does not start.
  Blas(const Vendor& vendor, const CardFacts& card, void* stream);
  ~Blas();
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;

  void multiply(const BlasProduct& product) const;

 private:
  template <class... Arguments>
  void call(const char* symbol, Arguments... arguments) const;

  const BlasDescription& description_;
  SharedLibrary library_;
  void* handle_ = nullptr;
};

}  // namespace anywarp

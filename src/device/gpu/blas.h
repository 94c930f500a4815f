#pragma once

#include "device/gpu/driver.h"
#include "device/gpu/shared_library.h"
#include "device/gpu/toolkit.h"

namespace anywarp {

// A vendor's BLAS, on one stream at a time. The card must be current in every call.
class Blas {
 public:
  // Throws if the library is absent, or has no code for the card.
  static fs::path find(const BlasDescription& description, const Toolkit& toolkit, const CardFacts& card);

  // Throws if it does not start.
  Blas(const BlasDescription& description, const fs::path& path, const Toolkit& toolkit, void* stream);
  ~Blas();
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;

  void set_stream(void* stream) const;
  void multiply(const BlasProduct& product) const;

 private:
  template <class... Arguments>
  void call(const std::string& symbol, Arguments... arguments) const;

  const BlasDescription& description_;
  SharedLibrary library_;
  void* handle_ = nullptr;
};

}  // namespace anywarp

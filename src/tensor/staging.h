#pragma once

#include "device/device.h"

namespace anywarp {

// Host memory for copies to and from a device. As with a Workspace, dry runs find its size.
class Staging {
 public:
  explicit Staging(Device& device) : device_(device) {}

  // The address of `bytes` bytes at `offset`. A dry run grows the size to hold them, and gets null.
  std::byte* at(int64_t offset, int64_t bytes);

  // Before allocate(): the size becomes at least `bytes`.
  void reserve(int64_t bytes);

  int64_t bytes() const { return bytes_; }
  void allocate();
  // Takes `memory`, of bytes() bytes, instead: for example memory that kernels can address.
  void allocate(std::shared_ptr<std::byte> memory) { data_ = std::move(memory); }

 private:
  Device& device_;
  int64_t bytes_ = 0;
  std::shared_ptr<std::byte> data_;
};

}  // namespace anywarp

#pragma once

#include "device/device.h"

namespace anywarp {

// One block of a device's memory. Tensors are laid out in it first and it is allocated afterwards, so that a whole
// model can be sized, and refused, before any memory is taken. The device must outlive it.
class Storage {
 public:
  static constexpr int64_t kAlignment = 256;

  explicit Storage(Device& device) : device_(device) {}
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  // Before allocate(): makes room for `bytes` more, and returns their offset.
  int64_t append(int64_t bytes);
  void allocate();

  Device& device() const { return device_; }
  int64_t bytes() const { return bytes_; }
  std::byte* data() const { return data_; }  // null until allocated

 private:
  Device& device_;
  int64_t bytes_ = 0;
  std::byte* data_ = nullptr;
};

}  // namespace anywarp

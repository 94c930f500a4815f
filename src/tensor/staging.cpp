#include "tensor/staging.h"

#include <algorithm>

#include "core/error.h"

namespace anywarp {

std::byte* Staging::at(int64_t offset, int64_t bytes) {
  if (device_.in_dry_run() && !data_) reserve(offset + bytes);
  if (offset + bytes > bytes_)
    throw Error(Status::kInternal, "A step needs more than the {} of staging that were planned. Please report it.",
                Bytes(bytes_));
  return data_ ? data_.get() + offset : nullptr;
}

void Staging::reserve(int64_t bytes) { bytes_ = std::max(bytes_, bytes); }

void Staging::allocate() {
  if (bytes_ > 0) data_ = device_.allocate_staging(bytes_);
}

}  // namespace anywarp

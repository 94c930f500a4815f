#include "tensor/workspace.h"

#include <algorithm>

#include "core/error.h"
#include "core/math.h"

namespace anywarp {

Workspace::Workspace(Device& device)
    : storage_(std::make_shared<Storage>(device)),
      counters_(storage_, 0, DType::kInt32, {kCounters}),
      top_(counters_.bytes()),
      peak_(top_) {}

Tensor Workspace::take(DType dtype, const Shape& shape) {
  Tensor tensor(storage_, round_up(top_, Storage::kAlignment), dtype, shape);
  top_ = round_up(top_, Storage::kAlignment) + tensor.bytes();
  if (!device().in_dry_run() && top_ > storage_->bytes())
    throw Error(Status::kInternal, "A step needs more than the {} of scratch that were planned. Please report it.",
                Bytes(storage_->bytes()));
  peak_ = std::max(peak_, top_);
  return tensor;
}

std::byte* Workspace::take_bytes(int64_t bytes) { return take(DType::kInt32, {ceil_div(bytes, 4)}).data<std::byte>(); }

void Workspace::allocate() {
  storage_->append(peak_);
  storage_->allocate();
  device().zero(counters_.data(), counters_.bytes());
}

}  // namespace anywarp

#pragma once

#include "tensor/tensor.h"

namespace anywarp {

// The scratch memory of a step: a stack whose size is found by dry run, so that a step allocates nothing.
class Workspace {
 public:
  static constexpr int kCounters = 8192;

  explicit Workspace(Device& device);

  // What was taken while a scope lived is free again when it ends.
  class Scope {
   public:
    explicit Scope(Workspace& workspace) : workspace_(workspace), top_(workspace.top_) {}
    ~Scope() { workspace_.top_ = top_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Workspace& workspace_;
    int64_t top_;
  };

  Device& device() const { return storage_->device(); }
  Tensor take(DType dtype, const Shape& shape);
  std::byte* take_bytes(int64_t bytes);

  // kCounters integers that every kernel finds, and leaves, at zero.
  unsigned* counters() const { return counters_.data<unsigned>(); }

  // The most that the dry runs so far have needed; allocate() takes that much.
  int64_t bytes() const { return peak_; }
  void allocate();

 private:
  std::shared_ptr<Storage> storage_;
  Tensor counters_;
  int64_t top_;
  int64_t peak_;
};

}  // namespace anywarp

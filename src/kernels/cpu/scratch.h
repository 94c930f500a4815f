#pragma once

#include <cstddef>
#include <cstdint>

#include "core/math.h"
#include "kernels/cpu/gemm/panel.h"

namespace anywarp::cpu {

// Cuts arrays out of a call's scratch, each on its own cache lines. Without memory it only counts, so one piece of
// code gives both the size and the layout.
class ScratchCutter {
 public:
  explicit ScratchCutter(std::byte* memory = nullptr) : memory_(memory) {}

  template <class T>
  T* take(int64_t count) {
    T* array = memory_ == nullptr ? nullptr : reinterpret_cast<T*>(memory_ + used_);
    used_ += round_up(count * static_cast<int64_t>(sizeof(T)), kLineBytes);
    return array;
  }

  int64_t used() const { return used_; }

 private:
  std::byte* memory_;
  int64_t used_ = 0;
};

}  // namespace anywarp::cpu

// Helpers for writing ops: operand checks, and dispatch to the CPU or a GPU.
#pragma once

#include <vector>

#include "core/error.h"
#include "core/math.h"
#include "device/cpu/cpu_device.h"
#include "device/gpu/gpu_device.h"
#include "kernels/cpu/kernels.h"
#include "kernels/shared/arguments.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

constexpr int kVectorBytes = 16;    // a GPU thread's widest access
constexpr int kBlockThreads = 256;  // the most that every card takes

// Null on the CPU.
inline GpuDevice* gpu_of(Device& device) { return device.is_gpu() ? static_cast<GpuDevice*>(&device) : nullptr; }
inline CpuDevice& cpu_of(Device& device) { return static_cast<CpuDevice&>(device); }

// Checks that `tensor` is contiguous, of that shape, and on the device of `out`.
void check_operand(std::string_view name, const Tensor& tensor, const Shape& shape, const Tensor& out);
void check_dtype(std::string_view name, const Tensor& tensor, DType dtype);
void check_float(std::string_view name, const Tensor& tensor, int rank);

// How many elements a GPU thread can access at once: the largest power of two up to `longest` that divides `length` and
// for which every tensor is aligned.
int run_length(int64_t length, int longest, std::initializer_list<const Tensor*> tensors);

// The CPU's kernels work on float32. Returns `tensor` if it is float32, and else a float32 copy in the workspace.
Tensor widened(Workspace& workspace, const Tensor& tensor);

// Calls `fill` with a float32 tensor, and converts what it wrote into `out`. With `keep`, that tensor starts with the
// content of `out`.
void with_wide_output(Workspace& workspace, const Tensor& out, bool keep,
                      const std::function<void(const Tensor&)>& fill);

// Runs one of the calls of kernels/cpu/kernels.h on the CPU's threads, with the scratch that it needs.
template <class Call>
void run_on_cpu(Workspace& workspace, const Call& call) {
  CpuDevice& device = cpu_of(workspace.device());
  const Workspace::Scope scope(workspace);
  std::byte* const scratch = workspace.take_bytes(scratch_bytes(call, device.pool().size()));
  device.execute([&] { run(cpu::Runner{device.isa(), device.pool(), scratch}, call); });
}

// Calls task(first, count) on the CPU's threads for pieces of [0, total), each item costing about `item_cost` elements.
void for_pieces(Device& device, int64_t total, int64_t item_cost, const std::function<void(int64_t, int64_t)>& task);

}  // namespace anywarp::ops

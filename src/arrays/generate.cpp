#include "arrays/generate.h"

#include "arrays/cpu_loops.h"
#include "arrays/float64.h"
#include "arrays/launch.h"
#include "kernels/shared/array_generators.h"

namespace anywarp::arrays {
namespace {

// Integers wrap, so int64 serves them all.
DType generating_type(DType dtype) { return kind_of(dtype) == Kind::kReal ? work_type(dtype) : DType::kInt64; }

void run_generator(const Tensor& out, Generator generator, ULong start, ULong step) {
  check_writable(out);
  require(out.contiguous(), "Only a contiguous array can be filled in this way. Fill another, and copy that.");
  if (needs_host(out.dtype()))
    return compute_on_host(out, {},
                           [&](const Tensor& result, const auto&) { run_generator(result, generator, start, step); });
  const DType work = generating_type(out.dtype());
  const GenerateArguments args{elements_of(out), out.count(), generator, start, step};
  GpuDevice* gpu = ops::gpu_of(out.device());
  if (gpu == nullptr) return generate_on_cpu(out.device(), args, work);
  gpu->launch(Kernel("arrays/array_generate", ops::kBlockThreads).type("Work", work), striding_grid(*gpu, out.count()),
              args);
}

}  // namespace

void fill_range(const Tensor& out, const Number& start, const Number& step) {
  const DType work = generating_type(out.dtype());
  run_generator(out, kRange, start.stored_as(work == DType::kInt64 ? out.dtype() : work), step.stored_as(work));
}

void fill_random(const Tensor& out, std::string_view distribution, uint64_t seed, uint64_t first) {
  const Generator generator = distribution == "uniform" ? kUniform : distribution == "normal" ? kNormal : kRandomBits;
  require(generator != kRandomBits || distribution == "bits",
          "There is no distribution called '{}'. Use uniform, normal or bits.", distribution);
  const Kind kind = kind_of(out.dtype());
  require(kind != Kind::kBool && (kind == Kind::kReal) == (generator != kRandomBits),
          "Random numbers from '{}' cannot be {}.", distribution, out.dtype());
  run_generator(out, generator, first, seed);
}

}  // namespace anywarp::arrays

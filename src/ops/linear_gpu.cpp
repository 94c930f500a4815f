#include "ops/linear_gpu.h"

#include <algorithm>

#include "ops/dispatch.h"

namespace anywarp::ops {
namespace {

// The bare product that BLAS leaves for the epilogue is made in slabs of about this size.
constexpr int64_t kSlabBytes = 80 << 20;
constexpr int64_t kCoreRegisters = 65536;

struct Product {
  GpuDevice& gpu;
  const Tensor& out;
  const Matrix& weight;
  const Fusion& fusion;

  int parts() const { return weight.gated() ? 2 : 1; }

  // With the constants of kernels/gpu/epilogue.h.
  Kernel kernel(std::string_view file, int threads) const {
    return Kernel(file, threads)
        .type("Out", out.dtype())
        .constant("kOutputs", weight.outputs())
        .flag("kBias", static_cast<bool>(fusion.bias))
        .flag("kGated", weight.gated())
        .flag("kAccumulate", fusion.accumulate);
  }

  LinearArguments arguments(const Tensor& result, const Tensor& x, const Tensor& scales) const {
    return {.out = result.data(),
            .x = x.data(),
            .weight = weight.tensor().data(),
            .bias = fusion.bias.data<float>(),
            .gain = fusion.norm.gain.data<float>(),
            .scales = scales.data<float>(),
            .tokens = static_cast<int>(x.size(0)),
            .eps = fusion.norm.eps};
  }
};

void matvec(const Product& product, const Tensor& x) {
  const Matrix& weight = product.weight;
  const int64_t vectors = weight.stride() * size_of(weight.dtype()) / kVectorBytes;
  // As few steps over a row as a block allows, and as few idle threads in the last.
  const int64_t steps = ceil_div(vectors, kBlockThreads);
  const int64_t threads = round_up(ceil_div(vectors, steps), product.gpu.target().warp_size);
  const int64_t rows = steps == 1 ? 8 : 4;
  const int64_t ahead = std::min<int64_t>(steps, 3);
  const int64_t outputs = rows / product.parts();
  const int64_t registers = 24 + ahead * (4 * rows + 8);  // per thread: weights and gains in flight, and the rest
  product.gpu.launch(product.kernel("matvec", static_cast<int>(threads))
                         .blocks_per_core(static_cast<int>(std::min<int64_t>(16, kCoreRegisters / threads / registers)))
                         .type("Weight", weight.dtype())
                         .type("In", x.dtype())
                         .constant("kCols", weight.cols())
                         .constant("kStride", weight.stride())
                         .flag("kNorm", static_cast<bool>(product.fusion.norm.gain))
                         .constant("kBlockOutputs", outputs)
                         .constant("kAhead", ahead),
                     {ceil_div(weight.outputs(), outputs)}, product.arguments(product.out, x, {}));
}

struct Tiling {
  int tokens;
  int rows;
  int depth_bytes;
  int stages;
  int token_warps;
  int warps;

  int64_t shared_bytes() const { return int64_t{stages} * (tokens + rows) * (depth_bytes + kVectorBytes); }
  int64_t blocks(const Product& product) const {
    return ceil_div(product.out.size(0), tokens) * ceil_div(product.weight.outputs(), rows / product.parts());
  }
};

Tiling choose_tiling(const Product& product) {
  const Target& target = product.gpu.target();
  // Large tiles reuse what they load the most; small ones keep every core reading when there are few tokens.
  Tiling tiling{.tokens = 128, .rows = 128, .depth_bytes = 128, .stages = 3, .token_warps = 2, .warps = 4};
  if (!target.has_matrix_unit(product.weight.dtype())) tiling.rows = 64;
  if (product.out.size(0) <= kMaxReplayTokens || 2 * tiling.blocks(product) < target.cores)
    tiling = {
        .tokens = 32, .rows = 32 * product.parts(), .depth_bytes = 256, .stages = 4, .token_warps = 2, .warps = 4};
  if (!target.features.async_copy) tiling.stages = 2;
  while (tiling.shared_bytes() > target.dynamic_shared_bytes() && tiling.depth_bytes > 64) tiling.depth_bytes /= 2;
  while (tiling.shared_bytes() > target.dynamic_shared_bytes() && tiling.tokens > 32) tiling.tokens /= 2;
  return tiling;
}

void matmul(const Product& product, const Tensor& operand, const Tensor& scales) {
  const Target& target = product.gpu.target();
  const DType dtype = product.weight.dtype();
  const Tiling tiling = choose_tiling(product);
  product.gpu.launch(product.kernel("matmul", tiling.warps * target.warp_size)
                         .matrix_unit(target.has_matrix_unit(dtype))
                         .shared_memory(tiling.shared_bytes())
                         .blocks_per_core(2)
                         .type("Weight", dtype)
                         .constant("kStride", product.weight.stride())
                         .flag("kScale", static_cast<bool>(scales))
                         .constant("kBlockTokens", tiling.tokens)
                         .constant("kBlockRows", tiling.rows)
                         .constant("kDepth", tiling.depth_bytes / size_of(dtype))
                         .constant("kStages", tiling.stages)
                         .constant("kTokenWarps", tiling.token_warps),
                     {tiling.blocks(product)}, product.arguments(product.out, operand, scales));
}

void multiply_by_blas(const Product& product, const Tensor& result, const Tensor& operand, bool accumulate) {
  product.gpu.multiply({.out = result.data(),
                        .x = operand.data(),
                        .weight = product.weight.tensor().data(),
                        .out_dtype = result.dtype(),
                        .dtype = operand.dtype(),
                        .tokens = static_cast<int>(operand.size(0)),
                        .rows = static_cast<int>(product.weight.rows()),
                        .stride = static_cast<int>(product.weight.stride()),
                        .accumulate = accumulate});
}

void blas(Workspace& workspace, const Product& product, const Tensor& operand, const Tensor& scales) {
  const Tensor& out = product.out;
  const Matrix& weight = product.weight;
  const bool writes_out = out.dtype() == DType::kFloat32 || out.dtype() == weight.dtype();
  if (writes_out && !weight.gated() && !product.fusion.bias && !scales)
    return multiply_by_blas(product, out, operand, product.fusion.accumulate);

  // Rounding the bare product to bfloat16 is harmless where the result is rounded so anyway.
  const DType bare_dtype = writes_out && out.dtype() == DType::kBFloat16 ? out.dtype() : DType::kFloat32;
  const int64_t tokens = out.size(0);
  const int64_t slab =
      std::min(tokens, std::max<int64_t>(1, kSlabBytes / size_of(bare_dtype) / weight.rows() / 512) * 512);
  const Tensor bare = workspace.take(bare_dtype, {slab, weight.rows()});
  const int run = run_length(weight.outputs(), static_cast<int>(kVectorBytes / size_of(bare_dtype)), {});
  const Kernel finish = product.kernel("linear_finish", kBlockThreads)
                            .type("Product", bare_dtype)
                            .constant("kRun", run)
                            .flag("kScale", static_cast<bool>(scales));
  for (int64_t first = 0; first < tokens; first += slab) {
    const int64_t count = std::min(slab, tokens - first);
    multiply_by_blas(product, bare.rows(0, count), operand.rows(first, count), false);
    product.gpu.launch(
        finish, {ceil_div(count * weight.outputs() / run, kBlockThreads)},
        product.arguments(out.rows(first, count), bare.rows(0, count), scales ? scales.rows(first, count) : scales));
  }
}

}  // namespace

void linear_on_gpu(Workspace& workspace, const Tensor& out, const Tensor& x, const Matrix& weight,
                   const Fusion& fusion) {
  for (const Tensor* operand : {&out, &x, &fusion.bias, &fusion.norm.gain})
    require(operand->aligned(kVectorBytes),
            "An operand of linear does not start on a 16-byte boundary. Copy it first.");
  const Product product{*gpu_of(out.device()), out, weight, fusion};
  const int64_t tokens = x.size(0);
  if (tokens == 1) return matvec(product, x);

  // Matrix units take both operands in the weight's type.
  const Workspace::Scope scope(workspace);
  Tensor operand = x;
  Tensor scales;
  if (fusion.norm.gain || x.dtype() != weight.dtype() || weight.stride() != weight.cols()) {
    operand = workspace.take(weight.dtype(), {tokens, weight.stride()});
    if (weight.dtype() == DType::kFloat16 && x.dtype() != DType::kFloat16 && !fusion.norm.gain)
      scales = workspace.take(DType::kFloat32, {tokens});
    normalize_on_gpu(operand, x, fusion.norm, scales);
  }
  if (tokens > kMaxReplayTokens && product.gpu.target().has_blas(weight.dtype()))
    return blas(workspace, product, operand, scales);
  matmul(product, operand, scales);
}

}  // namespace anywarp::ops

// How kernels/gpu/gemm/matvec.h is launched. A plan has the `rows` and `threads` of a block, and the `stages` of
// weights in registers.
#include <algorithm>

#include "ops/gemm/plan.h"

namespace anywarp::ops {
namespace {

constexpr int kAnyBlocks = 16;  // on a core: as many as fit

int64_t vectors_of_row(const Matrix& weight) { return weight.stride() * size_of(weight.dtype()) / kVectorBytes; }
int matvec_registers(const Plan& plan) { return plan.stages * (4 * plan.rows + 8); }  // weights and gains in flight

// With more tokens it suits a router's weight: matrix units take no float32, and its few rows make few tiles.
bool matvec_serves(const Product& product) {
  constexpr int64_t kMostRows = 512;
  constexpr int64_t kMostReadBytes = 256 << 20;  // if each token read it
  constexpr int64_t kMostSteps = 8;
  const Matrix& weight = product.weight;
  if (weight.quantized() || product.tokens() == 1) return !weight.quantized();
  return weight.dtype() == DType::kFloat32 && product.grouping.kind == kUngrouped && !is_small(weight) &&
         !product.fusion.norm.gain && product.tokens() <= kMaxGraphTokens && weight.rows() <= kMostRows &&
         !product.fusion.accumulate &&
         *std::ranges::lower_bound(kTokenRanges, product.tokens()) * weight.tensor().bytes() <= kMostReadBytes &&
         vectors_of_row(weight) <= kMostSteps * kBlockThreads;
}

Plan default_matvec(const Product& product) {
  const int64_t vectors = vectors_of_row(product.weight);
  // The fewest steps over a row that a block allows, and then the fewest threads that cover it.
  const int64_t steps = ceil_div(vectors, kBlockThreads);
  return {.method = &kMatvec,
          .rows = steps == 1 || (product.tokens() > 1 && steps == 2) ? 8 : 4,
          .threads = static_cast<int>(round_up(ceil_div(vectors, steps), product.gpu.target().warp_size)),
          .stages = static_cast<int>(product.tokens() > 1 ? steps : std::min<int64_t>(steps, 3)),
          .blocks_per_core = kAnyBlocks};
}

std::optional<Plan> fitted_matvec(const Product& product, Plan plan) {
  constexpr int kMostSteps = 32;  // they are unrolled
  const int64_t vectors = vectors_of_row(product.weight);
  const auto steps = static_cast<int>(ceil_div(vectors, plan.threads));
  plan.threads = static_cast<int>(round_up(ceil_div(vectors, steps), product.gpu.target().warp_size));
  plan.stages = std::min(std::max(plan.stages, 2), static_cast<int>(ceil_div(vectors, plan.threads)));
  if (product.tokens() > 1) plan.stages = static_cast<int>(ceil_div(vectors, plan.threads));
  if (steps > kMostSteps || matvec_registers(plan) > kMostRegistersInFlight) return std::nullopt;
  return plan;
}

void run_matvec(Workspace& /*workspace*/, const Product& product, const Tensor& x, const Plan& plan) {
  constexpr int kOwnSharedBytes = 2048;
  const Matrix& weight = product.weight;
  const int64_t outputs = plan.rows / product.parts();
  const int64_t fitting = kCoreRegisters / plan.threads / (24 + matvec_registers(plan));
  Kernel kernel = product.kernel("gemm/matvec", plan.threads)
                      .blocks_per_core(static_cast<int>(std::min<int64_t>(plan.blocks_per_core, fitting)))
                      .type("Weight", weight.dtype())
                      .type("In", x.dtype())
                      .constant("kCols", weight.cols())
                      .constant("kStride", weight.stride())
                      .flag("kNorm", static_cast<bool>(product.fusion.norm.gain))
                      .constant("kBlockOutputs", outputs)
                      .constant("kAhead", plan.stages)
                      .flag("kManyTokens", product.tokens() > 1)
                      .flag("kFreshWeight", product.fresh_weight);
  // Some chips read fastest with few blocks on a core. Shared memory that a block asks for keeps the others out.
  if (plan.blocks_per_core < kAnyBlocks)
    kernel.shared_memory(product.gpu.target().shared_bytes / plan.blocks_per_core - kOwnSharedBytes);
  const int64_t blocks = ceil_div(weight.outputs(), outputs);
  product.launch(kernel,
                 {blocks, std::clamp<int64_t>(fitting * product.gpu.target().cores / blocks, 1, product.tokens())}, x);
}

const Knob kMatvecKnobs[] = {{&Plan::blocks_per_core, {1, 2, 4, kAnyBlocks}},
                             {&Plan::rows, {2, 4, 8, 16}},
                             {&Plan::threads, {64, 128, 256}},
                             {&Plan::stages, {2, 3, 4}}};

}  // namespace

constexpr Method kMatvec{.name = "matvec",
                         .serves = matvec_serves,
                         .default_plan = default_matvec,
                         .fitted = fitted_matvec,
                         .run = run_matvec,
                         .knobs = kMatvecKnobs};

}  // namespace anywarp::ops

#include "ops/gemm/matvec.h"

#include <algorithm>

#include "ops/quant/packed_rows.h"

namespace anywarp::ops {
namespace {

constexpr int64_t kMostRegistersInFlight = 200;  // of a thread

// ---- matvec.h: `rows` and `threads` of a block, and `stages` of weights in registers ----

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
  product.launch(kernel, {blocks, std::min(product.tokens(), ceil_div(fitting * product.gpu.target().cores, blocks))},
                 x);
}

const Knob kMatvecKnobs[] = {{&Plan::blocks_per_core, {1, 2, 4, kAnyBlocks}},
                             {&Plan::rows, {2, 4, 8, 16}},
                             {&Plan::threads, {64, 128, 256}},
                             {&Plan::stages, {2, 3, 4}}};

// ---- packed_matvec.h: `tokens` at once, and `rows` and `threads` of a team ----

// A larger codebook is read through the cache: copying it for each block would cost too much beside the weights.
int64_t shared_codebook_bytes(const Matrix& weight) {
  const int64_t bytes = PackedRows(weight.quant(), weight.cols()).codebook_bytes();
  return bytes <= 4096 ? bytes : 0;
}

int64_t team_registers(const Matrix& weight, const Plan& plan) {
  return ceil_div(weight.cols() / kQuantChunk, plan.threads) * plan.rows *
         PackedRows(weight.quant(), weight.cols()).words_per_chunk();
}

int64_t team_shared_bytes(const Product& product, const Plan& plan) {
  const Matrix& weight = product.weight;
  const int64_t lanes = std::min(plan.threads, product.gpu.target().warp_size);
  const int64_t chunk_bytes = weight.quant().levels == Levels::kFp8 ? 64 : 32 + (weight.quant().group == 16 ? 16 : 8);
  return plan.tokens * (weight.cols() / kQuantChunk * chunk_bytes + int64_t{8} * plan.rows * kBlockThreads / lanes +
                        4 * kBlockThreads / product.gpu.target().warp_size) +
         3 * int64_t{kVectorBytes} + shared_codebook_bytes(weight);
}

Plan teams_for(const Product& product, int tokens) {
  // More steps would spill on AMD's cards.
  const int64_t most_steps = product.gpu.target().has_few_registers() || product.grouping.kind == kBySegment ? 2 : 5;
  Plan plan{.method = &kPackedMatvec, .tokens = tokens, .rows = 2, .threads = 16};
  while (plan.threads < kBlockThreads && ceil_div(product.weight.cols() / kQuantChunk, plan.threads) > most_steps)
    plan.threads *= 2;
  const auto fits_twice = [&](const Plan& which) {
    return 2 * kBlockThreads * (40 + 12 * tokens + team_registers(product.weight, which)) <= kCoreRegisters;
  };
  // Larger teams give a weight of few rows more blocks, and leave several tokens the registers for a second block.
  const Target& target = product.gpu.target();
  for (Plan larger = plan; larger.threads < kBlockThreads && !is_small(product.weight);) {
    larger.threads *= 2;
    const int64_t blocks = product.weight.rows() * product.grouping.count / (plan.rows * kBlockThreads / plan.threads);
    const bool gains_block = tokens > 1 && !fits_twice(plan) && fits_twice(larger) &&
                             2 * team_shared_bytes(product, larger) < target.shared_bytes;
    if (larger.threads > 2 * product.weight.cols() / kQuantChunk || !(2 * blocks <= target.cores || gains_block)) break;
    plan = larger;
  }
  plan.blocks_per_core = fits_twice(plan) ? 2 : 1;
  return plan;
}

std::optional<Plan> fitted_teams(const Product& product, Plan plan) {
  const Target& target = product.gpu.target();
  if (product.tokens() <= 2) plan.tokens = std::min(plan.tokens, static_cast<int>(product.tokens()));
  const int64_t shared_bytes = team_shared_bytes(product, plan);
  if (shared_bytes > target.dynamic_shared_bytes() || plan.tokens * plan.rows > plan.threads ||
      team_registers(product.weight, plan) > kMostRegistersInFlight)
    return std::nullopt;
  plan.blocks_per_core = std::min(plan.blocks_per_core, static_cast<int>(target.shared_bytes / shared_bytes));
  return plan;
}

void run_teams(Workspace& /*workspace*/, const Product& product, const Tensor& x, const Plan& plan) {
  const Matrix& weight = product.weight;
  const int64_t outputs = plan.rows / product.parts();
  const int64_t groups = ceil_div(weight.outputs(), kBlockThreads / plan.threads * outputs);
  // No more blocks than run at once, as each rounds x for itself, and about as many groups for each.
  const int64_t room = ceil_div(int64_t{product.gpu.target().cores} * plan.blocks_per_core, product.grouping.count);
  product.launch(PackedRows(weight.quant(), weight.cols())
                     .described(product.kernel("quant/packed_matvec", kBlockThreads))
                     .blocks_per_core(plan.blocks_per_core)
                     .shared_memory(team_shared_bytes(product, plan))
                     .type("In", x.dtype())
                     .flag("kNorm", static_cast<bool>(product.fusion.norm.gain))
                     .flag("kOrdered", weight.column_order() && takes_any_order(product))
                     .flag("kSharedCodebook", shared_codebook_bytes(weight) > 0)
                     .constant("kTokens", plan.tokens)
                     .constant("kTeam", plan.threads)
                     .constant("kTeamOutputs", outputs),
                 {ceil_div(groups, ceil_div(groups, room)), ceil_div(product.tokens(), plan.tokens)}, x);
}

const Knob kTeamKnobs[] = {{&Plan::blocks_per_core, {1, 2, 3, 4}},
                           {&Plan::threads, {16, 32, 64, 128, 256}},
                           {&Plan::rows, {2, 4}},
                           {&Plan::tokens, {1, 2, kMostMatvecTokens}}};

}  // namespace

constexpr Method kMatvec{.name = "matvec",
                         .serves = matvec_serves,
                         .default_plan = default_matvec,
                         .fitted = fitted_matvec,
                         .run = run_matvec,
                         .knobs = kMatvecKnobs};

constexpr Method kPackedMatvec{
    .name = "packed_matvec",
    .serves = [](const Product& product) { return product.weight.quantized() && product.tokens() <= 16; },
    .default_plan =
        [](const Product& product) {
          return packed_matvec_plan(product, product.tokens()).value_or(teams_for(product, 1));
        },
    .fitted = fitted_teams,
    .run = run_teams,
    .knobs = kTeamKnobs};

std::optional<Plan> packed_matvec_plan(const Product& product, int64_t most_passes) {
  const Target& target = product.gpu.target();
  for (const int at_once : {kMostMatvecTokens, 2, 1}) {
    if ((at_once > 1 && 2 * product.tokens() <= at_once) || product.tokens() > at_once * most_passes) continue;
    const Plan plan = teams_for(product, at_once);
    if (team_shared_bytes(product, plan) <=
        (at_once > 1 ? preferred_shared_bytes(target) : target.dynamic_shared_bytes()))
      return plan;
  }
  return std::nullopt;
}

bool takes_any_order(const Product& product) { return product.out.size(0) == 1 && packed_matvec_plan(product, 1); }

}  // namespace anywarp::ops

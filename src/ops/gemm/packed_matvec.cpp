#include "ops/gemm/packed_matvec.h"

#include <algorithm>
#include <bit>

#include "ops/quant/packed_rows.h"

namespace anywarp::ops {
namespace {

// A larger codebook is read through the cache: copying it for each block would cost too much beside the weights.
int64_t shared_codebook_bytes(const Matrix& weight) {
  const int64_t bytes = PackedRows(weight.quant(), weight.cols()).codebook_bytes();
  return bytes <= 4096 ? bytes : 0;
}

// Of kernels/gpu/quant/rounded_tokens.h, with room for the alignment of what follows.
int64_t rounded_tokens_bytes(const Product& product, int tokens, int threads) {
  const Matrix& weight = product.weight;
  const int64_t chunk_bytes = weight.quant().levels == Levels::kFp8 ? 64 : 32 + (weight.quant().group == 16 ? 16 : 8);
  return tokens * ((weight.cols() / kQuantChunk + 2) * chunk_bytes + 4 * threads / product.gpu.target().warp_size) +
         3 * int64_t{kVectorBytes} + shared_codebook_bytes(weight);
}

// With the constants of rounded_tokens.h.
Kernel rounding_kernel(const Product& product, std::string_view file, int threads, const Tensor& x, const Plan& plan) {
  const Matrix& weight = product.weight;
  return PackedRows(weight.quant(), weight.cols())
      .described(product.kernel(file, threads))
      .blocks_per_core(plan.blocks_per_core)
      .type("In", x.dtype())
      .flag("kNorm", static_cast<bool>(product.fusion.norm.gain))
      .flag("kOrdered", weight.column_order() && takes_any_order(product))
      .flag("kSharedCodebook", shared_codebook_bytes(weight) > 0)
      .constant("kTokens", plan.tokens);
}

// Each block rounds x for itself. So there are about `blocks` in all, and each takes about as many groups of outputs.
Grid rounding_grid(const Product& product, const Plan& plan, int64_t group_outputs, int64_t blocks) {
  const int64_t groups = ceil_div(product.weight.outputs(), group_outputs);
  const int64_t room = ceil_div(blocks, product.grouping.count);
  return {ceil_div(groups, ceil_div(groups, room)), ceil_div(product.tokens(), plan.tokens)};
}

// ---- packed_matvec.h: `tokens` at once, and `rows` and `threads` of a team ----

int64_t team_registers(const Matrix& weight, const Plan& plan) {
  return ceil_div(weight.cols() / kQuantChunk, plan.threads) * plan.rows *
         PackedRows(weight.quant(), weight.cols()).words_per_chunk();
}

int64_t team_shared_bytes(const Product& product, const Plan& plan) {
  const int64_t lanes = std::min(plan.threads, product.gpu.target().warp_size);
  return rounded_tokens_bytes(product, plan.tokens, kBlockThreads) +
         int64_t{8} * plan.tokens * plan.rows * kBlockThreads / lanes;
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
    const bool nearly_spills = tokens == 1 && fits_twice(plan) && team_registers(product.weight, plan) > 64;
    if (larger.threads > 2 * product.weight.cols() / kQuantChunk ||
        !(2 * blocks <= target.cores || gains_block || nearly_spills))
      break;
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
  const int64_t outputs = plan.rows / product.parts();
  product.launch(rounding_kernel(product, "quant/packed_matvec", kBlockThreads, x, plan)
                     .shared_memory(team_shared_bytes(product, plan))
                     .constant("kTeam", plan.threads)
                     .constant("kTeamOutputs", outputs),
                 rounding_grid(product, plan, kBlockThreads / plan.threads * outputs,
                               int64_t{product.gpu.target().cores} * plan.blocks_per_core),
                 x);
}

const Knob kTeamKnobs[] = {{&Plan::blocks_per_core, {1, 2, 3, 4}},
                           {&Plan::threads, {16, 32, 64, 128, 256}},
                           {&Plan::rows, {2, 4}},
                           {&Plan::tokens, {1, 2, kMostMatvecTokens}}};

// ---- unit_matvec.h: `tokens` at once, `rows` and `threads` of a block, and `stages` of weights in registers ----

constexpr int kTileRows = 16;
constexpr int kMostUnitTokens = 8;

bool unit_matvec_serves(const Product& product) {
  const Target& target = product.gpu.target();
  const Matrix& weight = product.weight;
  return weight.quantized() && weight.quant().levels != Levels::kFp8 && product.grouping.kind == kUngrouped &&
         product.tokens() > 1 && product.tokens() <= kMostUnitTokens && target.has_matrix_unit(weight.dtype()) &&
         target.features.matrix_int8 && target.features.shuffle;
}

int64_t unit_matvec_bytes(const Product& product, const Plan& plan) {
  const int64_t warps = plan.threads / product.gpu.target().warp_size;
  return rounded_tokens_bytes(product, plan.tokens, plan.threads) + (4 * warps * plan.tokens + 1) * 4 * kTileRows;
}

// A team has no more warps than it takes to cover a row in as few steps.
std::optional<Plan> fitted_unit_matvec(const Product& product, Plan plan) {
  constexpr int kLeastRegisters = 80;
  const Target& target = product.gpu.target();
  const int64_t teams = plan.rows / kTileRows;
  const int64_t most_warps =
      std::min(plan.threads, (target.features.bulk_copy ? 3 : 1) * kBlockThreads) / target.warp_size / teams;
  if (most_warps == 0) return std::nullopt;
  const int64_t warp_steps = ceil_div(product.weight.cols(), 4 * kQuantChunk);
  const int64_t steps = ceil_div(warp_steps, most_warps);
  plan.threads = static_cast<int>(teams * ceil_div(warp_steps, steps) * target.warp_size);
  plan.stages = static_cast<int>(std::min<int64_t>(plan.stages, steps));
  plan.tokens = std::min(plan.tokens, static_cast<int>(std::bit_ceil(static_cast<uint64_t>(product.tokens()))));
  const int64_t bytes = unit_matvec_bytes(product, plan);
  if (bytes > target.dynamic_shared_bytes()) return std::nullopt;
  plan.blocks_per_core = static_cast<int>(std::min<int64_t>(
      {plan.blocks_per_core, target.shared_bytes / bytes, kCoreRegisters / kLeastRegisters / plan.threads}));
  return plan;
}

// Whether the loop over a block's weights counts for more than its start.
bool is_large(const Product& product) {
  constexpr int64_t kLongRow = 8192;
  return product.weight.rows() >= int64_t{4} * kTileRows * product.gpu.target().cores ||
         product.weight.cols() > kLongRow;
}

Plan default_unit_matvec(const Product& product) {
  constexpr int kMostWords = 24;  // of a row's chunks that are on their way; more would spill
  const int words = PackedRows(product.weight.quant(), product.weight.cols()).words_per_chunk();
  const Plan plan{.method = &kUnitMatvec,
                  .tokens = kMostUnitTokens,
                  .rows = is_large(product) ? 2 * kTileRows : kTileRows,
                  .threads = 2 * kBlockThreads,
                  .stages = 4 * words <= kMostWords ? 4 : 2,
                  .blocks_per_core = 1};
  return fitted_unit_matvec(product, plan).value_or(plan);
}

void run_unit_matvec(Workspace& /*workspace*/, const Product& product, const Tensor& x, const Plan& plan) {
  const Target& target = product.gpu.target();
  product.launch(
      rounding_kernel(product, "quant/unit_matvec", plan.threads, x, plan)
          .matrix_unit(true)
          .shared_memory(unit_matvec_bytes(product, plan))
          .constant("kTeam", plan.threads / target.warp_size * kTileRows / plan.rows)
          .constant("kAhead", plan.stages),
      rounding_grid(product, plan, plan.rows / product.parts(), int64_t{target.cores} * plan.blocks_per_core), x);
}

const Knob kUnitMatvecKnobs[] = {{&Plan::blocks_per_core, {1, 2, 3, 4}},
                                 {&Plan::rows, {16, 32, 64, 128}},
                                 {&Plan::threads, {128, 256, 512}},
                                 {&Plan::stages, {2, 3, 4}},
                                 {&Plan::tokens, {2, 4, kMostUnitTokens}}};

}  // namespace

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

constexpr Method kUnitMatvec{.name = "unit_matvec",
                             .serves = unit_matvec_serves,
                             .default_plan = default_unit_matvec,
                             .fitted = fitted_unit_matvec,
                             .run = run_unit_matvec,
                             .knobs = kUnitMatvecKnobs};

// Each block rounds all of x, and each warp loads it again for each tile. So for a large weight, dot products win with
// two tokens, and groups with more than four. Groups leave the first cache too small for this kernel's loads, so up to
// four it takes all of a layer's products.
std::optional<Plan> unit_matvec_plan(const Product& product) {
  if (!product.gpu.target().features.bulk_copy || !unit_matvec_serves(product) || is_small(product.weight) ||
      (is_large(product) && (product.tokens() <= 2 || product.tokens() > kMostMatvecTokens)))
    return std::nullopt;
  return fitted_unit_matvec(product, default_unit_matvec(product));
}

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

#include "ops/gemm/group_matmul.h"

#include <algorithm>
#include <bit>

#include "ops/gemm/unit_matmul.h"
#include "ops/quant/packed_rows.h"

namespace anywarp::ops {
namespace {

constexpr int kGroupThreads = 128;
constexpr int kPackedDepth = 256;  // the span of most types

// The bits of a row's codes for each element of x, which has two bytes.
int64_t code_bits(const Product& product) {
  const Matrix& weight = product.weight;
  if (!weight.quantized() || multiplies_fp8(product)) return 16;
  return int64_t{PackedRows(weight.quant(), weight.cols()).low_bits()} * (multiplies_int8(product) ? 2 : 1);
}

int64_t group_row_elements(const Product& product) { return row_elements(product) / (multiplies_fp8(product) ? 2 : 1); }

// A block's shared memory, as kernels/gpu/gemm/group_stages.h has it.
struct GroupStages {
  GroupStages(const Product& product, const Plan& plan)
      : warps(plan.threads / product.gpu.target().warp_size),
        rows(warps * plan.rows),
        code_bytes(plan.depth * code_bits(product) / 8) {
    constexpr int kXStageBytes = 16 << 10;
    constexpr int kMostStages = 16;
    constexpr int kOtherBytes = 1024 + 512;  // to align the stages, and for their barriers
    constexpr int kReservedBytes = 1024;     // by the card, for each block
    const Matrix& weight = product.weight;
    if (weight.quantized() && !multiplies_int8(product))
      side_bytes =
          PackedRows(weight.quant(), weight.cols()).side_bytes(int64_t{plan.depth} * (multiplies_fp8(product) ? 2 : 1));
    const auto panels = static_cast<unsigned>(std::max(1, kXStageBytes / kPanelBytes / plan.tokens));
    x_panels = std::min<int64_t>(std::bit_floor(panels), 2 * plan.depth / kPanelBytes);
    const int64_t others = plan.stages * x_panels * plan.tokens * kPanelBytes + kOtherBytes;
    const int64_t stage_bytes = rows * (code_bytes + side_bytes[0] + side_bytes[1] + side_bytes[2]);
    const int64_t share = (product.gpu.target().shared_bytes + kReservedBytes) / plan.blocks_per_core - kReservedBytes;
    weight_stages = std::min<int64_t>((share - others) / stage_bytes, kMostStages);
    bytes = others + weight_stages * stage_bytes;
  }

  int64_t warps;  // that multiply
  int64_t rows;
  int64_t code_bytes;                   // of a row in a step
  std::array<int64_t, 3> side_bytes{};  // the same for its other planes
  int64_t x_panels;
  int64_t weight_stages;
  int64_t bytes;
};

// With FP8, those of a step are apart from the totals.
int sums_of_lane(const Product& product, const Plan& plan) {
  return plan.tokens * plan.rows / (multiplies_fp8(product) ? 16 : 32);
}

// Two groups with many sums need the registers of a third that copies. Otherwise two warps do that.
bool moves_registers(const Product& product, const Plan& plan) {
  return plan.threads == 2 * kGroupThreads && plan.blocks_per_core == 1 && sums_of_lane(product, plan) > 64;
}
int block_threads(const Product& product, const Plan& plan) {
  return plan.threads + (moves_registers(product, plan) ? kGroupThreads : kGroupThreads / 2);
}

// Whether there is a tile for each block, however few the tokens.
bool is_wide(const Product& product, const Plan& plan) {
  return product.weight.rows() >=
         int64_t{product.gpu.target().cores} * plan.blocks_per_core * plan.rows * plan.threads / 32;
}

// Many blocks share a tile of a narrow weight, and one of them would be slow to add up all the parts.
bool has_fixup(const Product& product, const Plan& plan) { return plan.splits != 0 && !is_wide(product, plan); }

bool groups_serve(const Product& product) {
  const Target& target = product.gpu.target();
  const Matrix& weight = product.weight;
  const int span = weight.quant().span;
  const bool has_whole_spans = span >= weight.cols() || kPackedDepth % span == 0 || span % kPackedDepth == 0;
  return target.features.bulk_copy && target.has_matrix_unit(weight.dtype()) && product.tokens() > 1 &&
         weight.rows() % 16 == 0 && (product.grouping.kind == kUngrouped || product.grouping.kind == kBySegment) &&
         (!weight.quantized() || has_whole_spans);
}

// One of few sizes, so that a dry run meets each. Long prompts take the one that pads them less.
int group_tokens_for(int64_t tokens) {
  const auto* const range = std::ranges::lower_bound(kTokenRanges, tokens);
  if (range != kTokenRanges.end()) return std::max(*range, 16);
  return 8 * round_up(tokens, 192) < 7 * round_up(tokens, 256) ? 192 : 256;
}

std::optional<Plan> fitted_groups(const Product& product, Plan plan) {
  constexpr int kOtherRegisters = 64;
  const int most_tokens = product.tokens() > kMaxGraphTokens ? kMaxGraphTokens : group_tokens_for(product.tokens());
  const int least_depth = static_cast<int>(std::min<int64_t>(kPackedDepth, 8 * kPanelBytes / code_bits(product)));
  plan.tokens = std::min(plan.tokens, most_tokens);
  plan.depth = std::clamp(plan.depth, least_depth, std::min(kPackedDepth, 2 * least_depth));
  plan.splits = std::min(plan.splits, plan.blocks_per_core);
  if (product.grouping.kind != kUngrouped) {
    plan.tokens = most_tokens;
    plan.splits = 0;
  }
  if (multiplies_fp8(product)) {
    if (plan.rows > 16) return std::nullopt;
    plan.depth = least_depth;
  }
  const int64_t registers =
      moves_registers(product, plan)
          ? 232
          : kCoreRegisters / round_up(int64_t{plan.blocks_per_core} * block_threads(product, plan), kGroupThreads);
  if (sums_of_lane(product, plan) > 128 || sums_of_lane(product, plan) + kOtherRegisters > registers ||
      GroupStages(product, plan).weight_stages < 2)
    return std::nullopt;
  return plan;
}

Plan default_groups(const Product& product) {
  constexpr int64_t kLargeWeight = 32 << 20;
  const bool decodes = product.weight.quantized() && !multiplies_int8(product) && !multiplies_fp8(product);
  const bool grouped = product.grouping.kind != kUngrouped;
  const int tokens = multiplies_fp8(product) && product.tokens() > 128
                         ? group_tokens_for(std::min<int64_t>(ceil_div(product.tokens(), 2), 128))
                         : group_tokens_for(product.tokens());
  const Plan least{.method = &kGroups,
                   .tokens = tokens,
                   .rows = 16,
                   .threads = 2 * kGroupThreads,
                   .depth = 64,
                   .stages = 2,
                   .blocks_per_core = 1,
                   .splits = 1};
  Plan plan = least;
  plan.depth = tokens <= 128 || !product.weight.quantized() ? 128 : 64;
  plan.stages = tokens > 64 && tokens <= 128 ? 6 : 4;
  if (grouped && tokens > 32 && !multiplies_fp8(product)) plan.rows = 32;
  // With few tokens the decoding takes longest, and more warps hide its waits.
  if (decodes && !grouped && tokens > 32 && tokens <= 96 && is_wide(product, plan)) plan.threads += kGroupThreads;
  if (decodes && tokens == 128 && is_wide(product, plan)) plan.rows = 32;
  Plan doubled = plan;
  doubled.blocks_per_core = doubled.splits = 2;
  doubled.stages = tokens == 16 ? 3 : 2;
  const bool doubles =
      decodes && tokens <= 32 && (grouped || product.weight.rows() * product.weight.cols() >= kLargeWeight);
  for (const Plan& choice : {doubles ? doubled : plan, plan}) {
    if (const std::optional<Plan> fitted = fitted_groups(product, choice)) return *fitted;
  }
  return fitted_groups(product, least).value();
}

// A tile has all of a block's rows, in the order of kernels/gpu/gemm/group_stages.h. Past `end` bytes, a row reads as
// zeros.
TensorMap map_weights(const Product& product, int64_t rows, int64_t bytes, bool swizzled, int64_t end = INT64_MAX) {
  const Matrix& weight = product.weight;
  const int64_t pitch = weight.member_bytes() / weight.rows();
  TensorTiling tiling{.data = weight.tensor().data(),
                      .sizes = {std::min(pitch, end), 8, 2, weight.count() * weight.rows() / 16},
                      .strides = {2 * pitch, pitch, 16 * pitch},
                      .tile = {bytes, 8, 2, rows / 16},
                      .swizzled = swizzled};
  if (weight.gated()) {
    tiling.sizes[3] = (weight.count() * weight.rows() - weight.outputs()) / 8;
    tiling.strides = {pitch, weight.outputs() * pitch, 8 * pitch};
  }
  return product.gpu.map_tensor(tiling);
}

// Returns the blocks.
int64_t deal_tiles(const Product& product, const Plan& plan, int64_t tiles, GroupArguments& arguments) {
  const int64_t most_sharers = has_fixup(product, plan) ? 12 : 3;
  const int64_t blocks = int64_t{product.gpu.target().cores} * (plan.splits != 0 ? plan.splits : plan.blocks_per_core);
  // Blocks that take whole tiles stay in step, and so find each other's operands in the card's cache.
  const int64_t whole = plan.splits == 0 ? tiles : product.tokens() > plan.tokens ? tiles / blocks * blocks : 0;
  const int64_t tile_steps = ceil_div(group_row_elements(product), plan.depth);
  const int64_t steps = (tiles - whole) * tile_steps;
  const int64_t block_steps = std::max(ceil_div(steps, blocks), ceil_div(tile_steps, most_sharers));
  arguments.whole_tiles = static_cast<int>(whole);
  arguments.split_steps = static_cast<int>(steps);
  arguments.linear.block_steps = static_cast<int>(block_steps);
  return std::max(std::min(whole, blocks), ceil_div(steps, block_steps));
}

const Knob kGroupKnobs[] = {{&Plan::tokens, {16, 32, 48, 64, 80, 96, 128, 160, 192, 256}},
                            {&Plan::rows, {16, 32}},
                            {&Plan::threads, {128, 256, 384, 512}},
                            {&Plan::depth, {64, 128, 256}},
                            {&Plan::stages, {2, 3, 4, 6}},
                            {&Plan::blocks_per_core, {1, 2, 3}},
                            {&Plan::splits, {0, 1, 2}}};

}  // namespace

constexpr Method kGroups{.name = "groups",
                         .serves = groups_serve,
                         .default_plan = default_groups,
                         .fitted = fitted_groups,
                         .run = run_units,
                         .knobs = kGroupKnobs};

bool multiplies_fp8(const Product& product) {
  const QuantType& type = product.weight.quant();
  return product.weight.quantized() && type.fp8_tokens && product.gpu.target().features.matrix_fp8 &&
         product.tokens() > kMaxReplayTokens && (type.span % kPanelBytes == 0 || type.span >= product.weight.cols());
}

int group_chunk_words(const Product& product) {
  constexpr int kLaneBits = 8 * kPanelBytes / 4;
  return product.weight.quantized() && !multiplies_fp8(product)
             ? static_cast<int>(std::min<int64_t>(kPackedDepth / 4, kLaneBits / code_bits(product)) / 2)
             : 1;
}

void multiply_by_groups(Workspace& workspace, const Product& product, const Product::Operand& operand,
                        const Plan& plan) {
  const Matrix& weight = product.weight;
  const GroupStages stages(product, plan);
  const auto tiled = [&](std::string_view file, int threads) {
    return product.kernel(file, threads)
        .matrix_unit(true)
        .group_matrix(true)
        .constant("kStride", group_row_elements(product))
        .flag("kScale", static_cast<bool>(operand.scales))
        .constant("kWarps", stages.warps)
        .constant("kRowTiles", plan.rows / 16)
        .constant("kTokenTiles", plan.tokens / 16)
        .constant("kDepth", plan.depth);
  };
  Kernel kernel = tiled(multiplies_int8(product)  ? "quant/int8_groups"
                        : multiplies_fp8(product) ? "quant/fp8_groups"
                        : weight.quantized()      ? "quant/packed_groups"
                                                  : "gemm/dense_groups",
                        block_threads(product, plan));
  if (!multiplies_int8(product) && !multiplies_fp8(product)) kernel.type("Element", weight.dtype());
  if (weight.quantized())
    kernel = PackedRows(weight.quant(), weight.cols())
                 .described(kernel)
                 .flag("kQuickDecoding", decodes_quickly(product, plan));
  kernel.blocks_per_core(plan.blocks_per_core)
      .shared_memory(stages.bytes)
      .flag("kFixup", has_fixup(product, plan))
      .constant("kWeightStages", stages.weight_stages)
      .constant("kXStages", plan.stages)
      .constant("kXPanels", stages.x_panels)
      .constant("kCodeBytes", stages.code_bytes)
      .constant("kHighBytes", stages.side_bytes[0])
      .constant("kSubsBytes", stages.side_bytes[1])
      .constant("kScalesBytes", stages.side_bytes[2])
      .flag("kFreshWeight", product.fresh_weight);

  const Tensor& x = operand.x;
  const int64_t x_pitch = x.bytes() / x.size(0);
  // A row's scales follow its codes, and their bytes may be NaN in FP8.
  const int64_t codes_end = multiplies_fp8(product) ? weight.cols() : INT64_MAX;
  // A line of the cache that two steps share must not be dropped after the first.
  const bool reads_once = weight.member_bytes() / weight.rows() % kPanelBytes == 0 &&
                          product.tokens() <= (product.grouping.kind == kUngrouped ? plan.tokens : 32);
  GroupArguments arguments{.x = product.gpu.map_tensor({.data = x.data(),
                                                        .sizes = {x_pitch, x.size(0), 1, 1},
                                                        .strides = {x_pitch, x.bytes(), x.bytes()},
                                                        .tile = {kPanelBytes, plan.tokens, 1, 1},
                                                        .swizzled = true}),
                           .codes = map_weights(product, stages.rows, std::min<int64_t>(stages.code_bytes, kPanelBytes),
                                                stages.code_bytes >= kPanelBytes, codes_end),
                           .linear = product.arguments(product.out, x, operand.scales),
                           .read_once = reads_once ? 1 : 0};
  for (size_t plane = 0; plane < stages.side_bytes.size(); ++plane) {
    if (stages.side_bytes[plane] > 0)
      arguments.sides[plane] = map_weights(product, stages.rows, stages.side_bytes[plane], false);
  }
  const int64_t tiles =
      product.grouping.count * ceil_div(product.tokens(), plan.tokens) * ceil_div(weight.rows(), stages.rows);
  const int64_t blocks = deal_tiles(product, plan, tiles, arguments);
  const Workspace::Scope scope(workspace);
  const int64_t places = int64_t{2} * plan.splits * product.gpu.target().cores;
  arguments.linear.partials = workspace.take(DType::kFloat32, {places, plan.tokens, stages.rows}).data<float>();
  arguments.linear.counters = workspace.counters();
  product.gpu.launch(kernel, {blocks}, arguments);
  if (has_fixup(product, plan))
    product.gpu.launch(tiled("gemm/group_fixup", plan.threads), {tiles - arguments.whole_tiles, plan.tokens / 16},
                       arguments);
}

}  // namespace anywarp::ops

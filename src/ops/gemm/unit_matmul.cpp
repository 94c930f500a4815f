#include "ops/gemm/unit_matmul.h"

#include <algorithm>

#include "ops/gemm/group_matmul.h"
#include "ops/quant/packed_rows.h"

namespace anywarp::ops {
namespace {

constexpr int64_t kMostSplitTokens = 256;  // with more, there are tiles enough to fill the card evenly

// The elements of x that a lane's chunk of a row meets.
int chunk_elements(const Product& product) {
  if (multiplies_int8(product)) return 64 / product.weight.quant().bits;
  return product.weight.quantized() ? kQuantChunk : 8;
}

// Up to four lanes share a row, and each takes whole chunks.
int least_depth(const Product& product) { return std::max(64, 4 * chunk_elements(product)); }

// As few blocks of tokens as can be, and of equal size.
int block_tokens_for(int64_t tokens, int most) {
  const int64_t tiles = ceil_div(tokens, 16);
  return tokens > kMostSplitTokens ? most : static_cast<int>(16 * ceil_div(tiles, ceil_div(tiles, most / 16)));
}

int splits_for(const Product& product) {
  return product.grouping.kind == kUngrouped && product.tokens() <= kMostSplitTokens ? 1 : 0;
}

int64_t unit_shared_bytes(const Plan& plan) { return int64_t{2} * plan.stages * plan.tokens * plan.depth; }

bool units_serve(const Product& product) {
  return product.gpu.target().has_matrix_unit(product.weight.dtype()) && product.tokens() > 1;
}

Plan default_units(const Product& product) {
  constexpr int64_t kWideRows = 16384;
  constexpr int kMostTokens = 64;    // the sums of more would spill
  constexpr int kCoreThreads = 512;  // more would leave each too few registers
  const Target& target = product.gpu.target();
  const Matrix& weight = product.weight;
  const bool decodes = weight.quantized() && !multiplies_int8(product);
  const bool grouped = product.grouping.kind != kUngrouped;
  const bool overlaps = target.features.async_copy;

  Plan plan{.method = &kUnits,
            .tokens = block_tokens_for(product.tokens(), kMostTokens),
            .rows = 32,
            .threads = 4 * target.warp_size,
            .depth = least_depth(product),
            .stages = overlaps ? 3 : 2,
            .registers = 96,
            .blocks_per_core = 2};
  if (is_small(weight)) {
    plan.tokens = 32;
    plan.registers = 48;
    return plan;
  }
  if (weight.quantized() && (plan.tokens > 32 || grouped)) plan.registers = 72;
  if (grouped && plan.tokens == 16) plan.blocks_per_core = 3;

  // A narrow weight has few tiles. With half the rows in each, fewer blocks share one.
  Plan narrow = plan;
  narrow.rows = 16;
  narrow.depth *= 2;
  narrow.stages = decodes ? 2 : 3;
  narrow.registers = decodes ? 48 : 64;
  narrow.blocks_per_core = 3;
  if (!grouped && !weight.gated() && weight.rows() < kWideRows && product.tokens() <= (decodes ? 64 : 32) && overlaps &&
      narrow.blocks_per_core * unit_shared_bytes(narrow) <= target.shared_bytes)
    plan = narrow;

  plan.splits = splits_for(product);
  // Where x waits in registers, 16-bit weights stream fastest through many small blocks.
  if (!overlaps && !grouped && !weight.quantized() && product.tokens() <= 32) {
    if (weight.rows() >= int64_t{8} * target.cores * plan.rows) {  // two tiles for each core
      plan.registers = 64;
      plan.blocks_per_core = 3;
      plan.splits = 0;
    } else if (!weight.gated()) {
      plan.rows = 16;
      plan.registers = 32;
      plan.blocks_per_core = 4;
    }
  }
  plan.blocks_per_core = std::min(plan.blocks_per_core, kCoreThreads / plan.threads);
  return plan;
}

std::optional<Plan> fitted_units(const Product& product, Plan plan) {
  constexpr int kMostSums = 128;  // of a lane
  constexpr int kOtherRegisters = 40;
  const Target& target = product.gpu.target();
  const int sums = plan.tokens * plan.rows / target.warp_size;
  if (product.grouping.kind != kUngrouped) plan.splits = 0;
  if (!target.features.async_copy) plan.stages = 2;
  if (plan.tokens > round_up(product.tokens(), 16) || sums > kMostSums || plan.rows < 16 * product.parts() ||
      plan.depth < least_depth(product) || unit_shared_bytes(plan) > target.dynamic_shared_bytes())
    return std::nullopt;
  const int64_t fitting = std::min(target.shared_bytes / unit_shared_bytes(plan),
                                   kCoreRegisters / plan.threads / (sums + plan.registers + kOtherRegisters));
  plan.blocks_per_core = static_cast<int>(std::clamp<int64_t>(fitting, 1, plan.blocks_per_core));
  return plan;
}

const Knob kUnitKnobs[] = {{&Plan::tokens, {16, 32, 48, 64, 96, 128}},
                           {&Plan::rows, {16, 32, 64}},
                           {&Plan::threads, {128, 256}},
                           {&Plan::depth, {64, 128, 256}},
                           {&Plan::stages, {2, 3, 4, 6}},
                           {&Plan::registers, {48, 72, 96, 128}},
                           {&Plan::blocks_per_core, {1, 2, 3, 4}},
                           {&Plan::splits, {0, 1}}};

}  // namespace

constexpr Method kUnits{.name = "units",
                        .serves = units_serve,
                        .default_plan = default_units,
                        .fitted = fitted_units,
                        .run = run_units,
                        .knobs = kUnitKnobs};

int64_t row_elements(const Product& product) { return product.weight.stride() / (multiplies_int8(product) ? 2 : 1); }

bool multiplies_int8(const Product& product) {
  constexpr int64_t kMostCols = 1 << 17;  // or a sum could overflow
  const Matrix& weight = product.weight;
  const QuantType& type = weight.quant();
  return weight.quantized() && type.int8_tokens && type.offset == Offset::kNone && type.span >= weight.cols() &&
         weight.cols() <= kMostCols && product.gpu.target().features.matrix_int8;
}

OperandForm operand_form(const Product& product, const Plan& plan) {
  if (plan.method == &kGroups && multiplies_fp8(product)) return {DType::kUInt8, 1};
  return {multiplies_int8(product) ? DType::kInt8 : product.weight.dtype(),
          plan.method == &kGroups ? group_chunk_words(product) : 1};
}

Product::Operand unit_operand(Workspace& workspace, const Product& product, const Tensor& x, OperandForm form) {
  constexpr int kMostTurns = 2;  // of a block that needs no whole row
  const Tensor& sources = product.grouping.sources;
  if (form == OperandForm{product.weight.dtype(), 1} && !sources) return product.operand(workspace, x);
  const Norm& norm = product.fusion.norm;
  const int64_t rows = (sources ? sources : x).size(0);
  const int64_t vector_cols = kVectorBytes / size_of(form.dtype);
  const int64_t vectors = round_up(ceil_div(x.size(1), vector_cols), form.chunk_words);
  Product::Operand made{workspace.take(form.dtype, {rows, vectors * vector_cols}), {}};
  if (size_of(form.dtype) == 1 || (form.dtype == DType::kFloat16 && x.dtype() != form.dtype && !norm.gain))
    made.scales = workspace.take(DType::kFloat32, {rows});
  const int64_t threads = std::min<int64_t>(kBlockThreads, round_up(vectors, product.gpu.target().warp_size));
  const int64_t parts = norm.gain || made.scales ? 1 : ceil_div(vectors, kMostTurns * threads);
  product.gpu.launch(Kernel("gemm/unit_operand", static_cast<int>(threads))
                         .matrix_unit(form.dtype == DType::kUInt8)
                         .group_matrix(true)
                         .type("Out", form.dtype)
                         .type("In", x.dtype())
                         .constant("kCols", x.size(1))
                         .constant("kStride", made.x.size(1))
                         .constant("kTurns", ceil_div(vectors, parts * threads))
                         .flag("kNorm", static_cast<bool>(norm.gain))
                         .flag("kScale", static_cast<bool>(made.scales))
                         .constant("kChunkWords", form.chunk_words),
                     {rows, parts},
                     NormalizeArguments{.out = made.x.data(),
                                        .x = x.data(),
                                        .gain = norm.gain.data<float>(),
                                        .scales = made.scales.data<float>(),
                                        .eps = norm.eps,
                                        .sources = sources.data<int>()});
  return made;
}

void run_units(Workspace& workspace, const Product& product, const Tensor& x, const Plan& plan) {
  multiply_on_units(workspace, product, unit_operand(workspace, product, x, operand_form(product, plan)), plan);
}

void multiply_on_units(Workspace& workspace, const Product& product, const Product::Operand& operand,
                       const Plan& plan) {
  if (plan.method == &kGroups) return multiply_by_groups(workspace, product, operand, plan);
  const Target& target = product.gpu.target();
  const Matrix& weight = product.weight;
  const auto tiled = [&](std::string_view file) {
    return product.kernel(file, plan.threads)
        .matrix_unit(true)
        .constant("kStride", row_elements(product))
        .flag("kScale", static_cast<bool>(operand.scales))
        .constant("kRowTiles", plan.rows / 16)
        .constant("kTokenTiles", plan.tokens / 16)
        .constant("kDepth", plan.depth);
  };
  Kernel kernel =
      multiplies_int8(product)
          ? tiled("quant/int8_matmul")
          : tiled(weight.quantized() ? "quant/packed_matmul" : "gemm/dense_matmul").type("Element", weight.dtype());
  if (weight.quantized())
    kernel = PackedRows(weight.quant(), weight.cols())
                 .described(kernel)
                 .flag("kQuickDecoding", decodes_quickly(product, plan));
  kernel.blocks_per_core(plan.blocks_per_core)
      .shared_memory(unit_shared_bytes(plan))
      .constant("kStages", plan.stages)
      .constant("kWeightRegisters", plan.registers)
      .flag("kSplit", plan.splits != 0)
      .flag("kFreshWeight", product.fresh_weight);

  LinearArguments arguments = product.arguments(product.out, operand.x, operand.scales);
  const int64_t block_rows = int64_t{plan.rows} * plan.threads / target.warp_size;
  const int64_t tiles =
      ceil_div(product.tokens(), plan.tokens) * ceil_div(weight.outputs(), block_rows / product.parts());
  if (plan.splits == 0) return product.gpu.launch(kernel, {tiles, 1, product.grouping.count}, arguments);

  // Stream-K: as many blocks as run at once share the steps of all tiles equally.
  const Workspace::Scope scope(workspace);
  const int64_t blocks = int64_t{plan.blocks_per_core} * target.cores;
  const int64_t steps = tiles * ceil_div(row_elements(product), plan.depth);
  arguments.block_steps = static_cast<int>(ceil_div(steps, blocks));
  arguments.partials = workspace.take(DType::kFloat32, {2 * blocks, plan.tokens, block_rows}).data<float>();
  product.gpu.launch(kernel, {ceil_div(steps, arguments.block_steps)}, arguments);
  product.gpu.launch(tiled("gemm/unit_fixup"), {tiles, plan.tokens / 16}, arguments);
}

}  // namespace anywarp::ops

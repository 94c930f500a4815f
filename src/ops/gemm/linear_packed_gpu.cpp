#include <algorithm>

#include "ops/gemm/dot_matmul.h"
#include "ops/gemm/linear_gpu.h"
#include "ops/gemm/unit_matmul.h"
#include "ops/quant/packed_rows.h"

namespace anywarp::ops {
namespace {

// Without matrix units or dot products, a weight is unpacked once for more tokens than this, and not again for every
// few of them.
constexpr int64_t kMaxPackedTokens = 128;
// A larger codebook is read through the cache: copying it for each block would cost too much beside the weights.
constexpr int64_t kMostSharedCodebookBytes = 4096;
constexpr int64_t kTeamRows = 2;
constexpr int64_t kWaveBytes = 256 << 20;  // of experts that are unpacked together

PackedRows layout_of(const Matrix& weight) { return {weight.quant(), weight.cols()}; }

// The launch shape of kernels/gpu/quant/packed_matvec.h.
struct Teams {
  Teams(const Product& product, int tokens_at_once) : tokens(tokens_at_once) {
    // More steps would spill on AMD's cards.
    const bool few_registers = product.gpu.target().warp_size == 64 || product.grouping.kind == kBySegment;
    const int64_t most_steps = few_registers ? 2 : 5;
    const Matrix& weight = product.weight;
    const int64_t chunks = weight.cols() / kQuantChunk;
    while (team < kBlockThreads && ceil_div(chunks, team) > most_steps) team *= 2;
    const int64_t registers =
        40 + 12 * tokens + ceil_div(chunks, team) * kTeamRows * layout_of(weight).words_per_chunk();
    blocks_per_core = 2 * registers * kBlockThreads <= kCoreRegisters ? 2 : 1;

    const int64_t lanes = std::min<int64_t>(team, product.gpu.target().warp_size);
    const bool fp8 = weight.quant().levels == Levels::kFp8;
    const int64_t chunk_bytes = fp8 ? 64 : 32 + (weight.quant().group == 16 ? 16 : 8);
    shared_bytes = tokens * (chunks * chunk_bytes + 8 * kTeamRows * kBlockThreads / lanes) + 3 * int64_t{kVectorBytes};
    const int64_t codebook_bytes = layout_of(weight).codebook_bytes();
    shares_codebook = codebook_bytes > 0 && codebook_bytes <= kMostSharedCodebookBytes;
    if (shares_codebook) shared_bytes += codebook_bytes;
  }

  bool fit(const Product& product) const {
    const Target& target = product.gpu.target();
    return shared_bytes <= (tokens > 1 ? preferred_shared_bytes(target) : target.dynamic_shared_bytes());
  }

  int64_t tokens;
  int64_t team = 16;
  int64_t blocks_per_core = 0;
  int64_t shared_bytes = 0;
  bool shares_codebook = false;
};

void packed_matvec(const Product& product, const Tensor& x, const Teams& teams) {
  const Matrix& weight = product.weight;
  const int64_t outputs = kTeamRows / product.parts();
  const int64_t groups = ceil_div(weight.outputs(), kBlockThreads / teams.team * outputs);
  // No more blocks than run at once, as each rounds x for itself, and about as many groups for each.
  const int64_t room = ceil_div(product.gpu.target().cores * teams.blocks_per_core, product.grouping.count);
  const int64_t blocks = ceil_div(groups, ceil_div(groups, room));
  product.launch(layout_of(weight)
                     .described(product.kernel("quant/packed_matvec", kBlockThreads))
                     .blocks_per_core(static_cast<int>(teams.blocks_per_core))
                     .shared_memory(teams.shared_bytes)
                     .type("In", x.dtype())
                     .flag("kNorm", static_cast<bool>(product.fusion.norm.gain))
                     .flag("kOrdered", weight.column_order() && takes_any_order(product))
                     .flag("kSharedCodebook", teams.shares_codebook)
                     .constant("kTokens", teams.tokens)
                     .constant("kTeam", teams.team)
                     .constant("kTeamOutputs", outputs),
                 {blocks, ceil_div(product.tokens(), teams.tokens)}, x);
}

void multiply_in_waves(Workspace& workspace, const Product& product, const Tensor& x) {
  const Matrix& set = product.weight;
  const int64_t wave = wave_size(set.count(), set.rows() * set.cols() * size_of(set.dtype()));
  const Tensor dense = workspace.take(set.dtype(), {wave * set.rows(), set.cols()});
  const Product::Operand operand = product.operand(workspace, x);
  for (int64_t first = 0; first < set.count(); first += wave) {
    const int64_t count = std::min(wave, set.count() - first);
    const Matrix unpacked(dense.rows(0, count * set.rows()), set.gated(), count);
    expand_on_gpu(unpacked.tensor(), set.members(first, count));
    multiply_wave(workspace, product, operand, unpacked, first);
  }
}

}  // namespace

int64_t wave_size(int64_t count, int64_t bytes) {
  return ceil_div(count, ceil_div(count, std::max<int64_t>(1, kWaveBytes / bytes)));
}

void multiply_wave(Workspace& workspace, const Product& product, const Product::Operand& operand,
                   const Matrix& unpacked, int64_t first) {
  Grouping grouping = product.grouping;
  grouping.first_matrix += first;
  matmul_on_gpu(workspace, {product.gpu, product.out, unpacked, product.fusion, /*fresh_weight=*/true, grouping},
                operand);
}

void expand_on_gpu(const Tensor& out, const Matrix& weight, const Tensor& ids, const Tensor& last_tokens, float scale) {
  constexpr int kThreads = 128;
  const int64_t chunks = out.count() / kQuantChunk;
  gpu_of(out.device())
      ->launch(
          layout_of(weight)
              .described(Kernel("quant/packed_expand", kThreads))
              .shared_memory(kThreads * (kQuantChunk * size_of(out.dtype()) + kVectorBytes))
              .type("Out", out.dtype())
              .flag("kScale", scale != 1),
          {ceil_div(chunks, kThreads)},
          ExpandArguments{out.data(), weight.tensor().data(), ids.data<int>(), last_tokens.data<int>(), chunks, scale});
}

bool takes_any_order(const Product& product) { return product.out.size(0) == 1 && Teams(product, 1).fit(product); }

void packed_linear_on_gpu(Workspace& workspace, const Product& product, const Tensor& x) {
  const Matrix& weight = product.weight;
  const int64_t tokens = product.tokens();
  const bool grouped = product.grouping.kind != kUngrouped;
  const auto on_units = [&] {
    multiply_on_units(workspace, product, product.operand(workspace, x), plan_units(product));
  };
  if (runs_on_units(product)) return on_units();
  if (runs_on_dot_products(product)) return multiply_by_dot_products(workspace, product, x);
  if (tokens <= (grouped ? kMaxReplayTokens : kMaxPackedTokens)) {
    const bool has_units = product.gpu.target().has_matrix_unit(weight.dtype());
    const bool has_dots = !has_units && has_dot_products(product.gpu.target(), weight);
    const int64_t most_passes = has_units ? 1 : has_dots ? 2 : tokens;  // over the weight
    for (const int at_once : {kMostMatvecTokens, 2, 1}) {
      if (at_once > 1 && tokens == 1) continue;
      const Teams teams(product, at_once);
      if (tokens <= at_once * most_passes && teams.fit(product)) return packed_matvec(product, x, teams);
    }
    if (product.grouping.kind == kByPair)
      throw Error(Status::kUnsupported, "Experts of {} columns need more shared memory than {} has. Use --experts cpu.",
                  weight.cols(), product.gpu.id());
    if (has_units) return on_units();
    if (has_dots) return multiply_by_dot_products(workspace, product, x);
  }
  if (grouped) return multiply_in_waves(workspace, product, x);
  const Tensor dense = workspace.take(weight.dtype(), {weight.rows(), weight.cols()});
  expand_on_gpu(dense, weight);
  dense_linear_on_gpu(
      workspace, {product.gpu, product.out, Matrix(dense, weight.gated()), product.fusion, /*fresh_weight=*/true}, x);
}

}  // namespace anywarp::ops

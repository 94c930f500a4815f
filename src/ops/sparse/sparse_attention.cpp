#include "ops/sparse/sparse_attention.h"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/attention/sparse_attention.h"
#include "ops/attention/attention_gpu.h"
#include "ops/dispatch.h"
#include "ops/rows/copy.h"

namespace anywarp::ops {
namespace {

void attend_sparsely_on_gpu(Workspace& workspace, sparse::AttendArguments arguments, const SparseHeads& heads,
                            const RowLayout& layout) {
  constexpr int kTileRows = 16;
  constexpr int kWarps = SparseHeads::kWarps;
  constexpr int64_t kMostSplits = 32;
  GpuDevice& gpu = *gpu_of(workspace.device());
  const Target& target = gpu.target();
  const auto shared_bytes = [&](int64_t keys, DType type) {
    const int64_t head = heads.room() * size_of(type) + kWarps * kVectorBytes;
    const int64_t extra = std::max(heads.extra_room(), kTileRows) * size_of(type) + kVectorBytes;
    const int64_t of_a_key = (heads.own_values ? head : 0) + kTileRows * kWarps * 4 + int64_t{sizeof(sparse::RowPlace)};
    return (kTileRows + keys) * (head + extra) + keys * of_a_key;
  };
  require_shared_memory(gpu, format("Heads of {}", heads.dim), layout.dtype,
                        [&](DType type) { return shared_bytes(kTileRows, type); });
  // Without asynchronous copies the keys wait in registers.
  const bool roomy = target.features.async_copy && shared_bytes(32, layout.dtype) <= target.dynamic_shared_bytes();
  const int keys = roomy ? 32 : kTileRows;

  // Lists are split until the card is full.
  const int64_t tiles = heads.kv_heads * ceil_div(heads.heads / heads.kv_heads, kTileRows);
  const int64_t most_blocks = int64_t{2} * target.cores;
  arguments.splits = static_cast<int>(std::clamp<int64_t>(most_blocks / (tiles * arguments.tokens), 1, kMostSplits));
  const Workspace::Scope scope(workspace);
  arguments.partials = workspace.take(DType::kFloat32, {most_blocks, kTileRows, heads.dim + 2}).data<float>();
  const auto launch = [&](std::string_view entry, Grid grid) {
    gpu.launch(Kernel("sparse/attend", kWarps * target.warp_size, entry)
                   .matrix_unit(target.has_matrix_unit(layout.dtype))
                   .shared_memory(shared_bytes(keys, layout.dtype))
                   .type("Element", layout.dtype)
                   .flag("kQuantized", layout.quantized())
                   .flag("kFp8", layout.format == CacheFormat::kFp8)
                   .constant("kHeads", heads.heads)
                   .constant("kKvHeads", heads.kv_heads)
                   .constant("kHeadDim", heads.dim)
                   .constant("kExtraDim", heads.extra_dim)
                   .constant("kExtraRoom", heads.extra_room())
                   .flag("kOwnValues", heads.own_values)
                   .constant("kDim", heads.room() / kWarps)
                   .constant("kKeys", keys)
                   .constant("kRatio", heads.pattern.ratio)
                   .constant("kBudget", heads.pattern.budget)
                   .flag("kPooled", heads.pattern.pooled)
                   .constant("kWindow", heads.pattern.window),
               grid, arguments);
  };
  launch("sparse_attention", {arguments.tokens, tiles, arguments.splits});
  if (arguments.splits > 1) launch("sparse_merge", {arguments.tokens, heads.heads});
}

// Contiguous [a * b, width] as [b, a, width].
Tensor with_axes_exchanged(const Tensor& rows, int64_t a, int64_t b) {
  return rows.reshape({a, b, rows.count() / a / b}).permute({1, 0, 2});
}

// out: [tokens, members * rows] from x: [members * tokens, cols].
void multiply_by_members(Workspace& workspace, const Tensor& out, const Tensor& x, const Matrix& set) {
  const int64_t tokens = out.size(0);
  const Shape by_member{x.size(0), set.rows()};
  const Tensor products = tokens == 1 ? out.reshape(by_member) : workspace.take(out.dtype(), by_member);
  linear_by_head(workspace, products, x, set);
  if (tokens > 1)
    copy(out.reshape({tokens, set.count(), set.rows()}), with_axes_exchanged(products, set.count(), tokens));
}

}  // namespace

void sparse_attention(Workspace& workspace, const Tensor& out, const SparseInputs& inputs, const SparseHeads& heads) {
  const RowLayout& layout = inputs.rows.layout;
  const Batch& batch = *inputs.rows.batch;
  const sparse::KeyPattern& pattern = heads.pattern;
  const RowCache& older = pattern.pooled ? inputs.pooled : inputs.rows;
  require(heads.heads % heads.kv_heads == 0 && heads.dim + heads.extra_dim <= kMaxLatentDim &&
              layout.width == heads.row_width() && layout.ratio == 1 && older.layout.width == layout.width &&
              older.layout.format == layout.format && (!pattern.pooled || older.layout.ratio == pattern.ratio),
          "Sparse attention with {} heads of {} cannot read these caches.", heads.heads, heads.dim);
  for (const Tensor* operand : {&out, &inputs.queries}) {
    require(operand->shape() == Shape{batch.tokens, heads.heads, heads.dim},
            "An operand of sparse attention has shape {}.", operand->shape());
    check_dtype("An operand of sparse attention", *operand, inputs.rows.head_dtype());
  }
  if (pattern.budget > 0) check_operand("An indexer's choice", inputs.choice, {batch.tokens, pattern.budget}, out);
  if (inputs.sinks) check_operand("The sinks", inputs.sinks, {heads.heads}, out);

  const sparse::AttendArguments arguments{.queries = view_of_heads(inputs.queries, layout.dtype),
                                          .extra_queries = view_of_heads(inputs.extra_queries, layout.dtype),
                                          .out = view_of_heads(out, layout.dtype),
                                          .recent = inputs.rows.view(),
                                          .older = older.view(),
                                          .choice = inputs.choice.data<int>(),
                                          .sinks = inputs.sinks.data<float>(),
                                          .tokens = batch.tokens,
                                          .scale = heads.scale};
  if (out.device().is_gpu()) return attend_sparsely_on_gpu(workspace, arguments, heads, layout);
  run_on_cpu(workspace,
             cpu::SparseAttention{arguments, pattern, layout.dtype, heads.heads, heads.kv_heads, heads.dim,
                                  heads.extra_dim, heads.head_row(), heads.room(), heads.value_at(), batch.decoding});
}

SparseHeads sparse_heads_of(const LatentHeads& heads, int budget) {
  return {.heads = heads.heads,
          .dim = heads.rank,
          .extra_dim = heads.rotary_dim,
          .scale = heads.scale,
          .pattern = {.budget = budget}};
}

void sparse_latent_attention(Workspace& workspace, const Tensor& out, const LatentInputs& inputs,
                             const LatentHeads& heads, const RowCache& cache, const Tensor& choice) {
  const SparseHeads layout = sparse_heads_of(heads, static_cast<int>(choice.size(1)));
  const int64_t tokens = cache.batch->tokens;
  const int64_t query_dim = heads.plain_dim + heads.rotary_dim;
  const auto take = [&](int64_t width) { return workspace.take(cache.head_dtype(), {heads.heads * tokens, width}); };
  const auto by_token = [&](const Tensor& rows) { return with_axes_exchanged(rows, heads.heads, tokens); };
  const Workspace::Scope scope(workspace);
  const Tensor latents = take(heads.rank);
  {
    const Workspace::Scope of_queries(workspace);
    const Tensor plain = take(heads.plain_dim);
    const Tensor rotated = by_token(take(heads.rotary_dim));
    const Tensor absorbed = take(heads.rank);
    const HeadRotation rotation{.angles = inputs.angles, .interleaved = heads.interleaved};
    prepare_heads(cache.layout.dtype,
                  {{.x = heads_in(inputs.queries, 0, heads.heads, heads.plain_dim, query_dim), .out = by_token(plain)},
                   {.x = heads_in(inputs.queries, heads.plain_dim, heads.heads, heads.rotary_dim, query_dim),
                    .rotation = rotation,
                    .out = rotated},
                   {.x = heads_in(inputs.compressed, 0, 1, heads.rank),
                    .norm = {sparse::kRmsNorm, inputs.norm.eps, inputs.norm.gain},
                    .columns = layout.keys_in(cache)},
                   {.x = heads_in(inputs.compressed, heads.rank, 1, heads.rotary_dim),
                    .rotation = rotation,
                    .columns = layout.extras_in(cache)}});
    linear_by_head(workspace, absorbed, plain, inputs.keys);
    sparse_attention(workspace, by_token(latents),
                     {.queries = by_token(absorbed), .extra_queries = rotated, .rows = cache, .choice = choice},
                     layout);
  }
  multiply_by_members(workspace, out, latents, inputs.values);
}

void linear_by_group(Workspace& workspace, const Tensor& out, const Tensor& x, const Matrix& set) {
  const int64_t tokens = x.size(0);
  const Shape by_group{set.count() * tokens, set.cols()};
  const Workspace::Scope scope(workspace);
  const Tensor groups = tokens == 1 ? x.reshape(by_group) : workspace.take(x.dtype(), by_group);
  if (tokens > 1) copy(groups.reshape({set.count(), tokens, set.cols()}), with_axes_exchanged(x, tokens, set.count()));
  multiply_by_members(workspace, out, groups, set);
}

}  // namespace anywarp::ops

namespace anywarp {

reference::Floats reference::sparse_attention(const Floats& queries, const Floats& rows, const Floats& sinks,
                                              const ops::SparseHeads& heads) {
  Floats out;
  for (int64_t head = 0; head < heads.heads; ++head) {
    const float* const query = &queries[head * (heads.dim + heads.extra_dim)];
    std::vector<double> sums(heads.dim);
    double total = sinks.empty() ? 0 : std::exp(double{sinks[head]});
    for (size_t row = 0; row < rows.size(); row += heads.row_width()) {
      const float* const key = &rows[row + head / (heads.heads / heads.kv_heads) * heads.head_row()];
      const float* const extra = query + heads.dim;
      const double weight =
          std::exp(heads.scale * (std::inner_product(query, extra, key, 0.0) +
                                  std::inner_product(extra, extra + heads.extra_dim, key + heads.room(), 0.0)));
      total += weight;
      for (int i = 0; i < heads.dim; ++i) sums[i] += weight * key[heads.value_at() + i];
    }
    for (const double sum : sums) out.push_back(static_cast<float>(sum / total));
  }
  return out;
}

}  // namespace anywarp

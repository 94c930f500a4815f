// Grouped-query attention over the spans of positions that an indexer chooses, and over the positions after the last
// complete span. The indexer's key for a span is the mean of its positions'. Ranks divide the heads, and each has the
// whole indexer.
#include "models/layers/blocks.h"
#include "models/layers/row_cache.h"
#include "ops/sparse/indexer.h"
#include "ops/sparse/sparse_attention.h"

namespace anywarp {
namespace {

class SpanAttention final : public Block {
 public:
  SpanAttention(const BlockSite& site, const SpanAttentionSpec& spec, const Split& heads)
      : heads_{.heads = heads.heads(),
               .kv_heads = heads.groups(),
               .dim = spec.head_dim,
               .own_values = true,
               .scale = 1 / std::sqrt(static_cast<float>(spec.head_dim)),
               .pattern = {.ratio = spec.ratio, .budget = spec.indexer.budget}},
        indexer_(spec.indexer),
        max_positions_(spec.rotary.max_positions),
        qkv_proj_(site,
                  {{"q_proj", heads.per_head(int64_t{2} * spec.head_dim)},
                   {"k_proj", heads.per_group(spec.head_dim)},
                   {"v_proj", heads.per_group(spec.head_dim)}},
                  site.hidden_size, {.bias = spec.bias}),
        o_proj_(site, {{"o_proj", site.hidden_size}}, heads.per_head(spec.head_dim), {.bias = spec.bias}),
        q_norm_(head_norm(site, "q_norm", spec.head_dim)),
        k_norm_(head_norm(site, "k_norm", spec.head_dim)),
        index_proj_(site,
                    {{"indexer.q_proj", int64_t{indexer_.heads} * indexer_.dim}, {"indexer.k_proj", indexer_.dim}},
                    site.hidden_size),
        index_norm_(head_norm(site, "indexer.q_layernorm", indexer_.dim)),
        rotary_(site.builder.rotary(spec.rotary)),
        cache_(site.builder, {heads_.row_width(), 1, site.builder.dtype(), site.builder.cache_format()}),
        index_keys_(site.builder,
                    {.dim = indexer_.dim,
                     .room = ops::RowLayout::room_for(indexer_.dim),
                     .rotary_dim = spec.rotary.dim(),
                     .norm = head_norm(site, "indexer.k_layernorm", indexer_.dim)},
                    spec.ratio) {}

  Pending operator()(const Step& step, const Input& input) const override {
    const ops::RowCache cache = cache_.in(step);
    const int64_t tokens = step.tokens();
    const int64_t dim = heads_.dim;
    const Shape shape{tokens, heads_.heads, dim};
    const Tensor attended = step.workspace.take(cache.head_dtype(), shape);
    const Workspace::Scope scope(step.workspace);
    const Tensor queries = step.workspace.take(cache.head_dtype(), shape);
    const Tensor index_queries = step.workspace.take(cache.head_dtype(), {tokens, indexer_.heads, indexer_.dim});
    const Tensor choice = step.workspace.take(DType::kInt32, {tokens, indexer_.budget});
    const Tensor qkv = qkv_proj_(step, input).as(DType::kFloat32);  // each query is followed by its gates
    const Tensor index = index_proj_(step, input).as(DType::kFloat32);

    const ops::HeadRotation rotation{step.angles(rotary_)};
    const auto kv_heads = [&](int64_t first) { return ops::heads_in(qkv, first * dim, heads_.kv_heads, dim); };
    const int64_t first_key = int64_t{2} * heads_.heads;
    ops::prepare_heads(
        cache.layout.dtype,
        {{.x = ops::heads_in(qkv, 0, heads_.heads, dim, 2 * dim),
          .norm = q_norm_,
          .rotation = rotation,
          .out = queries},
         {.x = kv_heads(first_key), .norm = k_norm_, .rotation = rotation, .columns = heads_.keys_in(cache)},
         {.x = kv_heads(first_key + heads_.kv_heads), .columns = heads_.values_in(cache)},
         {.x = ops::heads_in(index, 0, indexer_.heads, indexer_.dim),
          .norm = index_norm_,
          .rotation = rotation,
          .out = index_queries}});
    const ops::RowCache index_keys =
        index_keys_.append(step, ops::heads_in(index, index.size(1) - indexer_.dim, 1, indexer_.dim), rotation.angles);
    ops::choose_spans(step.workspace, choice, {index_queries, {}, index_keys, max_positions_});
    ops::sparse_attention(step.workspace, attended, {.queries = queries, .rows = cache, .choice = choice}, heads_);
    ops::prepare_heads(
        cache.layout.dtype,
        {{.x = attended, .gates = ops::heads_in(qkv, dim, heads_.heads, dim, 2 * dim), .out = attended}});
    return o_proj_(step, {attended.reshape({tokens, heads_.heads * dim})});
  }

 private:
  ops::SparseHeads heads_;
  IndexerSpec indexer_;
  int max_positions_;
  Linear qkv_proj_;
  Linear o_proj_;
  ops::HeadNorm q_norm_;
  ops::HeadNorm k_norm_;
  Linear index_proj_;
  ops::HeadNorm index_norm_;
  RotaryHandle rotary_;
  RowCache cache_;
  PooledCache index_keys_;
};

}  // namespace

std::unique_ptr<Block> make_block(const BlockSite& layer, const SpanAttentionSpec& spec) {
  return std::make_unique<SpanAttention>(
      layer.inside("self_attn"), spec, layer.builder.split(Axis::heads("attention heads", spec.kv_heads, spec.heads)));
}

}  // namespace anywarp

// Multi-head latent attention (MLA), over all positions or over those that an indexer chooses. Ranks divide the heads.
// Each keeps the whole latent, which all heads read, and the whole indexer.
#include "ops/attention/latent_attention.h"

#include <cmath>

#include "models/layers/blocks.h"
#include "models/layers/paged_cache.h"
#include "models/layers/row_cache.h"
#include "ops/sparse/indexer.h"
#include "ops/sparse/sparse_attention.h"

namespace anywarp {
namespace {

constexpr float kLatentEps = 1e-6F;  // whatever the config has for the other norms

// What the dense and the sparse block share: all but the cache and the attention itself.
class LatentBlock : public Block {
 public:
  LatentBlock(const BlockSite& site, const LatentAttentionSpec& spec, const Split& heads)
      : heads_{.heads = heads.heads(),
               .rank = spec.rank,
               .plain_dim = spec.plain_dim,
               .rotary_dim = spec.rotary.dim(),
               .value_dim = spec.value_dim,
               .interleaved = spec.interleaved,
               .scale = static_cast<float>(spec.rotary.score_growth / std::sqrt(spec.plain_dim + spec.rotary.dim()))},
        q_proj_(site,
                {{spec.query_rank > 0 ? "q_b_proj" : "q_proj", heads.per_head(spec.plain_dim + spec.rotary.dim())}},
                spec.query_rank > 0 ? spec.query_rank : site.hidden_size),
        compression_(query_compression(site, spec)),
        kv_a_proj_(site, {{"kv_a_proj_with_mqa", spec.rank + spec.rotary.dim()}}, site.hidden_size,
                   {.bias = spec.bias}),
        kv_a_layernorm_(site.builder, site.name("kv_a_layernorm"), spec.rank, kLatentEps),
        kv_b_proj_(site.builder.head_matrices(site.name("kv_b_proj.weight"), heads, spec.plain_dim, spec.value_dim,
                                              spec.rank)),
        o_proj_(site, {{"o_proj", site.hidden_size}}, heads.per_head(spec.value_dim), {.bias = spec.bias}),
        rotary_(site.builder.rotary(spec.rotary)) {}

  Pending operator()(const Step& step, const Input& input) const final {
    const Tensor attended =
        step.workspace.take(DType::kFloat32, {step.tokens(), int64_t{heads_.heads} * heads_.value_dim});
    const Workspace::Scope scope(step.workspace);
    const Input of_queries =
        compression_ ? compression_->second(compression_->first(step, input).as(DType::kFloat32)) : input;
    const ops::LatentInputs inputs{.queries = q_proj_(step, of_queries).as(DType::kFloat32),
                                   .compressed = kv_a_proj_(step, input).as(DType::kFloat32),
                                   .angles = step.angles(rotary_),
                                   .norm = kv_a_layernorm_.norm(),
                                   .keys = kv_b_proj_.first,
                                   .values = kv_b_proj_.second};
    attend(step, attended, inputs, input, of_queries);
    return o_proj_(step, {attended});
  }

 protected:
  const ops::LatentHeads& heads() const { return heads_; }

 private:
  using Compression = std::optional<std::pair<Linear, RmsNorm>>;

  // Queries come straight from the input, or through a narrow latent of their own.
  static Compression query_compression(const BlockSite& site, const LatentAttentionSpec& spec) {
    if (spec.query_rank == 0) return std::nullopt;
    return {{Linear(site, {{"q_a_proj", spec.query_rank}}, site.hidden_size, {.bias = spec.bias}),
             RmsNorm(site.builder, site.name("q_a_layernorm"), spec.query_rank, kLatentEps)}};
  }

  // `input` is the block's, and `of_queries` what the queries were made from.
  virtual void attend(const Step& step, const Tensor& out, const ops::LatentInputs& inputs, const Input& input,
                      const Input& of_queries) const = 0;

  ops::LatentHeads heads_;
  Linear q_proj_;
  Compression compression_;
  Linear kv_a_proj_;
  RmsNorm kv_a_layernorm_;
  std::pair<ops::Matrix, ops::Matrix> kv_b_proj_;
  Linear o_proj_;
  RotaryHandle rotary_;
};

class LatentAttention final : public LatentBlock {
 public:
  LatentAttention(const BlockSite& site, const LatentAttentionSpec& spec, const Split& split)
      : LatentBlock(site, spec, split),
        cache_(site, heads().page_bytes(site.builder.device(), site.builder.dtype(), site.builder.cache_format())) {}

 private:
  void attend(const Step& step, const Tensor& out, const ops::LatentInputs& inputs, const Input& /*input*/,
              const Input& /*of_queries*/) const override {
    ops::latent_attention(step.workspace, out, inputs, heads(), cache_.in(step), cache_.batch(step));
  }

  PagedCache cache_;
};

// It has a key for each position, and weighs its heads by the token.
class PositionIndexer {
 public:
  PositionIndexer(const BlockSite& site, const LatentAttentionSpec& attention, const IndexerSpec& spec)
      : spec_(spec),
        max_positions_(attention.rotary.max_positions),
        wq_b_(site, {{"wq_b", int64_t{spec.heads} * spec.dim}}, attention.query_rank),
        wk_(site, {{"wk", spec.dim}, {"weights_proj", spec.heads}}, site.hidden_size),
        k_norm_{sparse::kLayerNorm, kLatentEps, site.builder.vector({site.name("k_norm.weight"), spec.dim}),
                site.builder.vector({site.name("k_norm.bias"), spec.dim})},
        keys_(site.builder, {.width = ops::RowLayout::room_for(spec.dim), .dtype = site.builder.dtype()}) {}

  void choose(const Step& step, const Tensor& choice, const Input& input, const Input& of_queries,
              const Tensor& angles) const {
    const Workspace::Scope scope(step.workspace);
    const ops::RowCache keys = keys_.in(step);
    const Tensor queries = step.workspace.take(keys.head_dtype(), {step.tokens(), spec_.heads, spec_.dim});
    const Tensor key_and_weights = wk_(step, input).as(DType::kFloat32);
    const ops::HeadRotation rotation{.angles = angles, .interleaved = spec_.interleaved};
    ops::prepare_heads(keys.layout.dtype, {{.x = wq_b_(step, of_queries).as(DType::kFloat32).reshape(queries.shape()),
                                            .rotation = rotation,
                                            .out = queries},
                                           {.x = ops::heads_in(key_and_weights, 0, 1, spec_.dim),
                                            .norm = k_norm_,
                                            .rotation = rotation,
                                            .columns = {keys, 0, keys.layout.width}}});
    ops::choose_spans(step.workspace, choice,
                      {queries, key_and_weights.slice(1, spec_.dim, spec_.heads), keys, max_positions_});
  }

 private:
  IndexerSpec spec_;
  int max_positions_;
  Linear wq_b_;
  Linear wk_;
  ops::HeadNorm k_norm_;
  RowCache keys_;
};

class SparseLatentAttention final : public LatentBlock {
 public:
  SparseLatentAttention(const BlockSite& site, const LatentAttentionSpec& spec, const Split& split)
      : LatentBlock(site, spec, split),
        budget_(spec.indexer.value().budget),
        cache_(site.builder, {ops::sparse_heads_of(heads(), budget_).row_width(), 1, site.builder.dtype(),
                              site.builder.cache_format()}) {
    if (!spec.borrows_choice) indexer_.emplace(site.inside("indexer"), spec, spec.indexer.value());
  }

 private:
  void attend(const Step& step, const Tensor& out, const ops::LatentInputs& inputs, const Input& input,
              const Input& of_queries) const override {
    const Tensor choice = step.choice ? step.choice : step.workspace.take(DType::kInt32, {step.tokens(), budget_});
    if (indexer_) indexer_->choose(step, choice, input, of_queries, inputs.angles);
    ops::sparse_latent_attention(step.workspace, out, inputs, heads(), cache_.in(step), choice);
  }

  int budget_;
  RowCache cache_;
  std::optional<PositionIndexer> indexer_;
};

}  // namespace

std::unique_ptr<Block> make_block(const BlockSite& layer, const LatentAttentionSpec& spec) {
  const Split heads = layer.builder.split(Axis::heads("attention heads", spec.heads, spec.heads));
  if (spec.indexer) return std::make_unique<SparseLatentAttention>(layer.inside("self_attn"), spec, heads);
  return std::make_unique<LatentAttention>(layer.inside("self_attn"), spec, heads);
}

}  // namespace anywarp

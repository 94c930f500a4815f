// Attention with one head that is both key and value: of each position in a window, and of each earlier span of
// positions, compressed. Ranks divide the groups of heads. Each keeps all keys, and the whole indexer.
#include "models/layers/blocks.h"
#include "models/layers/row_cache.h"
#include "ops/sparse/indexer.h"
#include "ops/sparse/sparse_attention.h"

namespace anywarp {
namespace {

// The end of each head is rotated, in pairs of neighbours.
ops::HeadRotation rotation_of_the_end(const Tensor& angles, int dim, bool backwards = false) {
  return {angles, dim - static_cast<int>(angles.size(1)), /*interleaved=*/true, backwards};
}

// Makes one head of each span, as a softmax-weighted sum of its positions' values.
class Compressor {
 public:
  Compressor(const BlockSite& site, const CompressedAttentionSpec& spec, int dim, int room, CacheFormat format)
      : dim_(dim),
        series_(spec.indexer ? 2 : 1),
        projection_(site, {{"kv_proj", int64_t{series_} * dim}, {"gate_proj", int64_t{series_} * dim}},
                    site.hidden_size),
        cache_(site.builder,
               {.dim = dim,
                .room = room,
                .series = series_,
                .rotary_first = dim - spec.rotary.dim(),
                .rotary_dim = spec.rotary.dim(),
                .interleaved = true,
                .score_bias = site.builder.array(site.name("position_bias"), {spec.ratio, int64_t{series_} * dim}),
                .norm = head_norm(site, "kv_norm", dim)},
               spec.ratio, format) {}

  ops::RowCache operator()(const Step& step, const Input& input, const Tensor& angles) const {
    const Workspace::Scope scope(step.workspace);
    const Tensor terms = projection_(step, input).as(DType::kFloat32);
    return cache_.append(step, ops::heads_in(terms, 0, int64_t{2} * series_, dim_), angles);
  }

 private:
  int dim_;
  int series_;
  Linear projection_;
  PooledCache cache_;
};

// Its keys come from a compressor of its own, and it weighs its heads by the token.
class CompressedIndexer {
 public:
  CompressedIndexer(const BlockSite& site, const CompressedAttentionSpec& attention, const IndexerSpec& spec)
      : spec_(spec),
        max_positions_(attention.rotary.max_positions),
        wq_b_(site, {{"wq_b", int64_t{spec.heads} * spec.dim}}, attention.query_rank),
        weights_proj_(site, {{"weights_proj", spec.heads}}, site.hidden_size),
        compressor_(site.inside("compressor"), attention, spec.dim, ops::RowLayout::room_for(spec.dim),
                    CacheFormat::kAuto) {}

  Tensor choose(const Step& step, const Input& input, const Input& of_queries, const Tensor& angles) const {
    Tensor choice = step.workspace.take(DType::kInt32, {step.tokens(), spec_.budget});
    const Workspace::Scope scope(step.workspace);
    const ops::RowCache keys = compressor_(step, input, angles);
    const Tensor queries = step.workspace.take(keys.head_dtype(), {step.tokens(), spec_.heads, spec_.dim});
    ops::prepare_heads(keys.layout.dtype, {{.x = wq_b_(step, of_queries).as(DType::kFloat32).reshape(queries.shape()),
                                            .rotation = rotation_of_the_end(angles, spec_.dim),
                                            .out = queries}});
    ops::choose_spans(step.workspace, choice,
                      {queries, weights_proj_(step, input).as(DType::kFloat32), keys, max_positions_});
    return choice;
  }

 private:
  IndexerSpec spec_;
  int max_positions_;
  Linear wq_b_;
  Linear weights_proj_;
  Compressor compressor_;
};

class CompressedAttention final : public Block {
 public:
  CompressedAttention(const BlockSite& site, const CompressedAttentionSpec& spec, const Split& groups)
      : heads_{.heads = groups.groups() * (spec.heads / spec.groups),
               .dim = spec.head_dim,
               .scale = 1 / std::sqrt(static_cast<float>(spec.head_dim)),
               .pattern = {spec.ratio, spec.indexer ? spec.indexer->budget : 0, /*pooled=*/spec.ratio > 0,
                           spec.window}},
        q_a_proj_(site, {{"q_a_proj", spec.query_rank}}, site.hidden_size),
        q_a_layernorm_(site.builder, site.name("q_a_layernorm"), spec.query_rank, site.rms_norm_eps),
        q_b_proj_(site, {{"q_b_proj", groups.per_group(spec.group_width())}}, spec.query_rank),
        kv_proj_(site, {{"kv_proj", spec.head_dim}}, site.hidden_size),
        kv_norm_(head_norm(site, "kv_norm", spec.head_dim)),
        sinks_(site.builder.vector({site.name("sinks"), groups.per_group(spec.heads / spec.groups)})),
        o_a_proj_(site.builder.matrix_set(site.name("o_a_proj.weight"), groups, spec.group_rank, spec.group_width())),
        o_b_proj_(site, {{"o_b_proj", site.hidden_size}}, groups.per_group(spec.group_rank)),
        rotary_(site.builder.rotary(spec.rotary)),
        window_(site.builder, {heads_.row_width(), 1, site.builder.dtype(), site.builder.cache_format()}, spec.window) {
    if (spec.ratio > 0)
      compressor_.emplace(site.inside("compressor"), spec, spec.head_dim, heads_.room(), site.builder.cache_format());
    if (spec.indexer) indexer_.emplace(site.inside("indexer"), spec, *spec.indexer);
  }

  Pending operator()(const Step& step, const Input& input) const override {
    const int64_t tokens = step.tokens();
    const Tensor reduced = step.workspace.take(DType::kFloat32, {tokens, o_a_proj_.count() * o_a_proj_.rows()});
    const Workspace::Scope scope(step.workspace);
    const Tensor attended = step.workspace.take(window_.in(step).head_dtype(), {tokens, heads_.heads, heads_.dim});
    attend(step, attended, input);
    ops::linear_by_group(step.workspace, reduced, attended.reshape({tokens, attended.count() / tokens}), o_a_proj_);
    return o_b_proj_(step, {reduced});
  }

 private:
  void attend(const Step& step, const Tensor& out, const Input& input) const {
    const Workspace::Scope scope(step.workspace);
    const Tensor& angles = step.angles(rotary_);
    const Input of_queries = q_a_layernorm_(q_a_proj_(step, input).as(DType::kFloat32));
    const ops::SparseInputs inputs{.queries = step.workspace.take(out.dtype(), out.shape()),
                                   .rows = window_.in(step),
                                   .pooled = compressor_ ? (*compressor_)(step, input, angles) : ops::RowCache(),
                                   .choice = indexer_ ? indexer_->choose(step, input, of_queries, angles) : Tensor(),
                                   .sinks = sinks_};
    const DType dtype = inputs.rows.layout.dtype;
    const ops::HeadRotation rotation = rotation_of_the_end(angles, heads_.dim);
    ops::prepare_heads(dtype, {{.x = q_b_proj_(step, of_queries).as(DType::kFloat32).reshape(out.shape()),
                                .norm = {sparse::kRmsNorm, kv_norm_.eps},
                                .rotation = rotation,
                                .out = inputs.queries},
                               {.x = ops::heads_in(kv_proj_(step, input).as(DType::kFloat32), 0, 1, heads_.dim),
                                .norm = kv_norm_,
                                .rotation = rotation,
                                .columns = heads_.keys_in(inputs.rows)}});
    ops::sparse_attention(step.workspace, out, inputs, heads_);
    // The values were rotated with the keys. Turning back by the query's position leaves only their distances.
    ops::prepare_heads(
        dtype, {{.x = out, .rotation = rotation_of_the_end(angles, heads_.dim, /*backwards=*/true), .out = out}});
  }

  ops::SparseHeads heads_;
  Linear q_a_proj_;
  RmsNorm q_a_layernorm_;
  Linear q_b_proj_;
  Linear kv_proj_;
  ops::HeadNorm kv_norm_;
  Tensor sinks_;
  ops::Matrix o_a_proj_;
  Linear o_b_proj_;
  RotaryHandle rotary_;
  RowCache window_;
  std::optional<Compressor> compressor_;
  std::optional<CompressedIndexer> indexer_;
};

}  // namespace

std::unique_ptr<Block> make_block(const BlockSite& layer, const CompressedAttentionSpec& spec) {
  return std::make_unique<CompressedAttention>(
      layer.inside("self_attn"), spec, layer.builder.split(Axis::heads("groups of heads", spec.groups, spec.groups)));
}

}  // namespace anywarp

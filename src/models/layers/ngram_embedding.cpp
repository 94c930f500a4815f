#include "models/layers/ngram_embedding.h"

namespace anywarp {
namespace {

// Files may hold the constants of the hash. Those are the ones that the model was trained with.
NgramSpec with_stored_constants(const BlockSite& site, NgramSpec spec) {
  for (const auto& [name, values] : {std::pair{"layer_multipliers", &spec.multipliers},
                                     {"ngram_heads_vocab_sizes", &spec.head_rows},
                                     {"ngram_heads_offsets", &spec.head_offsets}}) {
    if (site.builder.has(site.name(name))) *values = site.builder.integers(site.name(name), std::ssize(*values));
  }
  for (size_t head = 0; head < spec.head_rows.size(); ++head) {
    if (spec.head_rows[head] == 0 || spec.head_rows[head] > spec.rows - spec.head_offsets[head])
      throw Error(Status::kBadModel,
                  "Head {} of {} has {} rows from row {} on, but the table has {}. Download the model again.", head,
                  site.prefix, spec.head_rows[head], spec.head_offsets[head], spec.rows);
  }
  return spec;
}

// `tokens` are a token and those before it. An n-gram does not reach back past the start, or past the end of a text.
void hash_ngrams(const NgramSpec& spec, std::span<const float> tokens, std::span<int64_t> rows) {
  const size_t heads = rows.size() / (tokens.size() - 1);  // for each length
  uint64_t hash = static_cast<uint64_t>(tokens[0]) * spec.multipliers[0];
  bool has_ended = false;
  for (size_t back = 1; back < tokens.size(); ++back) {
    const auto token = static_cast<int64_t>(tokens[back]);
    has_ended = has_ended || token < 0 || token == spec.end_token;
    hash ^= static_cast<uint64_t>(has_ended ? spec.end_token : token) * spec.multipliers[back];
    for (size_t head = (back - 1) * heads; head < back * heads; ++head)
      rows[head] = spec.head_offsets[head] + static_cast<int64_t>(hash % spec.head_rows[head]);
  }
}

std::unique_ptr<Operation> open_ngram_table(const BlockSite& site, const NgramSpec& spec) {
  FileTableSpec table{.cols = spec.head_dim,
                      .lookups = static_cast<int>(spec.head_rows.size()),
                      .choose_rows = std::bind_front(hash_ngrams, with_stored_constants(site, spec))};
  const std::string whole = site.name("ngram_embedding.weight");
  const bool is_sharded = !site.builder.has(whole);
  const int64_t shard_rows = is_sharded ? ceil_div(spec.rows, spec.shards) : spec.rows;
  for (int64_t first = 0; first < spec.rows; first += shard_rows)
    table.shards.push_back(
        {is_sharded ? site.name(format("ngram_embedding.shard_{}.weight", first / shard_rows)) : whole,
         std::min(shard_rows, spec.rows - first)});
  return site.builder.file_table(std::move(table));
}

}  // namespace

NgramEmbedding::NgramEmbedding(const BlockSite& site, const NgramSpec& spec, int streams)
    : size_(static_cast<int>(spec.multipliers.size())),
      table_(open_ngram_table(site.inside("ple_embedding"), spec)),
      projection_(site, {{"key_proj", int64_t{streams} * site.hidden_size}, {"value_proj", site.hidden_size}},
                  table_->outputs()),
      tokens_(site.builder, ops::kTokenHistory, size_),
      values_(site.builder,
              {.width = ops::RowLayout::room_for(streams * site.hidden_size), .dtype = site.builder.dtype()},
              (spec.taps - 1) * size_ + 1) {
  const int64_t width = int64_t{streams} * site.hidden_size;
  const auto gain = [&](const char* module) { return site.builder.vector({site.name(module) + ".weight", width}); };
  weights_ = {.key_gain = gain("norm_key"),
              .query_gain = gain("norm_query"),
              .value_gain = gain("norm_conv"),
              .taps = site.builder.taps({site.name("conv1d.weight"), width}, spec.taps),
              .dilation = size_,
              .eps = site.rms_norm_eps};
}

void NgramEmbedding::add_to(const Step& step, const Tensor& streams) const {
  const Workspace::Scope scope(step.workspace);
  const Tensor ngrams = step.workspace.take(DType::kFloat32, {step.tokens(), size_});
  ops::recent_tokens(ngrams, step.token_ids, tokens_.in(step));
  const Tensor embeddings = Pending{step, *table_, {ngrams}}.as(DType::kFloat32);
  ops::add_ngram_values(streams, projection_(step, {embeddings}).as(DType::kFloat32), weights_, values_.in(step));
}

}  // namespace anywarp

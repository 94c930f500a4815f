// For dry runs: every kernel of the families with sparse attention, at published sizes and for one token.
#pragma once

#include "ops/sparse/indexer.h"
#include "ops/sparse/sparse_attention.h"
#include "ops/streams/ngrams.h"
#include "ops/streams/streams.h"

namespace anywarp::test {

inline ops::Batch one_late_token(Device& device) {
  const ops::BatchItem item{.tokens = {0}, .cached = 4095, .pages = std::vector<int32_t>(4096 / kPageTokens)};
  return ops::BatchBuffer(device).upload({&item, 1});
}

inline ops::RowCache one_page(Workspace& workspace, const ops::RowLayout& layout, const ops::Batch& batch) {
  return {workspace.take(DType::kUInt8, {1, layout.page_bytes()}), layout, &batch};
}

// DeepSeek-V3.2's, whose heads are the widest.
inline void use_sparse_attention(Workspace& workspace, DType dtype) {
  const ops::Batch batch = one_late_token(workspace.device());
  const Tensor x = workspace.take(DType::kFloat32, {1, 1, 128});
  const ops::RowCache keys = one_page(workspace, {128, 1, dtype}, batch);
  ops::prepare_heads(dtype, {{.x = x, .columns = {keys, 0, 128}}});
  const ops::Pooling pooling{.dim = 128, .room = 128, .rotary_dim = 64};
  ops::pool_spans(x, workspace.take(DType::kFloat32, {1, 64}), pooling,
                  one_page(workspace, {pooling.terms_width(), 1, dtype}, batch),
                  one_page(workspace, {128, 4, dtype}, batch));
  const Tensor choice = workspace.take(DType::kInt32, {1, 2048});
  ops::choose_spans(workspace, choice,
                    {workspace.take(dtype, {1, 64, 128}), workspace.take(DType::kFloat32, {1, 64}), keys, 65536});
  const ops::SparseHeads heads = ops::sparse_heads_of({.heads = 128, .rank = 512, .rotary_dim = 64}, 2048);
  const Tensor queries = workspace.take(dtype, {1, 128, 512});
  ops::sparse_attention(workspace, workspace.take(dtype, queries.shape()),
                        {.queries = queries,
                         .extra_queries = workspace.take(dtype, {1, 128, 64}),
                         .rows = one_page(workspace, {heads.row_width(), 1, dtype}, batch),
                         .choice = choice},
                        heads);
}

inline void use_streams_and_ngrams(Workspace& workspace, DType dtype) {
  const auto floats = [&](const Shape& shape) { return workspace.take(DType::kFloat32, shape); };
  const Tensor streams = floats({1, 4, 2560});
  const Tensor x = floats({1, 2560});
  const Tensor gain = floats({10240});
  const Tensor weights = floats({1, 20});
  ops::normalize_streams(floats(streams.shape()), streams, {gain});
  ops::activate_stream_gates(floats({1, 320}), floats({1, 4}), floats({1, 324}), 4);
  ops::gated_mean_of_streams(x, streams, streams);
  ops::weighted_sum_of_streams(x, weights, streams, floats({1, 24}), {floats({24}), floats({3}), 1e-6F, 20});
  ops::add_to_streams(streams, x, weights);

  const ops::Batch batch = one_late_token(workspace.device());
  const Tensor token = floats({1, 1});
  ops::resolve_tokens(token, batch.token_ids, workspace.take(DType::kInt32, {1}));
  ops::recent_tokens(floats({1, 3}), token, one_page(workspace, ops::kTokenHistory, batch));
  ops::add_ngram_values(streams, floats({1, 12800}), {gain, gain, gain, floats({4, 10240}), 3},
                        one_page(workspace, {10240, 1, dtype}, batch));
}

}  // namespace anywarp::test

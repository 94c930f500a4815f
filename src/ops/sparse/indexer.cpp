#include "ops/sparse/indexer.h"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/attention/sparse_attention.h"
#include "ops/attention/attention_gpu.h"
#include "ops/dispatch.h"
#include "ops/gemm/linear.h"
#include "ops/sparse/head_rows.h"

namespace anywarp {
namespace ops {
namespace {

class IndexerLaunch {
 public:
  IndexerLaunch(GpuDevice& gpu, const IndexerInputs& inputs) : gpu_(gpu), inputs_(inputs) {
    const Target& target = gpu.target();
    const DType dtype = inputs.keys.layout.dtype;
    require_shared_memory(gpu, format("An indexer's {} heads", inputs.queries.size(1)), dtype,
                          [&](DType type) { return shared_bytes(kTileRows, type); });
    // A warp with two tiles of keys reads the queries half as often. Two blocks on a core overlap their loads.
    if (target.features.async_copy && 2 * shared_bytes(2 * kTileRows * warps_, dtype) <= target.dynamic_shared_bytes())
      key_tiles_ = 2;
    while (shared_bytes(block_keys(), dtype) > target.dynamic_shared_bytes()) warps_ /= 2;
  }

  // The most blocks of a selection, unless there are more tokens.
  int64_t select_blocks() const { return int64_t{2} * gpu_.target().cores; }

  void run(sparse::IndexArguments arguments, int64_t tokens) const {
    constexpr int64_t kMostSelectSplits = 32;  // each reads the counts of all
    const RowLayout& keys = inputs_.keys.layout;
    const Target& target = gpu_.target();
    gpu_.launch(
        Kernel("sparse/index_scores", warps_ * target.warp_size, "sparse_scores")
            .matrix_unit(target.has_matrix_unit(keys.dtype))
            .shared_memory(shared_bytes(block_keys(), keys.dtype))
            .type("Element", keys.dtype)
            .constant("kHeads", inputs_.queries.size(1))
            .constant("kHeadDim", inputs_.queries.size(2))
            .constant("kDepth", keys.width)
            .constant("kRatio", keys.ratio)
            .constant("kKeyTiles", key_tiles_),
        {tokens, std::min(ceil_div(int64_t{4} * target.cores, tokens), ceil_div(arguments.pitch, block_keys()))},
        arguments);
    const int64_t splits = std::clamp<int64_t>(
        std::min(select_blocks() / tokens, ceil_div(arguments.pitch, sparse::kRadixBins * sparse::kSelectRun)), 1,
        kMostSelectSplits);
    for (arguments.pass = 0; arguments.pass <= sparse::kRadixPasses; ++arguments.pass)
      gpu_.launch(Kernel("sparse/select", sparse::kRadixBins, "sparse_select"), {tokens, splits}, arguments);
  }

 private:
  static constexpr int64_t kTileRows = 16;

  int64_t block_keys() const { return kTileRows * warps_ * key_tiles_; }
  int64_t shared_bytes(int64_t keys, DType type) const {
    const int64_t heads = round_up(inputs_.queries.size(1), kTileRows);
    return (heads + keys) * (inputs_.keys.layout.width * size_of(type) + kVectorBytes) + heads * 4;
  }

  GpuDevice& gpu_;
  const IndexerInputs& inputs_;
  int warps_ = 4;
  int key_tiles_ = 1;
};

}  // namespace

// The scores of all tokens would not fit, so tokens take turns at the scratch. Single tokens may be replayed at any
// position, so each has room for the longest context. Prompts need only room for their own.
void choose_spans(Workspace& workspace, const Tensor& choice, const IndexerInputs& inputs) {
  const Batch& batch = *inputs.keys.batch;
  const RowLayout& keys = inputs.keys.layout;
  const auto budget = static_cast<int>(choice.size(1));
  const auto heads = static_cast<int>(inputs.queries.size(1));
  const auto dim = static_cast<int>(inputs.queries.size(2));
  check_operand("An indexer's choice", choice, {batch.tokens, budget}, inputs.keys.pages);
  check_dtype("An indexer's choice", choice, DType::kInt32);
  check_operand("An indexer's queries", inputs.queries, {batch.tokens, heads, dim}, choice);
  check_dtype("An indexer's queries", inputs.queries, inputs.keys.head_dtype());
  require(!keys.quantized() && keys.width == RowLayout::room_for(dim) && dim <= kMaxLatentDim,
          "An indexer with heads of {} cannot read this cache.", dim);

  const auto pitch_for = [&](int positions) {
    return round_up(std::max(std::min(positions, inputs.max_positions) / keys.ratio, budget + 1), sparse::kSelectRun);
  };
  const Workspace::Scope scope(workspace);
  const Tensor scores =
      workspace.take(DType::kFloat32, {std::min(batch.tokens, kMaxReplayTokens) * pitch_for(inputs.max_positions)});
  sparse::IndexArguments arguments{.queries = view_of_heads(inputs.queries, keys.dtype),
                                   .weights = inputs.weights.data<float>(),
                                   .weights_stride = inputs.weights ? inputs.weights.strides()[0] : 0,
                                   .keys = inputs.keys.view(),
                                   .scores = scores.data<float>(),
                                   .choice = choice.data<int>(),
                                   .budget = budget};
  std::optional<IndexerLaunch> launch;
  if (GpuDevice* gpu = gpu_of(choice.device())) {
    launch.emplace(*gpu, inputs);
    const int64_t blocks = std::max<int64_t>(launch->select_blocks(), batch.tokens);
    arguments.counts = workspace.take(DType::kInt32, {sparse::kRadixPasses, blocks, sparse::kRadixBins}).data<int>();
  }
  const auto choose = [&](int first, int end, int64_t pitch) {
    arguments.pitch = static_cast<int>(pitch);
    for (int tokens = 0; first < end; first += tokens) {
      arguments.first_token = first;
      tokens = static_cast<int>(std::min<int64_t>(end - first, scores.count() / pitch));
      launch ? launch->run(arguments, tokens)
             : run_on_cpu(workspace, cpu::Indexing{arguments, keys.dtype, tokens, heads, dim});
    }
  };
  choose(0, batch.decoding, pitch_for(inputs.max_positions));
  int longest = 0;
  for (const SequenceSpan& prompt : std::span(batch.spans).subspan(batch.decoding))
    longest = std::max(longest, prompt.cached + prompt.token_count);
  // Short prompts save their launches. The CPU has none to save, and a dry run must see its scratch.
  if (!launch || longest / keys.ratio > budget) choose(batch.decoding, batch.tokens, pitch_for(longest));
}

}  // namespace ops

std::vector<int32_t> reference::choose_spans(const Floats& queries, const Floats& weights, const Floats& keys,
                                             int budget) {
  const size_t dim = queries.size() / weights.size();
  std::vector<double> scores(keys.size() / dim);
  for (size_t span = 0; span < scores.size(); ++span) {
    for (size_t head = 0; head < weights.size(); ++head) {
      const float* const query = &queries[head * dim];
      scores[span] += weights[head] * std::max(std::inner_product(query, query + dim, &keys[span * dim], 0.0), 0.0);
    }
  }
  std::vector<int32_t> spans(scores.size());
  std::iota(spans.begin(), spans.end(), 0);
  std::ranges::stable_sort(spans, std::greater<>(), [&](int32_t span) { return scores[span]; });
  spans.resize(std::min<size_t>(spans.size(), budget));
  std::ranges::sort(spans);
  return spans;
}

}  // namespace anywarp

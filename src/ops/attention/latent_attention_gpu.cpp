#include <algorithm>

#include "ops/attention/attention_gpu.h"
#include "ops/attention/latent_attention.h"
#include "ops/dispatch.h"
#include "ops/rows/copy.h"

namespace anywarp::ops {
namespace {

class LatentLaunch {
 public:
  LatentLaunch(Workspace& workspace, const LatentInputs& inputs, const LatentHeads& heads, const KvCache& cache,
               const Batch& batch)
      : workspace_(workspace), inputs_(inputs), heads_(heads), cache_(cache), batch_(batch) {}

  void run(const Tensor& out) {
    const auto expands = [&](const SequenceSpan& sequence) { return is_expanded(sequence); };
    Tensor queries;
    if (std::ranges::any_of(batch_.spans, expands))
      queries = workspace_.take(cache_.dtype, {rows() + kSpareQueries, width()});
    arguments_.whole_queries = queries.data();
    // The absorbed form leaves any values in the rows of the other.
    std::ranges::all_of(batch_.spans, expands) ? append() : absorb(out);
    if (queries) expand(out);
  }

 private:
  static constexpr int kTileRows = 16;
  static constexpr int kPanel = 64;  // as in kernels/gpu/attention/latent_expand.h

  int64_t rows() const { return int64_t{heads_.heads} * batch_.tokens; }
  int64_t width() const { return heads_.plain_dim + heads_.rotary_dim; }
  int64_t padded_rank() const { return round_up(heads_.rank, kLatentWarps * kHeadAlignment); }
  int64_t padded_rotary() const { return round_up(heads_.rotary_dim, kHeadAlignment); }
  int64_t expanded_page_bytes() const { return 2 * width() * kPageTokens * size_of(cache_.dtype); }

  bool is_expanded(const SequenceSpan& sequence) const {
    return sequence.token_count >= arguments_.least_expanded_tokens &&
           sequence.cached + sequence.token_count <= arguments_.most_expanded_positions;
  }

  // The pages of scratch; none unless the heads have sizes like the published ones.
  int64_t expanded_pages() const {
    const bool fits = size_of(cache_.dtype) == 2 && heads_.rotary_dim == kPanel && width() <= kMaxHeadDim &&
                      heads_.value_dim <= width() && (heads_.rank | heads_.plain_dim | heads_.value_dim) % kPanel == 0;
    return fits ? inputs_.expansion_bytes / expanded_page_bytes() : 0;
  }

  Kernel kernel(std::string_view file, int threads, std::string_view entry = {}) const {
    return Kernel(file, threads, entry)
        .type("Element", cache_.dtype)
        .flag("kQuantized", cache_.quantized())
        .flag("kFp8", cache_.format == CacheFormat::kFp8)
        .constant("kHeads", heads_.heads)
        .constant("kRank", heads_.rank)
        .constant("kPaddedRank", padded_rank())
        .constant("kPaddedRotary", padded_rotary());
  }

  void append() {
    constexpr int kAppendedHeads = 4;
    gpu_.launch(kernel("attention/latent_append", kBlockThreads)
                    .constant("kPlain", heads_.plain_dim)
                    .constant("kRotary", heads_.rotary_dim)
                    .constant("kBlockHeads", kAppendedHeads)
                    .flag("kInterleaved", heads_.interleaved),
                {batch_.tokens, 1 + ceil_div(heads_.heads, kAppendedHeads)}, arguments_);
  }

  int64_t shared_bytes(int64_t keys, DType type) const {
    const int64_t row_bytes =
        (padded_rank() + padded_rotary()) * size_of(type) + int64_t{kLatentWarps + 1} * kVectorBytes;
    return (kTileRows + keys) * row_bytes + keys * kTileRows * kLatentWarps * 4;
  }

  void absorb(const Tensor& out) {
    const Workspace::Scope scope(workspace_);
    const Tensor latents = workspace_.take(cache_.dtype, {rows(), heads_.rank});
    weigh_latents(latents);
    apply_value_matrices(workspace_, out, latents, inputs_.values);
  }

  void weigh_latents(const Tensor& latents) {
    constexpr int64_t kMostSplits = 64;
    const Target& target = gpu_.target();
    const DType dtype = cache_.dtype;
    require_shared_memory(gpu_, format("Latents of {}", heads_.rank), dtype,
                          [&](DType type) { return shared_bytes(kTileRows, type); });
    const int keys = shared_bytes(kPageTokens, dtype) <= target.dynamic_shared_bytes() ? kPageTokens : kTileRows;

    const Workspace::Scope scope(workspace_);
    const Tensor plain = workspace_.take(dtype, {rows(), heads_.plain_dim});
    const Tensor absorbed = workspace_.take(dtype, {rows(), heads_.rank});
    // Keys are split until the card is full.
    const int64_t head_tiles = ceil_div(heads_.heads, kTileRows);
    const int64_t most_blocks = int64_t{2} * target.cores;
    arguments_.splits =
        static_cast<int>(std::clamp<int64_t>(most_blocks / (head_tiles * batch_.tokens), 1, kMostSplits));
    arguments_.plain_queries = plain.data();
    arguments_.rotated_queries = workspace_.take(dtype, {rows(), padded_rotary()}).data();
    arguments_.absorbed_queries = absorbed.data();
    arguments_.out = latents.data();
    arguments_.partials = workspace_.take(DType::kFloat32, {most_blocks, kTileRows, heads_.rank + 2}).data<float>();
    const auto attend = [&](std::string_view entry, Grid grid) {
      gpu_.launch(kernel("attention/latent_attention", kLatentWarps * target.warp_size, entry)
                      .matrix_unit(target.has_matrix_unit(dtype))
                      .shared_memory(shared_bytes(keys, dtype))
                      .constant("kDim", padded_rank() / kLatentWarps)
                      .constant("kKeys", keys),
                  grid, arguments_);
    };
    append();
    linear_by_head(workspace_, absorbed, plain, inputs_.keys);
    attend("latent_attention", {batch_.tokens, head_tiles, arguments_.splits});
    if (arguments_.splits > 1) attend("latent_merge", {batch_.tokens, heads_.heads});
  }

  // Each prompt takes as many heads at a time as the scratch holds, each as a sequence of ordinary attention.
  void expand(const Tensor& out) {
    constexpr int kBlockPositions = 128;
    const Target& target = gpu_.target();
    const KvCache scratch{workspace_.take(DType::kUInt8, {expanded_pages(), expanded_page_bytes()}), cache_.dtype};
    const Tensor results = workspace_.take(cache_.dtype, {heads_.heads, batch_.tokens, width()});
    ExpansionArguments expansion{
        .latent = arguments_,
        .keys = inputs_.keys.tensor().data(),
        .values = inputs_.values.tensor().data(),
        .pages = scratch.pages.data(),
        .sequences =
            workspace_.take(DType::kInt32, {heads_.heads, sizeof(SequenceSpan) / sizeof(int)}).data<SequenceSpan>(),
        .page_table = workspace_.take(DType::kInt32, {expanded_pages()}).data<int>()};
    const AttentionArguments attention{.out = results.data(),
                                       .cache = scratch.pages.data(),
                                       .queries = arguments_.whole_queries,
                                       .sequences = expansion.sequences,
                                       .page_table = expansion.page_table,
                                       .scale = heads_.scale};
    const Kernel expanding =
        kernel("attention/latent_expand", 4 * target.warp_size)
            .matrix_unit(target.has_matrix_unit(cache_.dtype))
            .blocks_per_core(target.has_few_registers() ? 2 : 3)
            .shared_memory((kBlockPositions + kPanel) * (kPanel * size_of(cache_.dtype) + kVectorBytes))
            .constant("kPlain", heads_.plain_dim)
            .constant("kValueDim", heads_.value_dim);
    for (const SequenceSpan& prompt : batch_.spans) {
      if (!is_expanded(prompt)) continue;
      expansion.first_token = prompt.first_token;
      expansion.tokens = prompt.token_count;
      expansion.positions = prompt.cached + prompt.token_count;
      expansion.first_page = prompt.first_page;
      const int64_t fitting = expanded_pages() / ceil_div(expansion.positions, kPageTokens);
      const auto at_once = static_cast<int>(ceil_div(heads_.heads, ceil_div(heads_.heads, fitting)));
      for (expansion.first_head = 0; expansion.first_head < heads_.heads; expansion.first_head += at_once) {
        const int count = std::min(at_once, heads_.heads - expansion.first_head);
        gpu_.launch(expanding, {2 * width() / kPanel, ceil_div(expansion.positions, kBlockPositions), count},
                    expansion);
        gpu_.without_early_launch([&] {  // it reads its sequences and their pages at once
          attend_to_pages(gpu_, {1, 1, static_cast<int>(width())}, scratch, attention, rows(), count,
                          prompt.token_count);
        });
      }
      copy(out.rows(prompt.first_token, prompt.token_count)
               .reshape({prompt.token_count, heads_.heads, heads_.value_dim}),
           results.slice(1, prompt.first_token, prompt.token_count).slice(2, 0, heads_.value_dim).permute({1, 0, 2}));
    }
  }

  Workspace& workspace_;
  const LatentInputs& inputs_;
  const LatentHeads& heads_;
  const KvCache& cache_;
  const Batch& batch_;
  GpuDevice& gpu_ = *gpu_of(workspace_.device());
  LatentArguments arguments_{.queries = inputs_.queries.data<float>(),
                             .compressed = inputs_.compressed.data<float>(),
                             .gain = inputs_.norm.gain.data<float>(),
                             .angles = inputs_.angles.data<float>(),
                             .cache = cache_.pages.data(),
                             .sequences = batch_.device_spans.data<SequenceSpan>(),
                             .page_table = batch_.page_table.data<int>(),
                             .cache_slots = batch_.cache_slots.data<int>(),
                             .tokens = batch_.tokens,
                             .sequence_count = static_cast<int>(batch_.spans.size()),
                             .eps = inputs_.norm.eps,
                             .scale = heads_.scale,
                             .cache_scale = cache_.key_scale,
                             .least_expanded_tokens = 129,  // with fewer, forming the keys takes longer than it saves
                             .most_expanded_positions = static_cast<int>(expanded_pages() * kPageTokens)};
};

}  // namespace

void latent_attention_on_gpu(Workspace& workspace, const Tensor& out, const LatentInputs& inputs,
                             const LatentHeads& heads, const KvCache& cache, const Batch& batch) {
  LatentLaunch(workspace, inputs, heads, cache, batch).run(out);
}

}  // namespace anywarp::ops

#include <algorithm>

#include "ops/attention/attention_gpu.h"
#include "ops/attention/latent_attention.h"
#include "ops/dispatch.h"

namespace anywarp::ops {

Tensor attend_to_latents_on_gpu(Workspace& workspace, const LatentInputs& inputs, const LatentHeads& heads,
                                const KvCache& cache, const Batch& batch) {
  constexpr int kTileRows = 16;
  constexpr int kAppendedHeads = 4;
  constexpr int64_t kMostSplits = 64;
  GpuDevice& gpu = *gpu_of(workspace.device());
  const Target& target = gpu.target();
  const DType dtype = cache.dtype;
  const int64_t padded_rank = round_up(heads.rank, kLatentWarps * kHeadAlignment);
  const int64_t padded_rotary = round_up(heads.rotary_dim, kHeadAlignment);
  const auto shared_bytes = [&](int64_t keys, DType type) {
    const int64_t row_bytes = (padded_rank + padded_rotary) * size_of(type) + int64_t{kLatentWarps + 1} * kVectorBytes;
    return (kTileRows + keys) * row_bytes + keys * kTileRows * kLatentWarps * 4;
  };
  require_shared_memory(gpu, format("Latents of {}", heads.rank), dtype,
                        [&](DType type) { return shared_bytes(kTileRows, type); });
  const int keys = shared_bytes(kPageTokens, dtype) <= target.dynamic_shared_bytes() ? kPageTokens : kTileRows;

  const int64_t rows = int64_t{heads.heads} * batch.tokens;
  Tensor out = workspace.take(dtype, {rows, heads.rank});
  const Workspace::Scope scope(workspace);
  const Tensor plain = workspace.take(dtype, {rows, heads.plain_dim});
  const Tensor absorbed = workspace.take(dtype, {rows, heads.rank});
  // Keys are split until the card is full.
  const int64_t head_tiles = ceil_div(heads.heads, kTileRows);
  const int64_t most_blocks = int64_t{2} * target.cores;
  const int64_t splits = std::clamp<int64_t>(most_blocks / (head_tiles * batch.tokens), 1, kMostSplits);
  const LatentArguments arguments{
      .queries = inputs.queries.data<float>(),
      .compressed = inputs.compressed.data<float>(),
      .gain = inputs.norm.gain.data<float>(),
      .angles = inputs.angles.data<float>(),
      .plain_queries = plain.data(),
      .rotated_queries = workspace.take(dtype, {rows, padded_rotary}).data(),
      .absorbed_queries = absorbed.data(),
      .out = out.data(),
      .cache = cache.pages.data(),
      .sequences = batch.device_spans.data<SequenceSpan>(),
      .page_table = batch.page_table.data<int>(),
      .cache_slots = batch.cache_slots.data<int>(),
      .partials = workspace.take(DType::kFloat32, {most_blocks, kTileRows, heads.rank + 2}).data<float>(),
      .tokens = batch.tokens,
      .sequence_count = static_cast<int>(batch.spans.size()),
      .splits = static_cast<int>(splits),
      .eps = inputs.norm.eps,
      .scale = heads.scale,
      .cache_scale = cache.key_scale};
  const auto sized = [&](Kernel kernel) {
    return kernel.type("Element", dtype)
        .flag("kQuantized", cache.quantized())
        .flag("kFp8", cache.format == CacheFormat::kFp8)
        .constant("kHeads", heads.heads)
        .constant("kRank", heads.rank)
        .constant("kPaddedRank", padded_rank)
        .constant("kPaddedRotary", padded_rotary);
  };
  const auto attend = [&](std::string_view entry, Grid grid) {
    gpu.launch(sized(Kernel("attention/latent_attention", kLatentWarps * target.warp_size, entry))
                   .matrix_unit(target.has_matrix_unit(dtype))
                   .shared_memory(shared_bytes(keys, dtype))
                   .constant("kDim", padded_rank / kLatentWarps)
                   .constant("kKeys", keys),
               grid, arguments);
  };

  gpu.launch(sized(Kernel("attention/latent_append", kBlockThreads))
                 .constant("kPlain", heads.plain_dim)
                 .constant("kRotary", heads.rotary_dim)
                 .constant("kBlockHeads", kAppendedHeads)
                 .flag("kInterleaved", heads.interleaved),
             {batch.tokens, 1 + ceil_div(heads.heads, kAppendedHeads)}, arguments);
  linear_by_head(workspace, absorbed, plain, inputs.keys);
  attend("latent_attention", {batch.tokens, head_tiles, splits});
  if (splits > 1) attend("latent_merge", {batch.tokens, heads.heads});
  return out;
}

}  // namespace anywarp::ops

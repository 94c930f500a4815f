#include "ops/attention/attention_gpu.h"

#include <algorithm>

#include "ops/gemm/linear_gpu.h"

namespace anywarp::ops {
namespace {

constexpr int kTile = 16;
constexpr int kMaxSplits = 48;  // one block merges all the splits, so more would cost more than they gain

struct Launch {
  GpuDevice& gpu;
  const AttentionHeads& heads;
  const KvCache& cache;
  bool norm;
  bool sinks;

  const Target& target() const { return gpu.target(); }

  // Of keys and values on their way to shared memory.
  bool waits_in_registers() const { return cache.quantized() || !target().features.async_copy; }

  // The warps that divide the columns of a head, as kernels/gpu/attention/key_block.h describes. Narrow warps that
  // also hold keys in their registers would spill with two.
  int slices() const {
    if (heads.head_dim <= kMaxHeadDim) return 1;
    return target().warp_size == 32 && !target().features.async_copy ? 4 : 2;
  }
  int team_threads() const { return slices() * target().warp_size; }

  // The bytes of one head in shared memory.
  int64_t row_bytes(DType type) const { return heads.padded_dim() * size_of(type) + kVectorBytes; }
  int64_t row_bytes() const { return row_bytes(cache.dtype); }

  // With the constants of kernels/gpu/attention/heads.h.
  Kernel kernel(std::string_view file, int threads) const {
    return Kernel(file, threads)
        .type("Element", cache.dtype)
        .flag("kQuantized", cache.quantized())
        .flag("kFp8", cache.format == CacheFormat::kFp8)
        .flag("kHadamard", cache.hadamard())
        .constant("kHeads", heads.heads)
        .constant("kKvHeads", heads.kv_heads)
        .constant("kHeadDim", heads.head_dim)
        .constant("kDim", heads.padded_dim())
        .constant("kRotaryDim", heads.rotary_dim)
        .constant("kWindow", heads.window)
        .flag("kInterleaved", heads.interleaved)
        .flag("kGated", heads.gated)
        .flag("kNorm", norm)
        .flag("kValueNorms", heads.value_norms)
        .flag("kSinks", sinks)
        .constant("kKvParts", heads.kv_parts)
        .constant("kQuerySpan", heads.query_span);
  }

  // `rows` rows of shared memory are the least that the kernel can work with.
  void check_fits(int64_t rows) const {
    require_shared_memory(gpu, format("Heads of size {}", heads.head_dim), cache.dtype,
                          [&](DType type) { return rows * row_bytes(type); });
  }
};

// Rotates and caches the tokens [first, end) of the batch. Their rotated queries go to the workspace, with
// `spare_rows` after them that a kernel may read.
void append(Workspace& workspace, const Launch& launch, AttentionArguments& arguments, int first, int end,
            int64_t spare_rows = 0) {
  arguments.queries =
      workspace.take(launch.cache.dtype, {end + spare_rows, launch.heads.heads, launch.heads.padded_dim()}).data();
  arguments.first_token = first;
  launch.gpu.launch(launch.kernel("attention/attention_append", kBlockThreads), {end - first}, arguments);
}

void attend_single_tokens(Workspace& workspace, const Launch& launch, AttentionArguments arguments,
                          const Batch& batch) {
  const int sequences = batch.decoding;
  const Target& target = launch.target();
  const int group = launch.heads.heads / launch.heads.kv_heads;
  const int64_t rows = std::min(group, kTile);
  const int64_t partial_floats = launch.heads.padded_dim() + 4;
  const int64_t buffers = target.features.async_copy ? 2 : 1;
  const auto shared_bytes = [&](int64_t teams) {
    return (kTile + 2) * launch.row_bytes() +
           teams * std::max(launch.row_bytes() * buffers * kTile, rows * partial_floats * 4);
  };
  int teams = kBlockThreads / launch.team_threads();
  int blocks_per_core = 2;
  // Three smaller blocks have more registers for each thread than two large ones.
  if (launch.waits_in_registers() && teams > 4 && launch.heads.padded_dim() <= 128) {
    teams = 4;
    blocks_per_core = 3;
  }
  // A crowd has more blocks than the card holds, and each wave waits for memory anew. Smaller ones make fewer waves.
  const int64_t head_blocks = launch.heads.kv_heads * ceil_div(group, kTile);
  if (teams == 8 && launch.heads.padded_dim() == 128 && head_blocks * sequences > int64_t{2} * target.cores) {
    teams = 4;
    blocks_per_core = 4;
  }
  while (teams > 1 && shared_bytes(teams) > target.dynamic_shared_bytes()) teams /= 2;
  launch.check_fits(3 * kTile + 2);

  // Keys are split until the card is full.
  const int64_t most_blocks = std::min(blocks_per_core * target.cores, Workspace::kCounters);
  const int64_t splits = std::clamp<int64_t>(most_blocks / (head_blocks * sequences), 1, kMaxSplits);
  const int64_t parted_blocks =
      std::min<int64_t>(head_blocks * std::min(sequences, kMaxPartedSequences), Workspace::kCounters);
  arguments.partials =
      workspace.take(DType::kFloat32, {2 * std::max(most_blocks, parted_blocks), rows, partial_floats}).data<float>();
  arguments.counters = workspace.counters();
  const Kernel decode = launch.kernel("attention/attention_decode", teams * launch.team_threads())
                            .matrix_unit(target.has_matrix_unit(launch.cache.dtype))
                            .shared_memory(shared_bytes(teams))
                            .blocks_per_core(launch.heads.padded_dim() <= 128 ? blocks_per_core : 1)
                            .constant("kSlices", launch.slices())
                            .constant("kKeys", int64_t{teams} * kTile);
  const bool has_parts = batch.key_parts && launch.heads.window == 0 && head_blocks * sequences <= Workspace::kCounters;
  const Grid grid{splits, head_blocks, has_parts ? batch.key_parts.bytes() / int64_t{sizeof(KeyPart)} : sequences};
  const bool writes_cache = launch.heads.kv_parts > 0;
  const bool appends = writes_cache && batch.drafts > 0;  // a draft reads the keys of tokens in this step
  if (appends) {
    append(workspace, launch, arguments, 0, sequences);
    arguments.cache_slots = batch.no_slots.data<int>();
  }
  arguments.key_parts = has_parts ? batch.key_parts.data<KeyPart>() : nullptr;
  const auto attend = [&] { launch.gpu.launch(decode, grid, arguments); };
  // Keys that another kernel has just cached must not be fetched early.
  writes_cache && !appends ? attend() : launch.gpu.without_early_launch(attend);
}

struct PrefillKernel {
  Kernel kernel;
  int64_t queries;  // of a block
};

std::optional<PrefillKernel> prefill_by_groups(const Launch& launch) {
  constexpr int kQueries = 128;
  constexpr int kThreads = 384;
  constexpr int kStages = 2;
  constexpr int kOtherBytes = 1024 + 256;  // to align the stages, and for their barriers
  const Target& target = launch.target();
  const int64_t row_bytes = launch.heads.padded_dim() * size_of(launch.cache.dtype);
  if (!target.features.bulk_copy || launch.cache.quantized() || !target.has_matrix_unit(launch.cache.dtype) ||
      row_bytes % kPanelBytes != 0 || launch.slices() > 1)
    return std::nullopt;
  const int64_t keys = launch.heads.padded_dim() <= 128 ? 128 : 64;
  return {{launch.kernel("attention/attention_by_groups", kThreads)
               .matrix_unit(true)
               .group_matrix(true)
               .shared_memory((kQueries + 2 * kStages * keys) * row_bytes + kOtherBytes)
               .constant("kSlices", 1)
               .constant("kKeys", keys)
               .constant("kStages", kStages)
               .constant("kQueryTiles", 1),
           kQueries}};
}

GroupAttentionArguments with_tensor_maps(const Launch& launch, const AttentionArguments& arguments, int64_t tokens,
                                         int64_t queries) {
  const AttentionHeads& heads = launch.heads;
  const Tensor& pages = launch.cache.pages;
  const int64_t row_bytes = heads.padded_dim() * size_of(launch.cache.dtype);
  return {.queries =
              launch.gpu.map_tensor({.data = arguments.queries,
                                     .sizes = {row_bytes, tokens, heads.heads, 1},
                                     .strides = {heads.heads * row_bytes, row_bytes, tokens * heads.heads * row_bytes},
                                     .tile = {kPanelBytes, queries, 1, 1},
                                     .swizzled = true}),
          .cache = launch.gpu.map_tensor({.data = pages.data(),
                                          .sizes = {row_bytes, kPageTokens, int64_t{2} * heads.kv_heads, pages.size(0)},
                                          .strides = {row_bytes, kPageTokens * row_bytes, pages.size(1)},
                                          .tile = {kPanelBytes, kPageTokens, 1, 1},
                                          .swizzled = true}),
          .attention = arguments};
}

PrefillKernel prefill_by_warps(const Launch& launch) {
  const Target& target = launch.target();
  const bool matrix_unit = target.has_matrix_unit(launch.cache.dtype);
  // A warp with two tiles of queries reads each key half as often, but needs more registers. A warp of 32 lanes has
  // enough only if copies to shared memory are asynchronous, and so use none.
  const bool has_room = launch.heads.padded_dim() <= 128 && (target.warp_size == 64 || target.features.async_copy);
  int query_tiles = matrix_unit && has_room ? 2 : 1;
  int teams = std::min(4, kBlockThreads / launch.team_threads());
  const bool wide = launch.heads.padded_dim() > 128;
  int keys = !matrix_unit || launch.cache.quantized() || (wide && launch.waits_in_registers()) ? 32 : 64;
  const bool held_queries = matrix_unit && target.warp_size == 64;
  const auto queries = [&] { return int64_t{teams} * query_tiles * kTile; };
  const auto shared_bytes = [&] { return ((held_queries ? 1 : queries()) + int64_t{2} * keys) * launch.row_bytes(); };
  while (target.has_few_registers() && keys > kTile && shared_bytes() > preferred_shared_bytes(target)) keys /= 2;
  for (const auto& [size, least] : {std::pair{&keys, 32}, {&query_tiles, 1}, {&teams, 1}, {&keys, kTile}}) {
    while (*size > least && shared_bytes() > target.dynamic_shared_bytes()) *size /= 2;
  }
  launch.check_fits(3 * kTile);
  return {launch.kernel("attention/attention_prefill", teams * launch.team_threads())
              .matrix_unit(matrix_unit)
              .shared_memory(shared_bytes())
              .blocks_per_core((target.warp_size == 64 && wide) || launch.slices() > 1 ? 1 : 2)
              .constant("kSlices", launch.slices())
              .constant("kKeys", keys)
              .constant("kQueryTiles", query_tiles)
              .flag("kHeldQueries", held_queries),
          queries()};
}

// `tokens`: the rows of arguments.queries. `longest`: the most tokens of a prompt.
void launch_prefill(const Launch& launch, const AttentionArguments& arguments, int64_t tokens, int64_t prompts,
                    int64_t longest) {
  const std::optional<PrefillKernel> by_groups = prefill_by_groups(launch);
  const auto [kernel, queries] = by_groups ? *by_groups : prefill_by_warps(launch);
  const Grid grid{launch.heads.heads, ceil_div(longest, queries), prompts};
  if (by_groups) return launch.gpu.launch(kernel, grid, with_tensor_maps(launch, arguments, tokens, queries));
  launch.gpu.launch(kernel, grid, arguments);
}

void attend_prompts(Workspace& workspace, const Launch& launch, AttentionArguments arguments, const Batch& batch) {
  const std::span<const SequenceSpan> prompts = std::span(batch.spans).subspan(batch.decoding);
  append(workspace, launch, arguments, batch.decoding, batch.tokens, kSpareQueries);
  if (arguments.sequences != nullptr) arguments.sequences += batch.decoding;
  launch_prefill(launch, arguments, batch.tokens, std::ssize(prompts),
                 std::ranges::max(prompts, {}, &SequenceSpan::token_count).token_count);
}

}  // namespace

void require_shared_memory(const GpuDevice& gpu, const std::string& what, DType dtype,
                           const std::function<int64_t(DType)>& least_bytes) {
  const int64_t room = gpu.target().dynamic_shared_bytes();
  if (least_bytes(dtype) <= room) return;
  throw Error(Status::kUnsupported, "{} in {} need {} of shared memory, but {} has {}. {}", what, dtype,
              Bytes(least_bytes(dtype)), gpu.id(), Bytes(room),
              least_bytes(DType::kFloat16) <= room
                  ? "Use a 16-bit --dtype."
                  : "No --dtype fits. Run this model with --device cpu, or on a card with more shared memory.");
}

void attend_to_pages(GpuDevice& gpu, const AttentionHeads& heads, const KvCache& cache,
                     const AttentionArguments& arguments, int64_t tokens, int64_t prompts, int64_t longest) {
  launch_prefill({gpu, heads, cache, false, false}, arguments, tokens, prompts, longest);
}

void attention_on_gpu(Workspace& workspace, const Tensor& out, const AttentionInputs& inputs,
                      const AttentionHeads& heads, const KvCache& cache, const Batch& batch) {
  require(out.aligned(kVectorBytes) && cache.pages.aligned(kVectorBytes),
          "The cache or the result of attention does not start on a 16-byte boundary.");
  const Launch launch{*gpu_of(out.device()), heads, cache, static_cast<bool>(inputs.q_gain),
                      static_cast<bool>(inputs.sinks)};
  AttentionArguments arguments{.out = out.data(),
                               .qkv = inputs.qkv.data<float>(),
                               .angles = inputs.angles.data<float>(),
                               .q_gain = inputs.q_gain.data<float>(),
                               .k_gain = inputs.k_gain.data<float>(),
                               .cache = cache.pages.data(),
                               .sequences = batch.device_spans.data<SequenceSpan>(),
                               .page_table = batch.page_table.data<int>(),
                               .cache_slots = batch.cache_slots.data<int>(),
                               .eps = inputs.eps,
                               .scale = heads.score_scale(),
                               .key_scale = cache.key_scale,
                               .value_scale = cache.value_scale,
                               .query_growth = heads.query_growth,
                               .sinks = inputs.sinks.data<float>()};
  if (heads.query_span > 0) arguments.positions = batch.positions.data<int>();
  if (batch.decoding > 0) attend_single_tokens(workspace, launch, arguments, batch);
  if (batch.decoding < batch.tokens) attend_prompts(workspace, launch, arguments, batch);
}

}  // namespace anywarp::ops

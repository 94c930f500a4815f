// x is first cut into tiles. With few tokens, each task then streams a run of strips once, in the order of memory. With
// many, it takes its strips and a block of tiles through the columns, one cache-sized block of weights at a time.
#include <algorithm>

#include "kernels/cpu/gemm/amx_linear.h"
#include "kernels/cpu/gemm/packed_matrix.h"
#include "kernels/cpu/gemm/tile_output.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/primitives.h"
#include "kernels/cpu/scratch.h"

namespace anywarp::cpu {
namespace {

// A task's sums and one block of its activations stay in the L2 cache, and a block of weights in the first.
constexpr int64_t kBlockTokens = 22 * kMaxTileTokens;
constexpr int64_t kGroupStrips = 4;          // share each block of activations
constexpr int64_t kBlockOperandBytes = 512;  // of one token

// From this many tokens on, it pays to decode a block of weights once rather than in every tile.
constexpr int64_t kManyTokens = 4 * kMaxTileTokens;

// With up to this many bytes of activations for each byte of a weight, a core multiplies faster than it reads.
constexpr int64_t kLightOperandBytes = 6;

constexpr int64_t kStreamTasksPerThread = 16;
constexpr int64_t kBlockedTasksPerThread = 4;

struct alignas(kLineBytes) ThreadScratch {
  float sums[kGroupStrips][kBlockTokens * kStripRows];
  float decoded[kStripPanels][kBlockOperandBytes / sizeof(float) * kPanelRows];
};

struct Scratch {
  Scratch(const Linear& linear, int threads, ScratchCutter cutter)
      : of_thread(cutter.take<ThreadScratch>(threads)),
        tiles(
            cutter.take<std::byte>(linear.tokens * MatrixLayout(linear.weight).padded_cols * size_of(DType::kFloat32))),
        bytes(cutter.used()) {}

  ThreadScratch* of_thread;
  std::byte* tiles;
  int64_t bytes;
};

class Product {
 public:
  Product(const Runner& runner, const Linear& linear)
      : linear_(linear),
        layout_(linear.weight),
        primitives_(primitives_of(runner.isa)),
        stored_(of_type(primitives_, linear.weight.dtype)),
        scratch_(linear, runner.pool.size(), ScratchCutter(runner.scratch)),
        tiles_(ceil_div(linear.tokens, primitives_.tile_tokens)),
        own_(part_of(layout_.strips, runner.parts, runner.part, runner.run)),
        col_bytes_(panel_bytes(linear.weight.dtype, 1)) {}

  void run(ThreadPool& pool, bool holds_x) const {
    if (own_.size() == 0) return;
    if (!holds_x) pool.run(tiles_, [&](int64_t tile, int /*thread*/) { store_tile(tile); });

    // Tokens are cut finer than the cache needs only where there are too few strips to go round.
    const bool streams = linear_.tokens <= kMaxTileTokens;
    const int64_t wanted = pool.size() * (streams ? kStreamTasksPerThread : kBlockedTasksPerThread);
    const int64_t row_parts = std::min(own_.size(), wanted);
    const int64_t token_parts = std::max(ceil_div(linear_.tokens, kBlockTokens),
                                         std::min(ceil_div(wanted, row_parts), linear_.tokens / kManyTokens));
    pool.run(token_parts * row_parts, [&](int64_t task, int thread) {
      const Range strips = part_of(own_.size(), row_parts, task % row_parts) + own_.begin;
      if (streams) return stream(strips, scratch_.of_thread[thread]);
      multiply_in_blocks(strips, part_of(tiles_, token_parts, task / row_parts), scratch_.of_thread[thread]);
    });
  }

 private:
  int64_t first_token(int64_t tile) const { return tile * primitives_.tile_tokens; }

  int tokens_in(int64_t tile) const {
    return static_cast<int>(std::min<int64_t>(primitives_.tile_tokens, linear_.tokens - first_token(tile)));
  }

  std::byte* tile_at(int64_t tile, int64_t col) const {
    return scratch_.tiles +
           (first_token(tile) * layout_.padded_cols + tokens_in(tile) * col) * size_of(stored_.operand);
  }

  const std::byte* weights_at(int64_t strip, int64_t col) const {
    return static_cast<const std::byte*>(linear_.weight.data) + strip * layout_.strip_stride + col * col_bytes_;
  }

  void store_tile(int64_t tile) const {
    const int64_t cols = linear_.weight.cols;
    for (int64_t token = 0; token < tokens_in(tile); ++token) {
      const float* x = linear_.x + (first_token(tile) + token) * cols;
      const float scale = linear_.gain != nullptr ? primitives_.inverse_rms(x, cols, linear_.eps) : 1;
      stored_.store_operand(tile_at(tile, 0) + token * kLineBytes, tokens_in(tile), x, scale, linear_.gain, cols);
    }
  }

  // Two tiles take turns on short blocks, so that the second finds the weights in the L1 cache.
  void stream(Range strips, ThreadScratch& scratch) const {
    const int64_t block_cols = tiles_ == 1 ? layout_.padded_cols : kBlockOperandBytes / size_of(stored_.operand);
    const bool outruns_memory =
        linear_.tokens * size_of(stored_.operand) <= kLightOperandBytes * size_of(linear_.weight.dtype);
    const int64_t lead = outruns_memory ? kNearPrefetchBytes : kFarPrefetchBytes;
    for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
      for (int64_t col = 0; col < layout_.padded_cols; col += block_cols)
        multiply(scratch.sums[0], {0, tiles_}, strip, {col, col + block_cols}, weights_at(strip, col) + lead, scratch);
      store_outputs(scratch.sums[0], {0, tiles_}, strip);
    }
  }

  void multiply_in_blocks(Range strips, Range tiles, ThreadScratch& scratch) const {
    const int64_t block_cols = kBlockOperandBytes / size_of(stored_.operand);
    for (int64_t first = strips.begin; first < strips.end; first += kGroupStrips) {
      const int64_t end = std::min(first + kGroupStrips, strips.end);
      for (int64_t col = 0; col < layout_.padded_cols; col += block_cols) {
        const std::byte* next_cols =
            col + block_cols < layout_.padded_cols ? weights_at(first, col + block_cols) : weights_at(end, 0);
        for (int64_t strip = first; strip < end; ++strip)
          multiply(scratch.sums[strip - first], tiles, strip, {col, col + block_cols},
                   strip + 1 < end ? weights_at(strip + 1, col) : next_cols, scratch);
      }
      for (int64_t strip = first; strip < end; ++strip) store_outputs(scratch.sums[strip - first], tiles, strip);
    }
  }

  // Adds one block of weights to the sums of `tiles`, which between them prefetch as many bytes from `next`.
  void multiply(float* sums, Range tiles, int64_t strip, Range cols, const std::byte* next,
                ThreadScratch& scratch) const {
    const int64_t col = cols.begin;
    const std::byte* block = weights_at(strip, col);
    const int64_t tile_count = tiles.end - tiles.begin;
    const TypePrimitives* type = &stored_;
    TileProduct product{.sums = sums,
                        .accumulate = col > 0,
                        .x = nullptr,
                        .strip = block,
                        .panel_stride = layout_.panel_stride,
                        .cols = std::min(cols.end, layout_.padded_cols) - col,
                        .ahead = next,
                        .ahead_stride = layout_.panel_stride,
                        .ahead_step = ceil_div(2 * col_bytes_, tile_count)};
    if (linear_.tokens >= kManyTokens && stored_.operand != linear_.weight.dtype) {
      for (int panel = 0; panel < kStripPanels; ++panel)
        stored_.decode_panel(scratch.decoded[panel], block + panel * layout_.panel_stride, product.cols);
      type = &of_type(primitives_, DType::kFloat32);
      product.strip = reinterpret_cast<const std::byte*>(scratch.decoded);
      product.panel_stride = sizeof scratch.decoded[0];
    }
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      product.x = tile_at(tile, col);
      type->multiply[tokens_in(tile) - 1](product);
      product.sums += int64_t{tokens_in(tile)} * kStripRows;
      product.ahead += product.cols / 2 * product.ahead_step;
    }
  }

  void store_outputs(const float* sums, Range tiles, int64_t strip) const {
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile)
      primitives_.store_output(tile_output(linear_, layout_, strip, Range{0, tokens_in(tile)} + first_token(tile),
                                           sums + first_token(tile - tiles.begin) * kStripRows));
  }

  const Linear& linear_;
  MatrixLayout layout_;
  const Primitives& primitives_;
  const TypePrimitives& stored_;
  Scratch scratch_;
  int64_t tiles_;
  Range own_;          // strips
  int64_t col_bytes_;  // of a panel
};

}  // namespace

int64_t scratch_bytes(const Linear& linear, int threads) {
  return std::max(Scratch(linear, threads, ScratchCutter()).bytes, amx_scratch_bytes(linear, threads));
}

void run(const Runner& runner, const Linear& linear) {
  if (runner.isa == Isa::kAmx && suits_amx(linear)) return run_on_amx(runner, linear);
  if (linear.tokens > 0 && linear.weight.rows > 0) Product(runner, linear).run(runner.pool, runner.holds_x);
}

}  // namespace anywarp::cpu

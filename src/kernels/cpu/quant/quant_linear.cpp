// x is first rounded and cut into tiles. A few tokens then stream the packed strips, decoding them in registers. More
// take the strips in blocks, each decoded once into the L1 cache and multiplied by every tile.
#include <algorithm>

#include "kernels/cpu/gemm/amx_linear.h"
#include "kernels/cpu/gemm/strips.h"
#include "kernels/cpu/gemm/tile_output.h"
#include "kernels/cpu/primitives.h"
#include "kernels/cpu/quant/quant_primitives.h"
#include "kernels/cpu/quant/quantized.h"
#include "kernels/cpu/scratch.h"

namespace anywarp::cpu {
namespace {

// A task's sums and one block of its activations stay in the L2 cache, and a decoded block in the first.
constexpr int64_t kBlockTokens = 24 * kMaxTileTokens;  // whole tiles of every size
constexpr int64_t kGroupStrips = 4;                    // share each block of activations
constexpr int64_t kByteBlockChunks = kGroupedSpan / kQuantChunk;
constexpr int64_t kFloatBlockChunks = 4;

// The most tokens for which weights are decoded in registers. Each tile's sums use the scratch of one strip.
constexpr int64_t kStreamTokens = kGroupStrips * kPackedTileTokens;

constexpr int64_t kLeastTaskTokens = 48;  // decoding a block costs as much as multiplying a few tokens by it
constexpr int64_t kTasksPerThread = 4;
constexpr int64_t kStreamLeadBytes = 4096;

struct alignas(kLineBytes) ThreadScratch {
  float sums[kGroupStrips][kBlockTokens * kStripRows];
  DecodedChunk bytes[kByteBlockChunks];
  float floats[kFloatBlockChunks * kQuantChunk * kStripRows];
};

struct Scratch {
  Scratch(const QuantLinear& linear, int threads, ScratchCutter cutter)
      : of_thread(cutter.take<ThreadScratch>(threads)) {
    const int64_t values = linear.tokens * linear.weight.cols;
    if (linear.weight.type.levels == Levels::kFp8) {
      floats = cutter.take<float>(values);
    } else {
      rounded = cutter.take<RoundedChunk>(values / kQuantChunk);
    }
    bytes = cutter.used();
  }

  ThreadScratch* of_thread;
  float* floats = nullptr;
  RoundedChunk* rounded = nullptr;
  int64_t bytes;
};

// Tasks that start long, so that streams from memory are long, and end short, so that the threads finish together.
// Each round gives every thread a task, and takes half of the strips that are left.
class ShrinkingParts {
 public:
  ShrinkingParts(int64_t count, int64_t threads) : count_(count), threads_(threads) {
    for (int64_t left = count; left > 0; left -= threads * size_for(left)) parts_ += std::min(threads, left);
  }

  int64_t size() const { return parts_; }

  Range operator[](int64_t part) const {
    int64_t left = count_;
    for (; part >= threads_; part -= threads_) left -= threads_ * size_for(left);
    const int64_t begin = count_ - left + part * size_for(left);
    return {begin, begin + size_for(left)};
  }

 private:
  int64_t size_for(int64_t left) const { return ceil_div(left, 2 * threads_); }

  int64_t count_;
  int64_t threads_;
  int64_t parts_ = 0;
};

class QuantProduct {
 public:
  QuantProduct(const Runner& runner, const QuantLinear& linear)
      : linear_(linear),
        span_(span_layout(linear.weight.type)),
        layout_(linear.weight.rows, linear.weight.gated, panel_bytes(span_, linear.weight.cols)),
        primitives_(primitives_of(runner.isa)),
        quant_(quant_primitives_of(runner.isa)),
        codes_(span_.codes == Codes::kFp8 ? nullptr : &quant_.codes[static_cast<int>(span_.codes)]),
        scratch_(linear, runner.pool.size(), ScratchCutter(runner.scratch)),
        streams_(linear.tokens <= (codes_ != nullptr && linear.weight.type.codebook == nullptr ? kStreamTokens : 1)),
        tile_tokens_(codes_ == nullptr ? primitives_.tile_tokens
                     : streams_        ? kPackedTileTokens
                                       : quant_.tile_tokens),
        tiles_(ceil_div(linear.tokens, tile_tokens_)),
        chunks_(linear.weight.cols / kQuantChunk),
        block_chunks_(codes_ != nullptr ? kByteBlockChunks : kFloatBlockChunks),
        own_(part_of(layout_.strips, runner.parts, runner.part, runner.run)),
        lookahead_(linear.tokens == 1 ? runner.lookahead : nullptr) {}

  void run(ThreadPool& pool, bool holds_x) const {
    if (own_.size() == 0) return;
    if (!holds_x) pool.run(tiles_, [&](int64_t tile, int /*thread*/) { store_tile(tile); });
    if (streams_ && pool.size() == 1) return stream(own_, scratch_.of_thread[0]);

    // Tokens are cut finer than the cache needs only where there are too few strips to go round.
    const int64_t token_parts =
        std::max(ceil_div(linear_.tokens, kBlockTokens),
                 std::min(ceil_div(pool.size() * kTasksPerThread, own_.size()), linear_.tokens / kLeastTaskTokens));
    const ShrinkingParts row_parts(own_.size(), pool.size());
    pool.run(token_parts * row_parts.size(), [&](int64_t task, int thread) {
      const Range strips = row_parts[task / token_parts] + own_.begin;
      if (streams_) return stream(strips, scratch_.of_thread[thread]);
      multiply_in_blocks(strips, part_of(tiles_, token_parts, task % token_parts), scratch_.of_thread[thread]);
    });
  }

 private:
  int64_t first_token(int64_t tile) const { return tile * tile_tokens_; }
  int tokens_in(int64_t tile) const {
    return static_cast<int>(std::min(tile_tokens_, linear_.tokens - first_token(tile)));
  }
  int64_t block_size(int64_t chunk) const { return std::min(block_chunks_, chunks_ - chunk); }

  // Where a tile's part of the block from `chunk` on lies, in chunks. All tiles of a block read as one stream.
  int64_t tile_at(int64_t tile, int64_t chunk) const {
    return chunk * linear_.tokens + first_token(tile) * block_size(chunk);
  }

  PackedBlock block_of(int64_t strip, Range chunks, int64_t lead) const {
    return {.span = &span_,
            .strip = static_cast<const std::byte*>(linear_.weight.data) + strip * layout_.strip_stride,
            .panel_stride = layout_.panel_stride,
            .first_chunk = chunks.begin,
            .end_chunk = chunks.end,
            .lead = lead,
            .lookahead = lookahead_};
  }

  void store_tile(int64_t tile) const {
    const int64_t cols = linear_.weight.cols;
    const int tokens = tokens_in(tile);
    for (int64_t token = 0; token < tokens; ++token) {
      const float* row = linear_.x + (first_token(tile) + token) * cols;
      const float scale = linear_.gain != nullptr ? primitives_.inverse_rms(row, cols, linear_.eps) : 1;
      for (int64_t chunk = 0; chunk < chunks_; chunk += block_chunks_) {
        if (lookahead_ != nullptr) lookahead_->fetch_some();
        const float* x = row + chunk * kQuantChunk;
        const float* gain = linear_.gain != nullptr ? linear_.gain + chunk * kQuantChunk : nullptr;
        if (codes_ != nullptr) {
          codes_->round(scratch_.rounded + tile_at(tile, chunk) + token, tokens, x, scale, gain, block_size(chunk));
        } else {
          float* first_line = scratch_.floats + tile_at(tile, chunk) * kQuantChunk + token * kLineFloats;
          of_type(primitives_, DType::kFloat32)
              .store_operand(reinterpret_cast<std::byte*>(first_line), tokens, x, scale, gain,
                             block_size(chunk) * kQuantChunk);
        }
      }
    }
  }

  // Tiles take turns on short blocks, so that all but the first find the weights in the L1 cache.
  void stream(Range strips, ThreadScratch& scratch) const {
    const int64_t step = tiles_ == 1 ? chunks_ : block_chunks_;
    for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
      for (int64_t tile = 0; tile < tiles_; ++tile) std::fill_n(scratch.sums[tile], tokens_in(tile) * kStripRows, 0.0F);
      for (int64_t chunk = 0; chunk < chunks_; chunk += step) {
        const PackedBlock block = block_of(strip, {chunk, std::min(chunk + step, chunks_)}, kStreamLeadBytes);
        if (codes_ == nullptr) {
          quant_.multiply_fp8(scratch.sums[0], block, scratch_.floats);
        } else {
          for (int64_t tile = 0; tile < tiles_; ++tile)
            codes_->multiply_packed[tokens_in(tile) - 1](scratch.sums[tile], block,
                                                         scratch_.rounded + tile_at(tile, chunk));
        }
      }
      for (int64_t tile = 0; tile < tiles_; ++tile) store_output(scratch.sums[tile], tile, strip);
    }
  }

  void multiply_in_blocks(Range strips, Range tiles, ThreadScratch& scratch) const {
    const int64_t group = linear_.tokens <= kStreamTokens ? 1 : kGroupStrips;  // few read in the order of memory
    for (int64_t first = strips.begin; first < strips.end; first += group) {
      const int64_t count = std::min(group, strips.end - first);
      for (int64_t i = 0; i < count; ++i)
        std::fill_n(scratch.sums[i], first_token(tiles.end - tiles.begin) * kStripRows, 0.0F);
      for (int64_t chunk = 0; chunk < chunks_; chunk += block_chunks_) {
        for (int64_t i = 0; i < count; ++i) {
          const PackedBlock block = block_of(first + i, {chunk, chunk + block_size(chunk)}, kFarPrefetchBytes / 2);
          if (codes_ != nullptr) {
            multiply_bytes(scratch.sums[i], tiles, block, scratch.bytes);
          } else {
            multiply_floats(scratch.sums[i], tiles, block, scratch.floats);
          }
        }
      }
      for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
        for (int64_t i = 0; i < count; ++i)
          store_output(scratch.sums[i] + first_token(tile - tiles.begin) * kStripRows, tile, first + i);
      }
    }
  }

  void multiply_bytes(float* sums, Range tiles, const PackedBlock& block, DecodedChunk* decoded) const {
    codes_->decode(decoded, block);
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, sums += tile_tokens_ * kStripRows)
      codes_->multiply[tokens_in(tile) - 1](sums, decoded, scratch_.rounded + tile_at(tile, block.first_chunk),
                                            block_size(block.first_chunk));
  }

  void multiply_floats(float* sums, Range tiles, const PackedBlock& block, float* decoded) const {
    quant_.decode_fp8(decoded, block);
    const TypePrimitives& floats = of_type(primitives_, DType::kFloat32);
    const int64_t cols = block_size(block.first_chunk) * kQuantChunk;
    const auto* strip = reinterpret_cast<const std::byte*>(decoded);
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, sums += tile_tokens_ * kStripRows) {
      const float* x = scratch_.floats + tile_at(tile, block.first_chunk) * kQuantChunk;
      floats.multiply[tokens_in(tile) - 1]({.sums = sums,
                                            .accumulate = true,
                                            .x = reinterpret_cast<const std::byte*>(x),
                                            .strip = strip,
                                            .panel_stride = panel_bytes(DType::kFloat32, cols),
                                            .cols = cols,
                                            .ahead = strip,  // decoding has prefetched what comes next
                                            .ahead_stride = 0,
                                            .ahead_step = 0});
    }
  }

  void store_output(const float* sums, int64_t tile, int64_t strip) const {
    primitives_.store_output(tile_output(linear_, layout_, strip, Range{0, tokens_in(tile)} + first_token(tile), sums));
  }

  const QuantLinear& linear_;
  SpanLayout span_;
  StripLayout layout_;
  const Primitives& primitives_;
  const QuantPrimitives& quant_;
  const CodePrimitives* codes_;  // null for FP8
  Scratch scratch_;
  bool streams_;
  int64_t tile_tokens_;
  int64_t tiles_;
  int64_t chunks_;  // of a row
  int64_t block_chunks_;
  Range own_;  // strips
  Lookahead* lookahead_;
};

}  // namespace

int64_t scratch_bytes(const QuantLinear& linear, int threads) {
  return std::max(Scratch(linear, threads, ScratchCutter()).bytes, amx_scratch_bytes(linear, threads));
}

void run(const Runner& runner, const QuantLinear& linear) {
  if (runner.isa == Isa::kAmx && suits_amx(linear)) return run_on_amx(runner, linear);
  if (linear.tokens > 0 && linear.weight.rows > 0) QuantProduct(runner, linear).run(runner.pool, runner.holds_x);
}

}  // namespace anywarp::cpu

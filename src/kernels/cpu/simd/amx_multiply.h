// Products in tile registers. amx_primitives.h describes each.
#pragma once

#include "kernels/cpu/gemm/amx_primitives.h"
#include "kernels/cpu/simd/vector.h"

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

// The eight registers are two sets, each of activations and of sums for both panels, and the weights of both panels.
template <int kSet, int kPanel>
constexpr int kSumsTile = kSet* kStripPanels + kPanel;
template <int kSet>
constexpr int kXTile = 4 + kSet;
template <int kPanel>
constexpr int kWeightsTile = 6 + kPanel;

// What ldtilecfg reads.
struct alignas(kLineBytes) TileConfig {
  uint8_t palette;
  uint8_t start_row;
  uint8_t reserved[14];
  uint16_t row_bytes[16];
  uint8_t rows[16];
};
static_assert(sizeof(TileConfig) == 64);

// An instruction takes kWords 32-bit words of each token and of each row of weights.
template <int kTokens, int kWords>
void configure() {
  static constexpr TileConfig kConfig{
      .palette = 1,
      .row_bytes = {kLineBytes, kLineBytes, kLineBytes, kLineBytes, 4 * kWords, 4 * kWords, kLineBytes, kLineBytes},
      .rows = {kTokens, kTokens, kTokens, kTokens, kTokens, kTokens, kWords, kWords}};
  tile_configure(&kConfig);
}

inline void release() { tile_release(); }

// Prefetches a block's `ahead` in so many equal steps. A burst would stall the core until the memory had answered.
class Prefetcher {
 public:
  Prefetcher(const AmxBlock& block, int64_t steps)
      : next_(block.ahead), panel_stride_(block.panel_stride), step_bytes_((block.ahead_bytes + steps - 1) / steps) {}

  ANYWARP_INLINE void step() {
    for (int64_t offset = 0; offset < step_bytes_; offset += kLineBytes) {
      prefetch(next_ + offset);
      prefetch(next_ + offset + panel_stride_);
    }
    next_ += step_bytes_;
  }

 private:
  const std::byte* next_;
  int64_t panel_stride_;
  int64_t step_bytes_;
};

// ---- bfloat16: sums stay in tile registers through a block ----

constexpr int64_t kRegisterFloats = int64_t{kAmxBFloat16Tokens} * kPanelRows;
constexpr int64_t kRegisterBytes = kRegisterFloats * sizeof(float);

// `sums` is at the first of a pair of tiles.
template <int kSet>
ANYWARP_INLINE void start_sums(const float* sums, bool accumulate) {
  if (accumulate) {
    tile_stream<kSumsTile<kSet, 0>>(sums + kSumsTile<kSet, 0> * kRegisterFloats, kLineBytes);
    tile_stream<kSumsTile<kSet, 1>>(sums + kSumsTile<kSet, 1> * kRegisterFloats, kLineBytes);
  } else {
    tile_zero<kSumsTile<kSet, 0>>();
    tile_zero<kSumsTile<kSet, 1>>();
  }
}

template <int kSet>
ANYWARP_INLINE void store_sums(float* sums) {
  tile_store<kSumsTile<kSet, 0>>(sums + kSumsTile<kSet, 0> * kRegisterFloats, kLineBytes);
  tile_store<kSumsTile<kSet, 1>>(sums + kSumsTile<kSet, 1> * kRegisterFloats, kLineBytes);
}

// With two tiles, each load serves two products. It comes just before the first, so that the register has been free
// for as long as possible: tile registers are not renamed.
template <int kTiles>
ANYWARP_INLINE void multiply_tiles(const AmxBlock& block, float* sums, const std::byte* strip, const std::byte* x,
                                   int64_t tile_stride, int64_t steps, Prefetcher& prefetcher) {
  start_sums<0>(sums, block.accumulate);
  if constexpr (kTiles == 2) start_sums<1>(sums, block.accumulate);
  for (int64_t step = 0; step < steps; ++step, strip += kRegisterBytes, x += kRegisterBytes) {
    tile_stream<kXTile<0>>(x, kLineBytes);
    tile_load<kWeightsTile<0>>(strip, kLineBytes);
    tile_dot_bfloat16<kSumsTile<0, 0>, kXTile<0>, kWeightsTile<0>>();
    tile_load<kWeightsTile<1>>(strip + block.panel_stride, kLineBytes);
    tile_dot_bfloat16<kSumsTile<0, 1>, kXTile<0>, kWeightsTile<1>>();
    if constexpr (kTiles == 2) {
      tile_stream<kXTile<1>>(x + tile_stride, kLineBytes);
      tile_dot_bfloat16<kSumsTile<1, 0>, kXTile<1>, kWeightsTile<0>>();
      tile_dot_bfloat16<kSumsTile<1, 1>, kXTile<1>, kWeightsTile<1>>();
    }
    prefetcher.step();
  }
  store_sums<0>(sums);
  if constexpr (kTiles == 2) store_sums<1>(sums);
}

inline void multiply_bfloat16(const AmxBlock& given, const std::byte* strip, const std::byte* x, int64_t tile_stride,
                              int64_t cols) {
  const AmxBlock block = given;  // a copy stays in registers
  const int64_t steps = cols / kAmxStepCols;
  int64_t tiles = (block.tokens + kAmxBFloat16Tokens - 1) / kAmxBFloat16Tokens;
  Prefetcher prefetcher(block, (tiles + 1) / 2 * steps);
  float* sums = block.sums;
  for (; tiles >= 2; tiles -= 2, x += 2 * tile_stride, sums += 2 * kRegisterFloats * kStripPanels)
    multiply_tiles<2>(block, sums, strip, x, tile_stride, steps, prefetcher);
  if (tiles == 1) multiply_tiles<1>(block, sums, strip, x, tile_stride, steps, prefetcher);
}

// ---- int8: each run has its own scales, so its dot products go through memory to the vector units ----

struct alignas(kLineBytes) RunDots {
  int32_t of[kStripPanels][kAmxQuantTokens][kPanelRows];
};

// Makes the dot products of every run of every tile, in order and ahead of their use. In one step, run n + 3 is
// multiplied in one set of registers, run n + 2 is stored from the other, and the caller scales run n. So none of them
// waits for another, nor for a store that has not reached the cache.
template <int kRuns>
class DotPipeline {
 public:
  static constexpr int kDepth = 3;
  static constexpr int kSlots = 4;  // of the ring

  ANYWARP_INLINE DotPipeline(RunDots* ring, const DecodedChunk* weights, const AmxChunk* x, int64_t chunks,
                             int64_t tiles)
      : ring_(ring), first_(weights), end_(weights + chunks), weights_(weights), x_(x), runs_(tiles * chunks * kRuns) {
    multiply();
    for (int step = 1; step < kDepth; ++step) {
      advance();
      multiply();
      store<0>();
      store<1>();
    }
    advance();
  }

  // A step is these, in order, with the caller's work between them.
  ANYWARP_INLINE const RunDots& ready() const { return ring_[(run_ - kDepth) % kSlots]; }

  ANYWARP_INLINE void multiply() {
    if (run_ >= runs_) return;
    if (run_ % 2 == 0) {
      multiply_in<0>();
    } else {
      multiply_in<1>();
    }
    if (run_ % kRuns != kRuns - 1) return;
    // The tile load has fetched the codes. Their factors would otherwise miss the first cache when they are needed.
    __builtin_prefetch(x_->scales);
    __builtin_prefetch(&x_->sums[0][kAmxQuantTokens - 1]);
    if constexpr (kRuns == 2) __builtin_prefetch(&x_->sums[1][kAmxQuantTokens - 1]);
    ++x_;
    if (++weights_ == end_) weights_ = first_;
  }

  template <int kPanel>
  ANYWARP_INLINE void store() {
    if (run_ > runs_) return;
    void* to = ring_[(run_ - 1) % kSlots].of[kPanel];
    if (run_ % 2 == 0) {
      tile_store<kSumsTile<1, kPanel>>(to, kLineBytes);
    } else {
      tile_store<kSumsTile<0, kPanel>>(to, kLineBytes);
    }
  }

  ANYWARP_INLINE void advance() { ++run_; }

 private:
  template <int kSet>
  ANYWARP_INLINE void multiply_in() {
    constexpr int kRun = kSet % kRuns;  // within its chunk
    const uint32_t* codes = weights_->codes[kRun * kChunkSteps / kRuns];
    tile_load<kXTile<kSet>>(&x_->codes[0][kRun * kQuantChunk / kRuns], kQuantChunk);
    tile_load<kWeightsTile<0>>(codes, sizeof weights_->codes[0]);
    tile_zero<kSumsTile<kSet, 0>>();
    tile_dot_bytes<kSumsTile<kSet, 0>, kXTile<kSet>, kWeightsTile<0>>();
    tile_load<kWeightsTile<1>>(codes + kPanelRows, sizeof weights_->codes[0]);
    tile_zero<kSumsTile<kSet, 1>>();
    tile_dot_bytes<kSumsTile<kSet, 1>, kXTile<kSet>, kWeightsTile<1>>();
  }

  RunDots* ring_;
  const DecodedChunk* first_;
  const DecodedChunk* end_;
  const DecodedChunk* weights_;
  const AmxChunk* x_;
  uint64_t runs_;
  uint64_t run_ = 0;  // the one that this step multiplies
};

// Scales the runs of a tile's first kTokens. The operations and their order are those of multiply_chunk.
template <int kRuns, int kTokens>
ANYWARP_INLINE void scale_tile(float* stored, bool accumulate, DotPipeline<kRuns>& pipeline,
                               const DecodedChunk* weights, const AmxChunk* x, int64_t chunks, Prefetcher& prefetcher) {
  const auto stored_sum = [stored](int64_t token, int64_t panel) {
    return stored + (panel * kAmxQuantTokens + token) * kPanelRows;
  };
  Floats sums[kTokens][kStripPanels];
  ANYWARP_UNROLL
  for (int token = 0; token < kTokens; ++token) {
    ANYWARP_UNROLL
    for (int panel = 0; panel < kStripPanels; ++panel)
      sums[token][panel] = accumulate ? load(stored_sum(token, panel)) : Floats{};
  }

  for (uint64_t run = 0; run < static_cast<uint64_t>(chunks) * kRuns; ++run) {
    const RunFactors& factors = weights[run / kRuns].runs[run % kRuns];
    const AmxChunk& chunk = x[run / kRuns];
    const RunDots& dots = pipeline.ready();
    const Floats scales[kStripPanels] = {load(factors.scales), load(factors.scales + kPanelRows)};
    const Floats offsets[kStripPanels] = {load(factors.offsets), load(factors.offsets + kPanelRows)};
    pipeline.multiply();
    ANYWARP_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      if (token == kTokens / 3) pipeline.template store<0>();
      if (token == 2 * kTokens / 3) pipeline.template store<1>();
      const Floats x_sum = broadcast(chunk.sums[run % kRuns][token]);
      const Floats x_scale = broadcast(chunk.scales[token]);
      ANYWARP_UNROLL
      for (int panel = 0; panel < kStripPanels; ++panel) {
        const Floats offset = multiply_add(offsets[panel], x_sum, sums[token][panel]);
        const Floats dot = __builtin_convertvector(load<Ints>(dots.of[panel][token]), Floats) * scales[panel];
        sums[token][panel] = multiply_add(dot, x_scale, offset);
      }
    }
    pipeline.advance();
    prefetcher.step();
  }

  ANYWARP_UNROLL
  for (int token = 0; token < kTokens; ++token) {
    ANYWARP_UNROLL
    for (int panel = 0; panel < kStripPanels; ++panel) store(stored_sum(token, panel), sums[token][panel]);
  }
}

template <int kRuns>
ANYWARP_FLATTEN void multiply_bytes(const AmxBlock& given, const DecodedChunk* weights, const AmxChunk* x,
                                    int64_t chunks) {
  const AmxBlock block = given;  // a copy stays in registers
  const int64_t tiles = (block.tokens + kAmxQuantTokens - 1) / kAmxQuantTokens;
  RunDots ring[DotPipeline<kRuns>::kSlots];
  DotPipeline<kRuns> pipeline(ring, weights, x, chunks, tiles);
  Prefetcher prefetcher(block, tiles * chunks * kRuns);
  float* sums = block.sums;
  int64_t left = block.tokens;
  for (; left > 8; left -= kAmxQuantTokens, x += chunks, sums += int64_t{kAmxQuantTokens} * kStripRows)
    scale_tile<kRuns, kAmxQuantTokens>(sums, block.accumulate, pipeline, weights, x, chunks, prefetcher);
  if (left > 4) {
    scale_tile<kRuns, 8>(sums, block.accumulate, pipeline, weights, x, chunks, prefetcher);
  } else if (left > 0) {
    scale_tile<kRuns, 4>(sums, block.accumulate, pipeline, weights, x, chunks, prefetcher);
  }
}

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD

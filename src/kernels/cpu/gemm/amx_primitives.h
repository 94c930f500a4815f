// The inner loops that use AMX, from simd/amx_build.cpp. Everything else at that level is AVX-512.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/quant/quant_primitives.h"

namespace anywarp::cpu {

// Tiles of tokens always have their full size here, so that one configuration of the registers serves a whole task.
constexpr int kAmxBFloat16Tokens = 16;        // the rows of a tile register
constexpr int kAmxQuantTokens = 12;           // the most whose sums fit in vector registers, where they are scaled
constexpr int kAmxStepCols = kLineBytes / 2;  // of bfloat16, in one instruction

// The RoundedChunks of a tile, arranged so that no row of a tile register crosses a cache line.
struct alignas(kLineBytes) AmxChunk {
  int8_t codes[kAmxQuantTokens][kQuantChunk];
  float scales[kAmxQuantTokens];
  float sums[kMaxChunkRuns][kAmxQuantTokens];
};

// sums (+)= x block^T, for some columns of a strip and many tokens.
struct AmxBlock {
  float* sums;  // [tiles][kStripPanels][a tile's tokens][kPanelRows]; those past the last token receive anything
  bool accumulate;
  int64_t tokens;
  int64_t panel_stride;  // bytes between the panels of the packed strip
  // Weights that are needed later: so many bytes of each panel are prefetched, evenly over the matmul.
  const std::byte* ahead;
  int64_t ahead_bytes;
};

// A thread configures its registers for one kind of matmul, multiplies, and releases them.
struct AmxPrimitives {
  void (*configure_bfloat16)();
  // x: tiles as in panel.h, `tile_stride` bytes apart. `cols` is a multiple of kAmxStepCols.
  void (*multiply_bfloat16)(const AmxBlock& block, const std::byte* strip, const std::byte* x, int64_t tile_stride,
                            int64_t cols);
  // By the runs in a chunk - 1. x: [tiles][chunks]. The bits are those of CodePrimitives::multiply.
  void (*configure_bytes[kMaxChunkRuns])();
  void (*multiply_bytes[kMaxChunkRuns])(const AmxBlock& block, const DecodedChunk* weights, const AmxChunk* x,
                                        int64_t chunks);
  void (*release)();
};

const AmxPrimitives& amx_primitives();

// For tests, as replace_primitives.
const AmxPrimitives* replace_amx_primitives(const AmxPrimitives* primitives);

}  // namespace anywarp::cpu

// The inner loops of quantised matmuls, compiled once per instruction set from simd/quant_build.cpp.
//
// A run is the 16 or 32 columns of a row that share a scale and an offset. Its part of a matmul is
//   x.scale * scale * dot(codes, x.codes) + x.sum * offset
// The dot product is exact and the runs are added in order, so every path gives the same bits.
#pragma once

#include <cstddef>
#include <cstdint>

#include "device/cpu/isa.h"
#include "device/cpu/lookahead.h"
#include "kernels/cpu/quant/quant_layout.h"

namespace anywarp::cpu {

constexpr int kMaxChunkRuns = 2;
constexpr int kMaxQuantTileTokens = 8;
constexpr int kPackedTileTokens = 4;

// 32 activations of a token, rounded. A tile of them is [chunks][tokens].
struct RoundedChunk {
  int8_t codes[kQuantChunk];  // -127 to 127
  float scale;
  union {
    float sums[kMaxChunkRuns];  // of the rounded values, for each run; NaN if an activation was not finite
    // In their place for a CentredDot (simd/byte_dot.h), whose runs have no offset. The NaN is then in `scale`.
    int16_t corrections[kChunkSteps / 2][2];
  };
};

// Of one run, for each row of a strip.
struct alignas(kLineBytes) RunFactors {
  float scales[kStripRows];
  float offsets[kStripRows];
};

// A chunk of a strip with a byte for each code.
struct DecodedChunk {
  uint32_t codes[kChunkSteps][kStripRows];
  RunFactors runs[kMaxChunkRuns];
};

// Some columns of a packed strip. If the type has groups, they are whole spans, or end with the row.
struct PackedBlock {
  const SpanLayout* span;
  const std::byte* strip;  // at column 0
  int64_t panel_stride;    // bytes
  int64_t first_chunk;
  int64_t end_chunk;
  int64_t lead;                    // how many bytes ahead to prefetch
  Lookahead* lookahead = nullptr;  // if set, a lone token's matmul may prefetch by this instead
};

// What depends on the kind of code. Matmuls add to `sums`: [kStripPanels][tokens][kPanelRows].
struct CodePrimitives {
  // Writes one token of a tile: x * scale * gain (optional).
  void (*round)(RoundedChunk* first, int tokens, const float* x, float scale, const float* gain, int64_t chunks);
  // By tokens - 1. The first decodes in registers, which is faster unless many tiles share the weights. A codebook has
  // it only for one token.
  void (*multiply_packed[kPackedTileTokens])(float* sums, const PackedBlock& block, const RoundedChunk* x);
  void (*multiply[kMaxQuantTileTokens])(float* sums, const DecodedChunk* weights, const RoundedChunk* x,
                                        int64_t chunks);
  void (*decode)(DecodedChunk* out, const PackedBlock& block);
};

struct QuantPrimitives {
  int tile_tokens;
  CodePrimitives codes[static_cast<int>(Codes::kFp8)];  // by Codes
  // Writes a strip of float32 panels, each of the block's columns.
  void (*decode_fp8)(float* out, const PackedBlock& block);
  // For one token, whose `x` is a plain row.
  void (*multiply_fp8)(float* sums, const PackedBlock& block, const float* x);
};

// AVX-512 without VNNI takes those of AVX2.
const QuantPrimitives& quant_primitives_of(Isa isa);

// For tests, as replace_primitives.
const QuantPrimitives* replace_quant_primitives(Isa isa, const QuantPrimitives* primitives);

}  // namespace anywarp::cpu

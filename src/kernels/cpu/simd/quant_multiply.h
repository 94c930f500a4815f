// Rounds activations to int8, and multiplies them by codes. quant_primitives.h describes each.
#pragma once

#include "kernels/cpu/simd/quant_decode.h"

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

template <int kRuns>
void round(RoundedChunk* out, int tokens, const float* x, float scale, const float* gain, int64_t chunks) {
  constexpr int kVectors = kQuantChunk / kLanes;
  constexpr float kRounder = 0x1.8p23F;    // adding it leaves the nearest integer in the low bits
  constexpr float kLeastPeak = 0x1p-119F;  // 127 / peak stays finite
  for (int64_t col = 0; col < chunks * kQuantChunk; col += kQuantChunk, out += tokens) {
    Floats values[kVectors];
    Floats peaks = broadcast(kLeastPeak);
    ANYWARP_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) {
      values[v] = load(x + col + v * kLanes);
      if (gain != nullptr) values[v] = values[v] * scale * load(gain + col + v * kLanes);
      peaks = max(Floats(Words(values[v]) & 0x7fffffff), peaks);
    }
    const float peak = max_of(peaks);
    const Floats inverse = broadcast(127 / peak);
    const float unit = peak * (1.0F / 127);
    Floats sums[kRuns] = {};
    ANYWARP_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) {
      const Floats shifted = multiply_add(values[v], inverse, broadcast(kRounder));
      store(out->codes + v * kLanes, low_bytes(Words(shifted)));
      sums[v * kRuns / kVectors] += shifted - kRounder;
    }
    out->scale = unit;
    ANYWARP_UNROLL
    for (int run = 0; run < kRuns; ++run) out->sums[run] = sum_of(sums[run]) * unit;
  }
}

// The same for a CentredDot with that bias.
template <int kBias>
void round_centred(RoundedChunk* out, int tokens, const float* x, float scale, const float* gain, int64_t chunks) {
  round<1>(out, tokens, x, scale, gain, chunks);
  for (; chunks > 0; --chunks, out += tokens) {
    if (__builtin_isnan(out->sums[0])) out->scale = out->sums[0];
    ANYWARP_UNROLL
    for (int64_t i = 0; i < kChunkSteps; ++i) {
      const int8_t* const first = out->codes + i / 2 * 2 * kStepCols + i % 2 * 2;
      out->corrections[i / 2][i % 2] =
          static_cast<int16_t>(kBias * (first[0] + first[1] + first[kStepCols] + first[kStepCols + 1]));
    }
  }
}

// A pass takes two vectors of a strip's rows, which share each load of an activation.
constexpr int kPassVectors = 2;
constexpr int kPassRows = kPassVectors * kLanes;

ANYWARP_INLINE Words broadcast_word(const void* from) { return Words{} + *static_cast<const uint32_t*>(from); }

// Adds the steps from `first` on to the dot products of a pass.
template <int kSteps, class Dot, int kTokens, class CodesAt>
ANYWARP_INLINE void add_steps(Dot (&dots)[kTokens][kPassVectors], int64_t first, const CodesAt& codes_at,
                              const RoundedChunk* x) {
  constexpr int kAtOnce = kIsCentred<Dot> ? 2 : 1;
  ANYWARP_UNROLL
  for (int step = 0; step < kSteps; step += kAtOnce) {
    const int64_t at = first + step;
    Words codes[kPassVectors][kAtOnce];
    ANYWARP_UNROLL
    for (int i = 0; i < kPassVectors * kAtOnce; ++i)
      codes[i / kAtOnce][i % kAtOnce] = codes_at(at + i % kAtOnce, i / kAtOnce);
    ANYWARP_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      Words fours[kAtOnce];
      ANYWARP_UNROLL
      for (int i = 0; i < kAtOnce; ++i) fours[i] = broadcast_word(x[token].codes + (at + i) * kStepCols);
      ANYWARP_UNROLL
      for (int v = 0; v < kPassVectors; ++v) {
        if constexpr (kIsCentred<Dot>) {
          dots[token][v].add(step, codes[v], fours, broadcast_word(x[token].corrections[at / 2]));
        } else {
          dots[token][v].add(step, codes[v][0], fours[0]);
        }
      }
    }
  }
}

// Adds one chunk to the sums of the pass from `row` on. codes_at(step, v) gives the codes of the pass's vector v.
template <class Dot, int kRuns, int kTokens, class CodesAt>
ANYWARP_INLINE void multiply_chunk(float* strip_sums, uint64_t row, const CodesAt& codes_at, const RunFactors* factors,
                                   const RoundedChunk* x) {
  constexpr int kSteps = kChunkSteps / kRuns;
  constexpr int64_t kVectorStride = kLanes == kPanelRows ? kTokens * kPanelRows : kLanes;
  float* const sums = strip_sums + row / kPanelRows * kTokens * kPanelRows + row % kPanelRows;
  ANYWARP_UNROLL
  for (int run = 0; run < kRuns; ++run) {
    Dot dots[kTokens][kPassVectors] = {};
    add_steps<kSteps>(dots, int64_t{run} * kSteps, codes_at, x);
    ANYWARP_UNROLL
    for (int64_t token = 0; token < kTokens; ++token) {
      const Floats x_scale = broadcast(x[token].scale);
      ANYWARP_UNROLL
      for (int64_t v = 0; v < kPassVectors; ++v) {
        float* const sum = sums + token * kPanelRows + v * kVectorStride;
        const Floats offset = kIsCentred<Dot> ? load(sum)
                                              : multiply_add(load(factors[run].offsets + row + v * kLanes),
                                                             broadcast(x[token].sums[run]), load(sum));
        const Floats dot = to_floats(dots[token][v].sum) * load(factors[run].scales + row + v * kLanes);
        store(sum, multiply_add(dot, x_scale, offset));
      }
    }
  }
}

template <class Code, int kTokens>
ANYWARP_FLATTEN void multiply_packed(float* sums, const PackedBlock& block, const RoundedChunk* x) {
  const int64_t panel_stride = chunk_panel_stride<Code>(block);
  for_each_chunk<Code, kTokens == 1>(block, [&](const std::byte* chunk, const RunFactors* factors) {
    const auto pass = [&](int64_t row) {
      const std::byte* words = chunk + word_of(row, panel_stride);
      const auto codes_at = [&](int step, int64_t v) {
        return Code::decode(words + word_of(v * kLanes, panel_stride), step);
      };
      multiply_chunk<typename Code::Dot, Code::kRuns, kTokens>(sums, row, codes_at, factors, x);
    };
    // Only one token's passes are short enough to gain from unrolling.
    constexpr int kUnrolled = kTokens == 1 && kPassRows < kStripRows ? 2 : 1;
    for (int64_t row = 0; row < kStripRows; row += int64_t{kUnrolled} * kPassRows) {
      pass(row);
      if constexpr (kUnrolled == 2) pass(row + kPassRows);
    }
    x += kTokens;
  });
}

template <class Dot, int kRuns, int kTokens>
void multiply_decoded(float* sums, const DecodedChunk* weights, const RoundedChunk* x, int64_t chunks) {
  for (int64_t row = 0; row < kStripRows; row += kPassRows) {
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      const auto codes_at = [&](int step, int64_t v) {
        return load<Words>(weights[chunk].codes[step] + row + v * kLanes);
      };
      multiply_chunk<Dot, kRuns, kTokens>(sums, row, codes_at, weights[chunk].runs, x + chunk * kTokens);
    }
  }
}

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD

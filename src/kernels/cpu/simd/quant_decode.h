// Reads the layout of quant_layout.h: kLanes rows at a time, each in its own lane.
#pragma once

#include "kernels/cpu/quant/quant_primitives.h"
#include "kernels/cpu/simd/byte_dot.h"
#include "kernels/cpu/simd/types.h"

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

// Four consecutive fields of each row, a byte each. `first_line` is at the first row's word.
template <class Run>
ANYWARP_INLINE Words fields_of(const std::byte* first_line, int64_t step) {
  const int64_t low = step * Run::kLowBits;
  const Words fields = load<Words>(first_line + low / 8 * kLineBytes) >> low % 8 & Run::kLowMask;
  if constexpr (Run::kHighBits == 0) return fields;
  const int64_t high = step * Run::kHighBits;
  const auto line = load<Words>(first_line + Run::kHighOffset + high / 8 * kLineBytes);
  const int64_t up = Run::kLowBits - high % 8;
  return fields | ((up >= 0 ? line << up : line >> -up) & Run::kHighMask << Run::kLowBits);
}

// One struct for each kind of code. decode() gives level + kLevelBias + the type's zero, which is never negative.
template <int kBits, int kRunCols = kQuantChunk>
struct LinearCodes {
  using Run = Planes<kBits>;
  static constexpr int kRuns = kQuantChunk / kRunCols;  // in a chunk
  static constexpr int kLevelBias = 0;
  using Dot = ByteDot<(1 << kBits) - 1, kChunkSteps / kRuns>;

  static Words decode(const std::byte* chunk, int step) { return fields_of<Run>(chunk, step); }
};

struct LevelTable {
  uint8_t bytes[sizeof(Words)];  // the 16 entries, repeated
};

consteval LevelTable level_table(const std::array<int8_t, 16>& levels, int bias) {
  LevelTable table{};
  for (size_t i = 0; i < sizeof table; ++i) table.bytes[i] = static_cast<uint8_t>(levels[i % 16] + bias);
  return table;
}

template <const std::array<int8_t, 16>& kLevels, int kBias, int kLargestCode, int kRunCols = kQuantChunk>
struct TableCodes {
  using Run = Planes<4>;
  static constexpr int kRuns = kQuantChunk / kRunCols;
  static constexpr int kLevelBias = kBias;
  using Dot = ByteDot<kLargestCode, kChunkSteps / kRuns>;
  static constexpr LevelTable kTable = level_table(kLevels, kBias);

  static Words decode(const std::byte* chunk, int step) {
    return look_up(load<Words>(kTable.bytes), fields_of<Run>(chunk, step));
  }
};

using Iq4Codes = TableCodes<kIq4Levels, 128, 255>;
template <int kRunCols>
using Fp4Codes = TableCodes<kFp4Levels, 12, 24, kRunCols>;

// The codes of codebook_decode.h are decoded from an unpacked copy of each chunk.
template <class Code>
constexpr bool kIsUnpacked = requires {
  Code::kUnpackedPanelStride;
};

// The bytes between the panels of what for_each_chunk() gives.
template <class Code>
int64_t chunk_panel_stride(const PackedBlock& block) {
  if constexpr (kIsUnpacked<Code>) return Code::kUnpackedPanelStride;
  return block.panel_stride;
}

inline Floats scales_of(const SpanLayout& layout, const std::byte* span, int64_t row) {
  if (layout.scale_dtype == DType::kFloat32) return load(span + row * 4);
  const auto halves = load<Halves>(span + row * 2);
  return layout.scale_dtype == DType::kFloat16 ? Float16::widen(halves) : BFloat16::widen(halves);
}

inline Floats mins_of(const SpanLayout& layout, const std::byte* span, int64_t row) {
  return Float16::widen(load<Halves>(span + layout.mins_at + row * 2));
}

// Without a sign. A subnormal is first read as if it had a leading one. Twice that, less the least normal number, is
// its value, and for any other code is too much.
inline Floats from_e4m3(Words codes) {
  const auto normal = Floats((codes << 20) + ((127 - 7) << 23));
  return -max(-normal, multiply_add(normal, broadcast(-2), broadcast(0x1p-6F)));
}

// The factors of a span of a strip, such that a weight is scale * code + offset. `zero` is the code of level 0.
inline void decode_plain_factors(RunFactors* out, const PackedBlock& block, const std::byte* first_span, float zero) {
  const SpanLayout& layout = *block.span;
  ANYWARP_UNROLL
  for (int64_t row = 0; row < kStripRows; row += kLanes) {
    const std::byte* span = first_span + row / kPanelRows * block.panel_stride;
    const Floats scales = scales_of(layout, span, row % kPanelRows);
    Floats offsets = scales * -zero;
    if (layout.offset != Offset::kNone) {
      const Floats mins = mins_of(layout, span, row % kPanelRows);
      offsets -= layout.offset == Offset::kZeroPoint ? mins * scales : mins;
    }
    store(out->scales + row, scales);
    store(out->offsets + row, offsets);
  }
}

// The same for each of its groups. Types with sub-mins have no zero.
template <int kBits, int kGroups, bool kSubMins, bool kFp8 = false>
void decode_group_factors(RunFactors* out, const PackedBlock& block, const std::byte* first_span, float zero) {
  using Run = Planes<kBits, kSubMins ? 2 * kGroups : kGroups>;
  const auto byte_of = [](Words fields, int byte) {
    if constexpr (kFp8) return from_e4m3(fields >> 8 * byte & 0xff);
    return to_floats(kBits == 8 ? Ints(fields << (24 - 8 * byte)) >> 24 : Ints(fields >> 8 * byte & 0xff));
  };
  const SpanLayout& layout = *block.span;
  for (int64_t row = 0; row < kStripRows; row += kLanes) {
    const std::byte* span = first_span + row / kPanelRows * block.panel_stride;
    const std::byte* run = span + layout.sub_scales_at + row % kPanelRows * kStepCols;
    const Floats scales = scales_of(layout, span, row % kPanelRows);
    const Floats offsets = kSubMins ? -mins_of(layout, span, row % kPanelRows) : scales * -zero;
    ANYWARP_UNROLL
    for (int step = 0; step < kGroups / kStepCols; ++step) {
      const Words sub_scales = fields_of<Run>(run, step);
      const Words sub_offsets = kSubMins ? fields_of<Run>(run, kGroups / kStepCols + step) : sub_scales;
      ANYWARP_UNROLL
      for (int byte = 0; byte < kStepCols; ++byte) {
        RunFactors& group = out[step * kStepCols + byte];
        store(group.scales + row, scales * byte_of(sub_scales, byte));
        store(group.offsets + row, offsets * byte_of(sub_offsets, byte));
      }
    }
  }
}

[[gnu::noinline]] inline void decode_factors(RunFactors* out, const PackedBlock& block, const std::byte* span,
                                             float zero) {
  switch (block.span->sub_scales) {
    case SubScales::kNone: return decode_plain_factors(out, block, span, zero);
    case SubScales::kBytesOf16: return decode_group_factors<8, 16, false>(out, block, span, zero);
    case SubScales::kBytesOf32: return decode_group_factors<8, 8, false>(out, block, span, zero);
    case SubScales::kNibblesOf16: return decode_group_factors<4, 16, true>(out, block, span, zero);
    case SubScales::kSixBitsOf32: return decode_group_factors<6, 8, true>(out, block, span, zero);
    case SubScales::kFp8Of16: return decode_group_factors<8, 16, false, true>(out, block, span, zero);
    case SubScales::kOfCodebook: return;  // see codebook_decode.h
  }
}

ANYWARP_INLINE void prefetch_strip(const PackedBlock& block, const std::byte* first, int64_t bytes) {
  ANYWARP_UNROLL
  for (int64_t offset = 0; offset < bytes; offset += kLineBytes) {
    prefetch(first + block.lead + offset);
    prefetch(first + block.lead + block.panel_stride + offset);
  }
}

// Calls visit(chunk, factors) for each chunk of a block, with its codes in the first panel and its first run's factors.
template <int kChunkBytes, int kRuns, bool kLoneToken = false, class Visit>
ANYWARP_INLINE void for_each_chunk(const PackedBlock& given, int bias, const Visit& visit) {
  const PackedBlock block = given;  // a copy stays in registers
  const SpanLayout& layout = *block.span;
  const bool paced = kLoneToken && block.lookahead != nullptr;
  const int64_t factor_step = layout.sub_scales == SubScales::kNone ? 0 : kRuns;
  const auto zero = static_cast<float>(layout.zero + bias);
  const std::byte* span = block.strip + block.first_chunk / layout.chunks * layout.bytes;
  int64_t skipped = block.first_chunk % layout.chunks;
  for (int64_t left = block.end_chunk - block.first_chunk; left > 0; span += layout.bytes, skipped = 0) {
    RunFactors of_span[kGroupedSpan / kQuantChunk * kMaxChunkRuns];
    for (int64_t offset = 0; offset < layout.codes_at && !paced; offset += kLineBytes)
      prefetch_strip(block, span + offset, 1);
    if (paced) block.lookahead->keep_pace(layout.codes_at);
    decode_factors(of_span, given, span, zero);
    const int64_t count = least(left, layout.chunks - skipped);
    const std::byte* chunk = span + layout.codes_at + skipped * kChunkBytes;
    for (int64_t i = 0; i < count; ++i, chunk += kChunkBytes) {
      paced ? block.lookahead->keep_pace(kChunkBytes) : prefetch_strip(block, chunk, kChunkBytes);
      visit(chunk, of_span + i * factor_step);
    }
    left -= count;
  }
}

template <class Code, bool kLoneToken = false, class Visit>
ANYWARP_INLINE void for_each_chunk(const PackedBlock& block, const Visit& visit) {
  if constexpr (kIsUnpacked<Code>) {
    Code::for_each_unpacked(block, visit);
  } else {
    for_each_chunk<Code::Run::kBytes, Code::kRuns, kLoneToken>(block, Code::kLevelBias - Code::Dot::kBias, visit);
  }
}

// Where a strip's row lies in a line of codes.
inline int64_t word_of(int64_t row, int64_t panel_stride) {
  return row / kPanelRows * panel_stride + row % kPanelRows * kStepCols;
}

template <class Code>
ANYWARP_FLATTEN void decode(DecodedChunk* out, const PackedBlock& block) {
  const int64_t panel_stride = chunk_panel_stride<Code>(block);
  for_each_chunk<Code>(block, [&](const std::byte* chunk, const RunFactors* factors) {
    for (int64_t row = 0; row < kStripRows; row += kLanes) {
      const std::byte* words = chunk + word_of(row, panel_stride);
      Words codes[kChunkSteps];
      ANYWARP_UNROLL
      for (int step = 0; step < kChunkSteps; ++step) codes[step] = Code::decode(words, step);
      ANYWARP_UNROLL
      for (int step = 0; step < kChunkSteps; ++step) store(out->codes[step] + row, codes[step]);
      ANYWARP_UNROLL
      for (int run = 0; run < Code::kRuns; ++run) {
        store(out->runs[run].scales + row, load(factors[run].scales + row));
        if constexpr (!kIsCentred<typename Code::Dot>)
          store(out->runs[run].offsets + row, load(factors[run].offsets + row));
      }
    }
    ++out;
  });
}

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD

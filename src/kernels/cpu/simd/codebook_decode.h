// Reads the types that have a codebook (core/codebook.h).
//
// A span's short fields are first unpacked, in vectors, into whole indices and sign words in the L1 cache. Each lane
// then loads its entry. An entry with its signs is a line of 4-bit codes, and a table turns those into levels.
#pragma once

#include <utility>

#include "kernels/cpu/simd/quant_decode.h"

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

// For each lane, the entry of `table` whose Index starts that lane's word at `indices`. These are plain loads, because
// the gather instructions are slower on AMD's CPUs, and far slower on Intel's that have the microcode against Downfall.
template <class Index, size_t... kLane>
ANYWARP_INLINE Words gather(const uint32_t* table, const void* indices, std::index_sequence<kLane...> /*lanes*/) {
  return Words{table[static_cast<const Index*>(indices)[kLane * 4 / sizeof(Index)]]...};
}

template <class Index>
ANYWARP_INLINE Words gather(const uint32_t* table, const void* indices) {
  return gather<Index>(table, indices, std::make_index_sequence<kLanes>());
}

template <const Codebook& kCodebook>
class CodebookCodes {
  static constexpr int kIndexWords = kCodebook.index_words();
  static constexpr int kHighBits = kCodebook.high_bits();
  static constexpr int kIndexLines = kIndexWords * (kHighBits > 0 ? 2 : 1);
  static constexpr int kLevelBias = [] {
    int most = 0;
    for (const int8_t level : kCodebook.levels) most = level > most ? level : most;
    return most;
  }();
  static constexpr LevelTable kTable = level_table(kCodebook.levels, kLevelBias);

  // Lines as in a panel. An index of more than 8 bits takes 16: those of a word's even bytes are in one line, and those
  // of its odd bytes in the next.
  struct alignas(kLineBytes) UnpackedPanel {
    uint32_t indices[kIndexLines][kPanelRows];
    uint32_t signs[kPanelRows];
  };

 public:
  static constexpr int kRuns = kCodebook.groups;
  static constexpr int64_t kUnpackedPanelStride = sizeof(UnpackedPanel);
  using Dot = SymmetricDot<kLevelBias, kChunkSteps / kRuns>;

  // `chunk` is in an UnpackedPanel.
  static Words decode(const std::byte* chunk, int64_t step) {
    const int64_t index = step * kStepCols / kCodebook.width;
    const uint32_t* const entries = kCodebookEntries.words + kCodebook.first_entry;
    const Words digits =
        kHighBits == 0
            ? gather<uint8_t>(entries, chunk + index / 4 * kLineBytes + index % 4)
            : gather<uint16_t>(entries, chunk + (index / 4 * 2 + index % 2) * kLineBytes + index % 4 / 2 * 2);
    const Words signs = load<Words>(chunk + int64_t{kIndexLines} * kLineBytes) << (3 - step / 2);
    const int64_t nibble = step % 2 * 4;
    const Words codes = kCodebook.width == 8 ? (digits | (signs & 0x88888888)) >> nibble & 0x0f0f0f0f
                                             : digits | (signs >> nibble & 0x08080808);
    return look_up(load<Words>(kTable.bytes), codes);
  }

  // As for_each_chunk(), but a chunk's panels are UnpackedPanels.
  template <class Visit>
  ANYWARP_INLINE static void for_each_unpacked(const PackedBlock& given, const Visit& visit) {
    const PackedBlock block = given;  // a copy stays in registers
    const SpanLayout& layout = *block.span;
    const std::byte* span = block.strip + block.first_chunk / kSpanChunks * layout.bytes;
    for (int64_t first = block.first_chunk; first < block.end_chunk; first += kSpanChunks, span += layout.bytes) {
      UnpackedChunk chunks[kSpanChunks];
      for (int64_t offset = 0; offset < layout.codes_at; offset += kLineBytes) prefetch_strip(block, span + offset, 1);
      unpack_span(chunks, given, span);
      for (int64_t i = 0; i < kSpanChunks; ++i) {
        prefetch_strip(block, span + layout.codes_at + i * kChunkBytes, kChunkBytes);
        visit(reinterpret_cast<const std::byte*>(chunks[i].panels), chunks[i].runs);
      }
    }
  }

 private:
  static constexpr int64_t kSpanChunks = kGroupedSpan / kQuantChunk;
  static constexpr int64_t kChunkBytes = int64_t{kCodebook.words()} * kLineBytes;
  static constexpr int kExtraBytes = kCodebook.extra_bytes();
  static constexpr int kSignsAt = kCodebook.signs_at();
  static constexpr int kSubScalesAt = kCodebook.sub_scales_at();

  struct UnpackedChunk {
    UnpackedPanel panels[kStripPanels];
    RunFactors runs[kRuns];
  };

  // Returns the sign word. `fields` is a chunk's extra bytes, and becomes all its short fields.
  ANYWARP_INLINE static Words take_signs(const std::byte* words, Words& fields) {
    if constexpr (kCodebook.sign_bits == 1) return -(fields >> kSignsAt & 1);
    if constexpr (kCodebook.sign_bits == 4) return (fields >> kSignsAt & 15) * 0x11111111;
    const auto signs = load<Words>(words + int64_t{kIndexWords} * kLineBytes);
    if constexpr (kCodebook.sign_bits == kEverySign) return signs;
    Words folded = signs ^ signs >> 16;
    folded ^= folded >> 8;
    folded = (folded ^ folded >> 4) & 15;
    fields = fields << 4 | folded;
    return signs ^ folded;
  }

  ANYWARP_INLINE static void unpack_indices(UnpackedPanel& out, int64_t row, const std::byte* words, Words fields) {
    constexpr uint32_t kHighMask = ((1U << kHighBits) - 1) * 0x01000100U;
    const Words high = (fields & 0xffff) | fields >> 2 * kHighBits << 16;  // of an index, and of the next but one
    ANYWARP_UNROLL
    for (int64_t line = 0; line < kIndexLines; ++line) {
      auto indices = load<Words>(words + line * kIndexWords / kIndexLines * kLineBytes);
      if constexpr (kHighBits > 0)
        indices =
            (indices >> line % 2 * 8 & 0x00ff00ff) | (high << (8 - (line / 2 * 4 + line % 2) * kHighBits) & kHighMask);
      store(out.indices[line] + row, indices);
    }
  }

  [[gnu::noinline]] static void unpack_span(UnpackedChunk* out, const PackedBlock& block, const std::byte* first_span) {
    const SpanLayout& layout = *block.span;
    for (int64_t row = 0; row < kStripRows; row += kLanes) {
      const int64_t lane = row % kPanelRows;
      const std::byte* span = first_span + row / kPanelRows * block.panel_stride;
      const std::byte* extras = span + layout.sub_scales_at + lane * kStepCols;
      const std::byte* words = span + layout.codes_at + lane * kStepCols;
      const Floats units = Float16::widen(load<Halves>(span + lane * 2)) * kCodebook.unit;
      const Floats steps = units + units;
      ANYWARP_UNROLL
      for (int64_t chunk = 0; chunk < kSpanChunks; ++chunk, words += kChunkBytes) {
        Words fields = {};
        ANYWARP_UNROLL
        for (int64_t byte = 0; byte < kExtraBytes; ++byte)
          fields |= (load<Words>(extras + (2 * byte + chunk / 4) * kLineBytes) >> chunk % 4 * 8 & 0xff) << 8 * byte;
        UnpackedPanel& panel = out[chunk].panels[row / kPanelRows];
        store(panel.signs + lane, take_signs(words, fields));
        unpack_indices(panel, lane, words, fields);
        ANYWARP_UNROLL
        for (int run = 0; run < kRuns; ++run) {
          const Words sub_scales =
              fields >> (kSubScalesAt + run * kCodebook.sub_scale_bits) & ((1U << kCodebook.sub_scale_bits) - 1);
          const Floats scales = multiply_add(to_floats(Ints(sub_scales)), steps, units);
          store(out[chunk].runs[run].scales + row, scales);
          if constexpr (!kIsCentred<Dot>)
            store(out[chunk].runs[run].offsets + row, scales * static_cast<float>(-kLevelBias));
        }
      }
    }
  }
};

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD

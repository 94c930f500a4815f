// Moves rows between the plain form of core/quant.h and the layout of quant_layout.h.
#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "kernels/cpu/gemm/strips.h"
#include "kernels/cpu/quant/quant_layout.h"
#include "kernels/cpu/quant/quantized.h"

namespace anywarp::cpu {
namespace {

// Each direction moves one row's part of a panel. `packed` is the row's place in the first line.
struct Packing {
  using Rows = const QuantRows;

  template <int kBits, int kShift, int kSteps>
  static void plane(std::byte* packed, const uint8_t* fields) {
    constexpr uint32_t kMask = 0x01010101U * ((1U << kBits) - 1);
#pragma GCC unroll 8
    for (int line = 0; line < kSteps * kBits / 8; ++line, packed += kLineBytes) {
      uint32_t word = 0;
#pragma GCC unroll 8
      for (int bit = 0; bit < 8; bit += kBits, fields += kStepCols) {
        uint32_t step = 0;
        std::memcpy(&step, fields, sizeof step);
        word |= (step >> kShift & kMask) << bit;
      }
      std::memcpy(packed, &word, sizeof word);
    }
  }

  template <class Run>
  static void fields(std::byte* packed, const uint8_t* values) {
    plane<Run::kLowBits, 0, Run::kSteps>(packed, values);
    if constexpr (Run::kHighBits > 0)
      plane<Run::kHighBits, Run::kLowBits, Run::kSteps>(packed + Run::kHighOffset, values);
  }

  template <class Run>
  static void two_halves(std::byte* packed, const int8_t* first, const uint8_t* second) {
    uint8_t values[Run::kSteps * kStepCols];
    std::memcpy(values, first, sizeof values / 2);
    std::memcpy(values + sizeof values / 2, second, sizeof values / 2);
    fields<Run>(packed, values);
  }

  template <class Run>
  static void signed_fields(std::byte* packed, const int8_t* values) {
    fields<Run>(packed, reinterpret_cast<const uint8_t*>(values));
  }

  static void byte(std::byte* packed, uint8_t value) { *packed = std::byte{value}; }
  static void bytes(std::byte* packed, const void* values, size_t count) { std::memcpy(packed, values, count); }
  static void number(std::byte* array, DType dtype, int row, float value) { store_float(array, dtype, row, value); }
};

struct Unpacking {
  using Rows = QuantRows;

  template <class Run>
  static void fields(const std::byte* packed, uint8_t* values) {
    const auto part = [](const std::byte* plane, int64_t bit, uint32_t mask) {
      uint32_t word = 0;
      std::memcpy(&word, plane + bit / 8 * kLineBytes, sizeof word);
      return word >> bit % 8 & mask;
    };
    for (int64_t step = 0; step < Run::kSteps; ++step) {
      uint32_t word = part(packed, step * Run::kLowBits, Run::kLowMask);
      if constexpr (Run::kHighBits > 0)
        word |= part(packed + Run::kHighOffset, step * Run::kHighBits, Run::kHighMask) << Run::kLowBits;
      std::memcpy(values + step * kStepCols, &word, sizeof word);
    }
  }

  template <class Run>
  static void two_halves(const std::byte* packed, int8_t* first, uint8_t* second) {
    uint8_t values[Run::kSteps * kStepCols];
    fields<Run>(packed, values);
    std::memcpy(first, values, sizeof values / 2);
    std::memcpy(second, values + sizeof values / 2, sizeof values / 2);
  }

  template <class Run>
  static void signed_fields(const std::byte* packed, int8_t* values) {
    fields<Run>(packed, reinterpret_cast<uint8_t*>(values));
  }

  static void byte(const std::byte* packed, uint8_t& value) { value = static_cast<uint8_t>(*packed); }
  static void bytes(const std::byte* packed, void* values, size_t count) { std::memcpy(values, packed, count); }
  static void number(const std::byte* array, DType dtype, int row, float& value) {
    value = load_float(array, dtype, row);
  }
};

template <class Move>
void move_sub_scales(SubScales kind, std::byte* packed, typename Move::Rows& rows, int64_t span) {
  switch (kind) {
    case SubScales::kNone:
    case SubScales::kFp8Of16:
    case SubScales::kOfCodebook: return;
    case SubScales::kBytesOf16: return Move::template signed_fields<Planes<8, 16>>(packed, &rows.sub_scales[span * 16]);
    case SubScales::kBytesOf32: return Move::template signed_fields<Planes<8, 8>>(packed, &rows.sub_scales[span * 8]);
    case SubScales::kNibblesOf16:
      return Move::template two_halves<Planes<4, 32>>(packed, &rows.sub_scales[span * 16], &rows.sub_mins[span * 16]);
    case SubScales::kSixBitsOf32:
      return Move::template two_halves<Planes<6, 16>>(packed, &rows.sub_scales[span * 8], &rows.sub_mins[span * 8]);
  }
}

// A span's sub-scales, where it may be short.
template <class Move, class Byte>
void move_fp8_sub_scales(std::byte* packed, Byte* sub_scales, int64_t chunks) {
  for (int64_t i = 0; i < chunks; ++i) Move::bytes(packed + i / 2 * kLineBytes + i % 2 * 2, sub_scales + 2 * i, 2);
}

// `span` is at the row's word.
template <class Move, int kWords, class Chunk>
void move_codebook_span(const SpanLayout& layout, int extra_bytes, std::byte* span, Chunk* chunks) {
  using Byte = std::conditional_t<std::is_const_v<Chunk>, const uint8_t, uint8_t>;
  for (int64_t i = 0; i < layout.chunks; ++i) {
    for (int word = 0; word < kWords; ++word)
      Move::bytes(span + layout.codes_at + (i * kWords + word) * kLineBytes, &chunks[i].words[word], sizeof(uint32_t));
    for (int64_t byte = 0; byte < extra_bytes; ++byte)
      Move::byte(span + layout.sub_scales_at + (2 * byte + i / 4) * kLineBytes + i % 4,
                 reinterpret_cast<Byte*>(&chunks[i].extra)[byte]);
  }
}

template <class Move, int kWords>
void move_codebook_rows(const SpanLayout& layout, std::byte* panel, int first, typename Move::Rows& rows, Range plain) {
  const int64_t spans = rows.spans();
  for (int64_t span = 0; span < spans; ++span, panel += layout.bytes) {
    for (int64_t row = plain.begin; row < plain.end; ++row) {
      const auto lane = static_cast<int>(first + row - plain.begin);
      const int64_t index = row * spans + span;
      Move::number(panel, layout.scale_dtype, lane, rows.scales[index]);
      move_codebook_span<Move, kWords>(layout, rows.type.codebook->extra_bytes(), panel + int64_t{lane} * kStepCols,
                                       &rows.chunks[index * layout.chunks]);
    }
  }
}

// Moves `plain` of `rows` to or from a panel, where they start at `first`. Span by span, so that the lines being filled
// stay in the L1 cache.
template <class Move, int kBits>
void move_panel_rows(const SpanLayout& layout, std::byte* panel, int first, typename Move::Rows& rows, Range plain) {
  const int64_t spans = rows.spans();
  for (int64_t first_col = 0; first_col < rows.cols; first_col += layout.chunks * kQuantChunk, panel += layout.bytes) {
    const int64_t span = first_col / rows.type.span;
    const int64_t chunks = std::min(layout.chunks, (rows.cols - first_col) / kQuantChunk);
    for (int64_t row = plain.begin; row < plain.end; ++row) {
      const auto lane = static_cast<int>(first + row - plain.begin);
      const int64_t word = int64_t{lane} * kStepCols;
      const int64_t index = row * spans + span;
      Move::number(panel, layout.scale_dtype, lane, rows.scales[index]);
      if (layout.offset != Offset::kNone) Move::number(panel + layout.mins_at, DType::kFloat16, lane, rows.mins[index]);
      move_sub_scales<Move>(layout.sub_scales, panel + layout.sub_scales_at + word, rows, index);
      if (layout.sub_scales == SubScales::kFp8Of16)
        move_fp8_sub_scales<Move>(panel + layout.sub_scales_at + word,
                                  &rows.sub_scales[(row * rows.cols + first_col) / 16], chunks);

      std::byte* const packed = panel + layout.codes_at;
      auto* const codes = &rows.codes[row * rows.cols + first_col];
      if (layout.codes == Codes::kFp8) {
        for (int64_t col = 0; col < chunks * kQuantChunk; ++col)
          Move::byte(packed + col * kPanelRows + lane, codes[col]);
      } else {
        for (int64_t chunk = 0; chunk < chunks; ++chunk)
          Move::template fields<Planes<kBits>>(packed + chunk * Planes<kBits>::kBytes + word,
                                               codes + chunk * kQuantChunk);
      }
    }
  }
}

template <class Move>
void move_rows(const QuantMatrix& matrix, int64_t first_row, typename Move::Rows& rows) {
  constexpr std::array kByBits = {move_panel_rows<Move, 2>, move_panel_rows<Move, 3>, move_panel_rows<Move, 4>,
                                  move_panel_rows<Move, 5>, move_panel_rows<Move, 6>, move_panel_rows<Move, 8>};
  constexpr std::array kByWords = {move_codebook_rows<Move, 1>, move_codebook_rows<Move, 2>,
                                   move_codebook_rows<Move, 3>};
  const SpanLayout span = span_layout(matrix.type);
  const StripLayout layout(matrix.rows, matrix.gated, panel_bytes(span, matrix.cols));
  const auto move = matrix.type.codebook != nullptr ? kByWords.at(matrix.type.bits - 1)
                                                    : kByBits.at(std::min(matrix.type.bits, 7) - 2);
  for (int64_t done = 0; done < rows.rows;) {
    const StripLayout::RowPlace place = layout.locate(first_row + done);
    const int64_t end = std::min(done + place.room, rows.rows);
    move(span, static_cast<std::byte*>(matrix.data) + place.panel, place.row, rows, {done, end});
    done = end;
  }
}

}  // namespace

int64_t packed_bytes(const QuantMatrix& matrix) {
  const int64_t multiple = matrix.type.column_unit();
  require(matrix.cols > 0 && matrix.cols % multiple == 0, "A {} matrix needs a multiple of {} columns, not {}.",
          matrix.type.name, multiple, matrix.cols);
  require(!matrix.type.fp8_sub_scales || matrix.type.span >= matrix.cols, "A {} matrix has one scale for each row.",
          matrix.type.name);
  return StripLayout(matrix.rows, matrix.gated, panel_bytes(span_layout(matrix.type), matrix.cols)).bytes();
}

void pack_rows(const QuantMatrix& matrix, int64_t first_row, const QuantRows& rows) {
  require(
      rows.type == matrix.type && rows.cols == matrix.cols && first_row >= 0 && first_row + rows.rows <= matrix.rows,
      "{} rows of {} {} weights, from row {} on, do not fit a {} matrix of {} by {}.", rows.rows, rows.cols,
      rows.type.name, first_row, matrix.type.name, matrix.rows, matrix.cols);
  move_rows<Packing>(matrix, first_row, rows);
}

void unpack_row(const QuantMatrix& matrix, int64_t row, float* out) {
  thread_local QuantRows plain;  // keeps its memory, since embeddings are looked up inside a step
  plain.reshape(matrix.type, 1, matrix.cols);
  std::ranges::fill(plain.chunks, CodebookChunk{});  // a type need not store all of one
  move_rows<Unpacking>(matrix, row, plain);
  dequantize(plain, out);
}

}  // namespace anywarp::cpu

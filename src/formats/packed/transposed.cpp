// GPTQ and AWQ, which store [cols, rows]. Codes fill an int32 from its lowest bits up.
//
//            qweight                  qzeros                     scales          g_idx
//   GPTQ     [cols / per_word, rows]  [groups, rows / per_word]  [groups, rows]  [cols], optional
//   AWQ      [cols, rows / 8]         [groups, rows / 8]         [groups, rows]
#include <algorithm>

#include "core/math.h"
#include "formats/elements.h"
#include "formats/packed/layouts.h"

namespace anywarp::packed {
namespace {

// Where each of eight rows lies in one of AWQ's words: the even rows come first.
constexpr std::array<int, 8> kAwqPlace = {0, 4, 1, 5, 2, 6, 3, 7};

// The words of each line that hold rows [first, first + count).
struct Words {
  Words(StripCache& strips, const IndexedTensor& tensor, int64_t per_word, int64_t first, int64_t count)
      : start(first / per_word),
        width(ceil_div(first + count, per_word) - start),
        bytes(strips.read(tensor, start * 4, width * 4)) {}

  uint32_t at(int64_t line, int64_t word) const { return word_at(bytes.data(), line * width + word - start); }

  int64_t start;
  int64_t width;
  std::vector<uint8_t> bytes;
};

// Nibble j of word i changes places with nibble i of word j.
void transpose_nibbles(std::array<uint32_t, 8>& words) {
  const auto swap_across = [&](int distance, uint32_t mask) {
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      if ((i & distance) != 0) continue;
      const uint32_t differing = (words[i] >> 4 * distance ^ words[i + distance]) & mask;
      words[i] ^= differing << 4 * distance;
      words[i + distance] ^= differing;
    }
  };
  swap_across(4, 0x0000ffff);
  swap_across(2, 0x00ff00ff);
  swap_across(1, 0x0f0f0f0f);
}

void unpack_awq(const Words& words, int64_t cols, int64_t first, int64_t count, uint8_t* out) {
  for (int64_t word = words.start; word < words.start + words.width; ++word) {
    const int64_t begin = std::max(word * 8, first);
    const int64_t end = std::min(word * 8 + 8, first + count);
    for (int64_t col = 0; col < cols; col += 8) {
      std::array<uint32_t, 8> tile{};
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) tile[i] = words.at(std::min(col + i, cols - 1), word);
      transpose_nibbles(tile);
      for (int64_t row = begin; row < end; ++row)
        spread_nibbles(tile[kAwqPlace[row & 7]], out + (row - first) * cols + col, cols - col);
    }
  }
}

// Everything but the codes.
Parts scales_and_zero_points(const Module& module, int bits) {
  const IndexedTensor& scales = module.take("scales");
  const IndexedTensor& zeros = module.take("qzeros");
  const DType dtype = scales.expect_floats();
  const int64_t groups = std::clamp<int64_t>(scales.shape.empty() ? 1 : scales.shape[0], 1, module.cols);
  const int64_t per_word = 32 / bits;
  scales.expect_shape({groups, module.rows});
  zeros.expect_type("I32");
  zeros.expect_shape({groups, ceil_div(module.rows, per_word)});

  Parts parts{.rows = module.rows, .cols = module.cols, .type = quant::integers(bits, 0, dtype), .groups = groups};
  if (module.has("g_idx") || (module.scheme.needs_g_idx && groups > 1))
    parts.group_of = read_group_of(module.take("g_idx"), module.cols, groups);
  if (parts.group_of.empty())
    parts.group_columns = columns_in_group(scales, module.cols, groups, module.scheme.group_columns);

  parts.scales = [&strips = module.strips, &scales, dtype, groups](int64_t first, int64_t count, float* out) {
    const std::vector<uint8_t> stored = strips.read(scales, first * size_of(dtype), count * size_of(dtype));
    for (int64_t row = 0; row < count; ++row)
      for (int64_t group = 0; group < groups; ++group)
        out[row * groups + group] = load_float(stored.data(), dtype, group * count + row);
    check_scales({out, out + count * groups}, scales.name, *scales.file);
  };
  // The sum wraps: a zero point is itself a code, so the largest stored value can only stand for 0.
  const uint32_t added = module.scheme.zero_points_less_one ? 1 : 0;
  const bool awq = module.scheme.method == Method::kAwq;
  parts.zero_points = [=, &strips = module.strips, &zeros](int64_t first, int64_t count, float* out) {
    const Words words(strips, zeros, per_word, first, count);
    for (int64_t row = first; row < first + count; ++row) {
      const int64_t word = row / per_word;
      const int64_t shift = bits * (awq ? kAwqPlace[row % 8] : row % per_word);
      for (int64_t group = 0; group < groups; ++group)
        *out++ = static_cast<float>(((words.at(group, word) >> shift) + added) & ((1U << bits) - 1));
    }
  };
  return parts;
}

}  // namespace

Parts gptq_parts(const Module& module) {
  const IndexedTensor& codes = module.take("qweight");
  const int bits = code_bits(codes, 0, module.cols);
  codes.expect_shape({codes.shape[0], module.rows});
  Parts parts = scales_and_zero_points(module, bits);
  parts.codes = [&strips = module.strips, &codes, bits, cols = module.cols](int64_t first, int64_t count,
                                                                            uint8_t* out) {
    // A cache line of each stored line at a time, so that the strided walk stays in the processor's cache.
    constexpr int64_t kRows = 16;
    for (int64_t done = 0; done < count; done += kRows) {
      const int64_t rows = std::min(kRows, count - done);
      const std::vector<uint8_t> words = strips.read(codes, (first + done) * 4, rows * 4);
      for (int64_t row = 0; row < rows; ++row)
        unpack_line(&words[row * 4], rows, bits, cols, out + (done + row) * cols);
    }
  };
  return parts;
}

Parts awq_parts(const Module& module) {
  const IndexedTensor& codes = module.take("qweight");
  codes.expect_type("I32");
  codes.expect_shape({module.cols, ceil_div(module.rows, 8)});
  Parts parts = scales_and_zero_points(module, 4);
  parts.codes = [&strips = module.strips, &codes, cols = module.cols](int64_t first, int64_t count, uint8_t* out) {
    unpack_awq(Words(strips, codes, 8, first, count), cols, first, count, out);
  };
  return parts;
}

}  // namespace anywarp::packed

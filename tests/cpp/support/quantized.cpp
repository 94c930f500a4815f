#include "support/quantized.h"

#include <algorithm>
#include <cmath>

#include "support/values.h"

namespace anywarp::test {
namespace {

template <class T>
void copy_rows(std::vector<T>& to, const std::vector<T>& from, int64_t first, int64_t rows_in_all) {
  std::copy_n(from.begin() + first * std::ssize(from) / rows_in_all, to.size(), to.begin());
}

}  // namespace

CodebookChunk random_chunk(const Codebook& codebook, std::mt19937& generator) {
  CodebookChunk chunk{.extra = static_cast<uint32_t>(generator() % (1U << 8 * codebook.extra_bytes()))};
  std::generate_n(chunk.words, codebook.words(), std::ref(generator));
  return chunk;
}

QuantRows random_rows(const QuantType& type, int64_t rows, int64_t cols) {
  QuantRows out(type, rows, cols);
  if (const Codebook* codebook = type.codebook) {
    std::mt19937 generator(random_int(0, 1 << 30));
    for (CodebookChunk& chunk : out.chunks) chunk = random_chunk(*codebook, generator);
    const float largest =
        codebook->unit * static_cast<float>(std::ranges::max(codebook->levels) * 2 << codebook->sub_scale_bits);
    const float size = 4 / std::sqrt(static_cast<float>(cols)) / largest;
    out.scales = random_floats(std::ssize(out.scales), type.scale_dtype, size / 4, size);
    return out;
  }
  const int codes = 1 << type.bits;
  for (uint8_t& code : out.codes) {
    code = random_int(0, codes - 1);
    if (type.levels == Levels::kFp8 && code % 128 == 127) --code;
  }
  const bool has_sub_mins = type.offset == Offset::kSubMin;
  const int most = type.bits == 2 ? 15 : type.bits == 6 || type.fp8_sub_scales ? 127 : has_sub_mins ? 63 : 31;
  const int least = has_sub_mins || type.fp8_sub_scales ? 0 : -most - 1;
  for (int8_t& scale : out.sub_scales) scale = static_cast<int8_t>(random_int(least, most));
  for (uint8_t& min : out.sub_mins) min = random_int(0, most);
  const float level = type.levels == Levels::kLinear ? static_cast<float>(codes) / 2
                      : type.levels == Levels::kFp4  ? 12
                                                     : 127;
  const float size = 2 / std::sqrt(static_cast<float>(cols)) / level / static_cast<float>(type.group > 0 ? most : 1);
  out.scales = random_floats(std::ssize(out.scales), type.scale_dtype, size / 4, size);
  out.mins = random_floats(std::ssize(out.mins), type.scale_dtype, size * level / 4, size * level);
  if (type.offset == Offset::kZeroPoint)
    std::ranges::generate(out.mins, [&] { return static_cast<float>(random_int(0, codes)); });
  return out;
}

void write_rows(const ops::Matrix& matrix, const QuantRows& stored) {
  ops::MatrixWriter writer(matrix.tensor().device(), [](int64_t) {});
  writer.write_quantized(matrix, 0, stored.rows, [&](int64_t first, int64_t count, QuantRows& out) {
    out.reshape(stored.type, count, stored.cols);
    copy_rows(out.codes, stored.codes, first, stored.rows);
    copy_rows(out.chunks, stored.chunks, first, stored.rows);
    copy_rows(out.scales, stored.scales, first, stored.rows);
    copy_rows(out.mins, stored.mins, first, stored.rows);
    copy_rows(out.sub_scales, stored.sub_scales, first, stored.rows);
    copy_rows(out.sub_mins, stored.sub_mins, first, stored.rows);
  });
}

}  // namespace anywarp::test

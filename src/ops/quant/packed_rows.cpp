#include "ops/quant/packed_rows.h"

#include <cmath>
#include <cstring>
#include <map>
#include <numeric>

#include "ops/dispatch.h"

namespace anywarp::ops {
namespace {

// Takes bits [shift, shift + kWidth) of each code.
template <int kWidth>
void pack_plane(const uint8_t* codes, int64_t cols, int shift, std::byte* out) {
  constexpr int kFields = 8 / kWidth;
  constexpr uint32_t kMask = ((1U << kWidth) - 1) * 0x01010101U;
  for (int64_t word = 0; word < cols / 4 / kFields; ++word) {
    std::array<uint32_t, kFields> quads{};
    std::memcpy(quads.data(), codes + word * sizeof quads, sizeof quads);
    uint32_t packed = 0;
#pragma GCC unroll 8
    for (int field = 0; field < kFields; ++field) packed |= (quads[field] >> shift & kMask) << field * kWidth;
    std::memcpy(out + word * sizeof packed, &packed, sizeof packed);
  }
}

void pack_bits(int width, const uint8_t* codes, int64_t cols, int shift, std::byte* out) {
  switch (width) {
    case 1: return pack_plane<1>(codes, cols, shift, out);
    case 2: return pack_plane<2>(codes, cols, shift, out);
    case 4: return pack_plane<4>(codes, cols, shift, out);
    case 8: return pack_plane<8>(codes, cols, shift, out);
    default: return;
  }
}

int sub_bytes(const QuantType& type) {
  if (type.codebook != nullptr) return type.codebook->extra_bytes();
  if (type.group == 0) return 0;
  return type.group < kQuantChunk || type.offset == Offset::kSubMin ? 2 : 1;
}

// The table of kernels/gpu/quant/codebook.h.
std::span<const uint32_t> table_of(const Codebook* codebook) {
  static const auto tables = [] {
    std::map<const Codebook*, std::vector<uint32_t>> all{{nullptr, {}}};
    for (const Codebook* each : codebooks::kAll) {
      std::vector<uint32_t>& words = all[each];
      words.resize(each->width / 4 << each->index_bits);
      for (int i = 0; i < 4 * std::ssize(words); ++i) {
        const uint32_t byte =
            level_in(*each, i / each->width, i % each->width, false) + (each->shares_signs() ? 128 : 0);
        words[i / 4] |= byte << i % 4 * 8;
      }
    }
    return all;
  }();
  return tables.at(codebook);
}

void describe_codebook(Kernel& kernel, const Codebook* codebook) {
  const Codebook none{.width = 0, .index_bits = 0, .sign_bits = kEverySign, .unit = 1};
  const Codebook& book = codebook != nullptr ? *codebook : none;
  kernel.constant("kEntryCols", book.width)
      .constant("kIndexBits", book.index_bits)
      .constant("kSignBits", book.sign_bits)
      .constant("kSignsAt", codebook != nullptr ? book.signs_at() : 0)
      .constant("kSubScalesAt", codebook != nullptr ? book.sub_scales_at() : 0)
      .constant("kSubScaleBits", book.sub_scale_bits)
      .constant("kUnitShift", -std::ilogb(book.unit))
      .table("kCodebook", table_of(codebook));
}

}  // namespace

PackedRows::PackedRows(const QuantType& type, int64_t cols)
    : type_(type),
      cols_(cols),
      low_bits_(static_cast<int>(std::bit_floor(static_cast<unsigned>(type.bits)))),
      groups_(type.group == 0 ? 0 : kQuantChunk / type.group),
      scale_count_(type.offset == Offset::kNone ? 1 : 2),
      high_at_(cols * low_bits_ / 8),
      subs_at_(cols * type.bits / 8),
      scales_at_(round_up(subs_at_ + cols / kQuantChunk * sub_bytes(type), 8)),
      row_bytes_(
          round_up(scales_at_ + ceil_div(cols, type.span) * scale_count_ * size_of(type.scale_dtype), kVectorBytes)) {}

int PackedRows::words_per_chunk() const {
  return type_.bits + (sub_bytes(type_) > 0 ? 1 : 0) +
         static_cast<int>(ceil_div(scale_count_ * size_of(type_.scale_dtype), 4));
}

int64_t PackedRows::codebook_bytes() const { return static_cast<int64_t>(table_of(type_.codebook).size_bytes()); }

std::array<int64_t, 3> PackedRows::side_bytes(int64_t cols) const {
  const auto covering = [](int64_t first, int64_t bytes) -> int64_t {
    const int64_t alignment = std::gcd(std::gcd(first, bytes), kVectorBytes);
    return bytes == 0 ? 0 : round_up(bytes + kVectorBytes - alignment, kVectorBytes);
  };
  return {covering(high_at_, cols * (type_.bits - low_bits_) / 8),
          covering(subs_at_, cols / kQuantChunk * sub_bytes(type_)),
          covering(scales_at_, ceil_div(cols, type_.span) * scale_count_ * size_of(type_.scale_dtype))};
}

void PackedRows::pack_chunks(const CodebookChunk* chunks, std::byte* out) const {
  const int extra_bytes = sub_bytes(type_);
  for (int64_t i = 0; i < cols_ / kQuantChunk; ++i) {
    for (int word = 0; word < type_.bits; ++word) {
      const int64_t at = word < low_bits_ ? 4 * (i * low_bits_ + word) : high_at_ + 4 * i;
      std::memcpy(out + at, &chunks[i].words[word], 4);
    }
    for (int byte = 0; byte < extra_bytes; ++byte)
      out[subs_at_ + i * extra_bytes + byte] = static_cast<std::byte>(chunks[i].extra >> 8 * byte);
  }
}

void PackedRows::pack_subs(const QuantRows& rows, int64_t row, uint8_t* out) const {
  for (int64_t i = row * rows.groups(); i < (row + 1) * rows.groups(); ++i) {
    const auto scale = static_cast<uint8_t>(rows.sub_scales[i]);
    if (type_.offset == Offset::kSubMin && groups_ == 2) {
      *out++ = scale | rows.sub_mins[i] << 4;
    } else {
      *out++ = scale;
      if (type_.offset == Offset::kSubMin) *out++ = rows.sub_mins[i];
    }
  }
}

void PackedRows::pack(const QuantRows& rows, std::byte* out) const {
  for (int64_t row = 0; row < rows.rows; ++row, out += row_bytes_) {
    std::memset(out + subs_at_, 0, row_bytes_ - subs_at_);
    if (type_.codebook != nullptr) {
      pack_chunks(&rows.chunks[row * cols_ / kQuantChunk], out);
    } else {
      const uint8_t* codes = &rows.codes[row * cols_];
      pack_bits(low_bits_, codes, cols_, 0, out);
      pack_bits(type_.bits - low_bits_, codes, cols_, low_bits_, out + high_at_);
      pack_subs(rows, row, reinterpret_cast<uint8_t*>(out + subs_at_));
    }
    for (int64_t span = 0; span < rows.spans(); ++span) {
      const int64_t at = row * rows.spans() + span;
      store_float(out + scales_at_, type_.scale_dtype, span * scale_count_, rows.scales[at]);
      if (scale_count_ == 2) store_float(out + scales_at_, type_.scale_dtype, span * 2 + 1, rows.mins[at]);
    }
  }
}

Kernel PackedRows::described(Kernel kernel) const {
  const bool table = type_.levels == Levels::kIq4 || type_.levels == Levels::kFp4;
  const auto words = std::bit_cast<std::array<int32_t, 4>>(type_.levels == Levels::kIq4 ? kIq4Levels : kFp4Levels);
  kernel.constant("kCols", cols_)
      .constant("kRowBytes", row_bytes_)
      .constant("kLowBits", low_bits_)
      .constant("kHighBits", type_.bits - low_bits_)
      .constant("kZero", type_.zero)
      .constant("kSpan", type_.span)
      .constant("kGroups", groups_)
      .constant("kSubBytes", sub_bytes(type_))
      .flag("kFp8Subs", type_.fp8_sub_scales)
      .type("Scale", type_.scale_dtype)
      .constant("kHighAt", high_at_)
      .constant("kSubsAt", subs_at_)
      .constant("kScalesAt", scales_at_)
      .flag("kFp8", type_.levels == Levels::kFp8)
      .flag("kMin", type_.offset == Offset::kMin)
      .flag("kSubMin", type_.offset == Offset::kSubMin)
      .flag("kZeroPoint", type_.offset == Offset::kZeroPoint)
      .flag("kTable", table);
  constexpr std::string_view kNames[] = {"kTable0", "kTable1", "kTable2", "kTable3"};
  for (size_t i = 0; i < words.size(); ++i) kernel.constant(kNames[i], table ? words[i] : 0);
  describe_codebook(kernel, type_.codebook);
  return kernel;
}

}  // namespace anywarp::ops

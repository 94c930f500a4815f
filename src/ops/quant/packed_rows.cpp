#include "ops/quant/packed_rows.h"

#include <cstring>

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
  if (type.group == 0) return 0;
  return type.group < kQuantChunk || type.offset == Offset::kSubMin ? 2 : 1;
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
  return type_.bits + (groups_ > 0 ? 1 : 0) + static_cast<int>(ceil_div(scale_count_ * size_of(type_.scale_dtype), 4));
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
    const uint8_t* codes = &rows.codes[row * cols_];
    pack_bits(low_bits_, codes, cols_, 0, out);
    pack_bits(type_.bits - low_bits_, codes, cols_, low_bits_, out + high_at_);
    std::memset(out + subs_at_, 0, row_bytes_ - subs_at_);
    pack_subs(rows, row, reinterpret_cast<uint8_t*>(out + subs_at_));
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
  return kernel;
}

}  // namespace anywarp::ops

#include "formats/quantize/encode.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"

namespace anywarp::gguf {
namespace {

// Writes the fields of one block after another.
class BlockWriter {
 public:
  BlockWriter(const QuantRows& rows, void* blocks) : rows_(rows), out_(static_cast<uint8_t*>(blocks)) {}

  template <void (BlockWriter::*kLayout)()>
  void write_all() {
    for (span_ = 0; span_ < std::ssize(rows_.scales); ++span_) {
      codes_ = &rows_.codes[span_ * rows_.type.span];
      (this->*kLayout)();
    }
  }

  void q8_0() {
    half(rows_.scales[span_]);
    bytes<32>([&](int i) { return codes_[i] - 128; });
  }

  void q4_0() {
    half(rows_.scales[span_]);
    nibbles<16>(0);
  }

  void q5_0() {
    half(rows_.scales[span_]);
    fifth_bits_in_order();
    nibbles<16>(0);
  }

  void q5_1() {
    half(rows_.scales[span_]);
    half(-rows_.mins[span_]);  // this type adds its min
    fifth_bits_in_order();
    nibbles<16>(0);
  }

  void q4_k() {
    six_bit_scales_and_mins();
    for (int first = 0; first < 256; first += 64) nibbles<32>(first);
  }

  void q5_k() {
    six_bit_scales_and_mins();
    bytes<32>([&](int i) { return gather<8, 1>(i, 32); });
    for (int first = 0; first < 256; first += 64) nibbles<32>(first);
  }

  void q6_k() {
    for (const int first : {0, 128}) nibbles<64>(first);
    for (const int first : {0, 128}) bytes<32>([&](int i) { return gather<4, 2>(first + i, 32); });
    bytes<16>([&](int i) { return rows_.sub_scales[span_ * 16 + i]; });
    half(rows_.scales[span_]);
  }

  // The scale is a power of two. Levels are twice their FP4 values, so the exponent's bias is 128.
  void mxfp4() {
    bytes<1>([&](int /*i*/) { return std::max(std::ilogb(rows_.scales[span_]), -128) + 128; });
    nibbles<16>(0);
  }

 private:
  // Through a local array, which the compiler knows to overlap nothing.
  template <int kCount, class Byte>
  void bytes(const Byte& byte) {
    uint8_t field[kCount];
    for (int i = 0; i < kCount; ++i) field[i] = static_cast<uint8_t>(byte(i));
    out_ = std::copy_n(field, kCount, out_);
  }

  void half(float value) {
    bytes<2>([bits = float_to_float16(value)](int i) { return bits >> 8 * i; });
  }

  // Byte i holds the low four bits of codes first + i and first + kCount + i.
  template <int kCount>
  void nibbles(int first) {
    bytes<kCount>([codes = codes_ + first](int i) { return (codes[i] & 15) | codes[kCount + i] << 4; });
  }

  // A byte of what lies above the low four bits, from kCount codes that are `stride` apart.
  template <int kCount, int kBits>
  int gather(int first, int stride) const {
    int byte = 0;
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) byte |= codes_[first + i * stride] >> 4 << i * kBits;
    return byte;
  }

  void fifth_bits_in_order() {
    bytes<4>([&](int i) { return gather<8, 1>(8 * i, 1); });
  }

  // Groups 0 to 3 have a byte for each, whose top two bits are those of the group four later.
  void six_bit_scales_and_mins() {
    half(rows_.scales[span_]);
    half(rows_.mins[span_]);
    const int8_t* const scales = &rows_.sub_scales[span_ * 8];
    const uint8_t* const mins = &rows_.sub_mins[span_ * 8];
    bytes<4>([&](int i) { return scales[i] | scales[4 + i] >> 4 << 6; });
    bytes<4>([&](int i) { return mins[i] | mins[4 + i] >> 4 << 6; });
    bytes<4>([&](int i) { return (scales[4 + i] & 15) | mins[4 + i] << 4; });
  }

  const QuantRows& rows_;
  uint8_t* out_;
  int64_t span_ = 0;
  const uint8_t* codes_ = nullptr;  // of that span
};

}  // namespace

void encode_rows(const QuantRows& rows, void* blocks) {
  BlockWriter writer(rows, blocks);
  if (rows.type == quant::kQ8_0) return writer.write_all<&BlockWriter::q8_0>();
  if (rows.type == quant::kQ4_0) return writer.write_all<&BlockWriter::q4_0>();
  if (rows.type == quant::kQ5_0) return writer.write_all<&BlockWriter::q5_0>();
  if (rows.type == quant::kQ5_1) return writer.write_all<&BlockWriter::q5_1>();
  if (rows.type == quant::kQ4_K) return writer.write_all<&BlockWriter::q4_k>();
  if (rows.type == quant::kQ5_K) return writer.write_all<&BlockWriter::q5_k>();
  if (rows.type == quant::kQ6_K) return writer.write_all<&BlockWriter::q6_k>();
  if (rows.type == quant::kMxfp4) return writer.write_all<&BlockWriter::mxfp4>();
  throw Error(Status::kInternal, "Weights of type {} cannot be written.", rows.type.name);
}

}  // namespace anywarp::gguf

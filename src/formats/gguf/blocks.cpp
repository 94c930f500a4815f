// Each decode_ function is headed by its block's fields, with their bytes. Scales and mins are float16 unless it says
// otherwise.
#include "formats/gguf/blocks.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "formats/gguf/codebook_blocks.h"

namespace anywarp::gguf {
namespace {

// Sixteen codes at once, in the compiler's portable vectors.
using Codes = uint8_t __attribute__((vector_size(16)));
using Halves = uint64_t __attribute__((vector_size(16)));

template <class T>
T load(const uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

float half(const uint8_t* at) { return float16_to_float(load<uint16_t>(at)); }

// Bits [shift, shift + bits) of 16 bytes.
Codes field(const uint8_t* at, int shift, int bits) {
  const auto mask = static_cast<uint8_t>((1 << bits) - 1);
  return load<Codes>(at) >> shift & mask;
}

// The 16 bits of two bytes, each as 0 or 1.
Codes spread_bits(const uint8_t* at) {
  constexpr uint64_t kEveryByte = 0x0101010101010101;
  constexpr Codes kBits = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  const Halves repeated = {at[0] * kEveryByte, at[1] * kEveryByte};
  return std::bit_cast<Codes>((std::bit_cast<Codes>(repeated) & kBits) != 0) & 1;
}

// One block's place in the rows. A block is one span, except in NVFP4.
struct Block {
  QuantRows& rows;
  int64_t index;

  float& scale() const { return rows.scales[index]; }
  float& min() const { return rows.mins[index]; }
  int8_t* sub_scales(int64_t groups) const { return &rows.sub_scales[index * groups]; }
  uint8_t* sub_mins(int64_t groups) const { return &rows.sub_mins[index * groups]; }

  // `codes_at(col)` gives the codes of the block's columns [col, col + 16).
  template <int kColumns, class CodesAt>
  void set_codes(const CodesAt& codes_at) const {
    uint8_t* const out = &rows.codes[index * kColumns];
#pragma GCC unroll 16
    for (int col = 0; col < kColumns; col += sizeof(Codes)) {
      const Codes codes = codes_at(col);
      std::memcpy(out + col, &codes, sizeof codes);
    }
  }
};

// Codes of `bits` bits lie in runs of `run` bytes: first the lowest bits of each byte of a run, then the next.
Codes packed(const uint8_t* at, int col, int bits, int run) {
  const int per_byte = 8 / bits;
  const int byte = col / (run * per_byte) * run + col % run;
  return field(at + byte, col / run % per_byte * bits, bits);
}

// scale 2, signed codes 32
void decode_q8_0(const uint8_t* in, Block out) {
  out.scale() = half(in);
  out.set_codes<32>([&](int col) { return load<Codes>(in + 2 + col) ^ 0x80; });
}

// scale 2, codes 16. IQ4_NL differs only in its levels.
void decode_q4_0(const uint8_t* in, Block out) {
  out.scale() = half(in);
  out.set_codes<32>([&](int col) { return packed(in + 2, col, 4, 16); });
}

// scale 2, the amount to add 2, codes 16
void decode_q4_1(const uint8_t* in, Block out) {
  out.scale() = half(in);
  out.min() = -half(in + 2);
  out.set_codes<32>([&](int col) { return packed(in + 4, col, 4, 16); });
}

// scale 2, fifth bits 4, low bits 16
void decode_q5_0(const uint8_t* in, Block out) {
  out.scale() = half(in);
  out.set_codes<32>([&](int col) { return packed(in + 6, col, 4, 16) | spread_bits(in + 2 + col / 8) << 4; });
}

// scale 2, the amount to add 2, fifth bits 4, low bits 16
void decode_q5_1(const uint8_t* in, Block out) {
  out.scale() = half(in);
  out.min() = -half(in + 2);
  out.set_codes<32>([&](int col) { return packed(in + 8, col, 4, 16) | spread_bits(in + 4 + col / 8) << 4; });
}

// sub-scales under sub-mins 16, codes 64, scale 2, min 2
void decode_q2_k(const uint8_t* in, Block out) {
  out.scale() = half(in + 80);
  out.min() = half(in + 82);
  const Codes sub_scales = field(in, 0, 4);
  const Codes sub_mins = field(in, 4, 4);
  std::memcpy(out.sub_scales(16), &sub_scales, sizeof sub_scales);
  std::memcpy(out.sub_mins(16), &sub_mins, sizeof sub_mins);
  out.set_codes<256>([&](int col) { return packed(in + 16, col, 2, 32); });
}

// third bits 32, low bits 64, low four bits of sub-scales 8, their high two bits 4, scale 2
void decode_q3_k(const uint8_t* in, Block out) {
  out.scale() = half(in + 108);
  int8_t* const sub_scales = out.sub_scales(16);
  for (int i = 0; i < 16; ++i) {
    const int low = in[96 + i % 8] >> (i / 8 * 4) & 15;
    const int high = in[104 + i % 4] >> (i / 4 * 2) & 3;
    sub_scales[i] = static_cast<int8_t>((low | high << 4) - 32);
  }
  out.set_codes<256>([&](int col) { return packed(in + 32, col, 2, 32) | packed(in, col, 1, 32) << 2; });
}

// The 16 bytes that Q4_K and Q5_K begin with: scale 2, min 2, the first four sub-scales 4, the first four sub-mins 4,
// and the low four bits of the last four of each 4. Their high two bits top the bytes of the first four.
void decode_six_bit_scales(const uint8_t* in, Block out) {
  out.scale() = half(in);
  out.min() = half(in + 2);
  const auto unpack = [&](void* to, uint32_t first_four, uint32_t low_bits) {
    const std::array<uint32_t, 2> values = {first_four & 0x3f3f3f3f,
                                            (low_bits & 0x0f0f0f0f) | (first_four >> 2 & 0x30303030)};
    std::memcpy(to, values.data(), sizeof values);
  };
  unpack(out.sub_scales(8), load<uint32_t>(in + 4), load<uint32_t>(in + 12));
  unpack(out.sub_mins(8), load<uint32_t>(in + 8), load<uint32_t>(in + 12) >> 4);
}

// scales 16, codes 128
void decode_q4_k(const uint8_t* in, Block out) {
  decode_six_bit_scales(in, out);
  out.set_codes<256>([&](int col) { return packed(in + 16, col, 4, 32); });
}

// scales 16, fifth bits 32, low bits 128
void decode_q5_k(const uint8_t* in, Block out) {
  decode_six_bit_scales(in, out);
  out.set_codes<256>([&](int col) { return packed(in + 48, col, 4, 32) | packed(in + 16, col, 1, 32) << 4; });
}

// low four bits 128, high two bits 64, signed sub-scales 16, scale 2
void decode_q6_k(const uint8_t* in, Block out) {
  out.scale() = half(in + 208);
  std::memcpy(out.sub_scales(16), in + 192, 16);
  out.set_codes<256>([&](int col) { return packed(in, col, 4, 64) | packed(in + 128, col, 2, 32) << 4; });
}

// scale 2, high two bits of sub-scales 2, their low four bits 4, codes 128
void decode_iq4_xs(const uint8_t* in, Block out) {
  out.scale() = half(in);
  int8_t* const sub_scales = out.sub_scales(8);
  for (int i = 0; i < 8; ++i) {
    const int low = in[4 + i / 2] >> (i % 2 * 4) & 15;
    const int high = in[2 + i / 4] >> (i % 4 * 2) & 3;
    sub_scales[i] = static_cast<int8_t>((low | high << 4) - 32);
  }
  out.set_codes<256>([&](int col) { return packed(in + 8, col, 4, 16); });
}

// the scale's exponent 1, codes 16. The levels are doubled, so the scale is halved: 2^(exponent - 128).
void decode_mxfp4(const uint8_t* in, Block out) {
  const uint32_t exponent = in[0];
  out.scale() = std::bit_cast<float>(exponent < 2 ? 0x200000U << exponent : (exponent - 1) << 23);
  out.set_codes<32>([&](int col) { return packed(in + 1, col, 4, 16); });
}

// scale 2, codes 16: four neighbours in each byte
void decode_q2_0(const uint8_t* in, Block out) {
  out.scale() = half(in);
  out.set_codes<64>([&](int col) {
    std::array<uint32_t, 4> quads{};
    for (int i = 0; i < 4; ++i) {
      const uint32_t byte = in[2 + col / 4 + i];
      quads[i] = (byte | byte << 6 | byte << 12 | byte << 18) & 0x03030303;
    }
    return std::bit_cast<Codes>(quads);
  });
}

// e4m3 sub-scales 4, codes 32. llama.cpp ignores a sub-scale's sign, and takes the positive NaN for zero.
void decode_nvfp4(const uint8_t* in, Block out) {
  for (int i = 0; i < 4; ++i) out.sub_scales(4)[i] = static_cast<int8_t>(in[i] == 0x7f ? 0 : in[i] & 0x7f);
  out.set_codes<64>([&](int col) {
    const auto bytes = load<uint64_t>(in + 4 + col / 2);
    return std::bit_cast<Codes>(Halves{bytes, bytes >> 4}) & 15;
  });
}

template <float (*kDecode)(const uint8_t*, CodebookChunk*)>
void with_codebook(const uint8_t* in, Block out) {
  out.scale() = kDecode(in, &out.rows.chunks[out.index * (out.rows.type.span / kQuantChunk)]);
}

struct Decoder {
  TensorType type;
  void (*decode)(const uint8_t* in, Block out) = nullptr;
};

constexpr Decoder floats(uint32_t id, std::string_view name, DType dtype) {
  return {{.id = id, .name = name, .block_bytes = static_cast<int>(size_of(dtype)), .dtype = dtype}};
}

constexpr Decoder blocks(uint32_t id, const QuantType& quant, int bytes, void (*decode)(const uint8_t*, Block)) {
  const int columns = quant.span == kWholeRow ? 64 : quant.span;
  return {{.id = id, .name = quant.name, .block_columns = columns, .block_bytes = bytes, .quant = quant}, decode};
}

constexpr std::array kDecoders = {
    floats(0, "F32", DType::kFloat32),
    floats(1, "F16", DType::kFloat16),
    floats(30, "BF16", DType::kBFloat16),
    blocks(8, quant::kQ8_0, 34, decode_q8_0),
    blocks(2, quant::kQ4_0, 18, decode_q4_0),
    blocks(3, quant::kQ4_1, 20, decode_q4_1),
    blocks(6, quant::kQ5_0, 22, decode_q5_0),
    blocks(7, quant::kQ5_1, 24, decode_q5_1),
    blocks(42, quant::kQ2_0, 18, decode_q2_0),
    blocks(10, quant::kQ2_K, 84, decode_q2_k),
    blocks(11, quant::kQ3_K, 110, decode_q3_k),
    blocks(12, quant::kQ4_K, 144, decode_q4_k),
    blocks(13, quant::kQ5_K, 176, decode_q5_k),
    blocks(14, quant::kQ6_K, 210, decode_q6_k),
    blocks(19, quant::kIq1S, 50, with_codebook<decode_iq1_s>),
    blocks(29, quant::kIq1M, 56, with_codebook<decode_iq1_m>),
    blocks(16, quant::kIq2Xxs, 66, with_codebook<decode_iq2_xxs>),
    blocks(17, quant::kIq2Xs, 74, with_codebook<decode_iq2_xs>),
    blocks(22, quant::kIq2S, 82, with_codebook<decode_iq2_s>),
    blocks(18, quant::kIq3Xxs, 98, with_codebook<decode_iq3_xxs>),
    blocks(21, quant::kIq3S, 110, with_codebook<decode_iq3_s>),
    blocks(20, quant::kIq4Nl, 18, decode_q4_0),
    blocks(23, quant::kIq4Xs, 136, decode_iq4_xs),
    blocks(39, quant::kMxfp4, 17, decode_mxfp4),
    blocks(40, quant::kNvfp4, 36, decode_nvfp4),
};

constexpr auto kTypes = [] {
  std::array<TensorType, kDecoders.size()> types;
  for (size_t i = 0; i < types.size(); ++i) types[i] = kDecoders[i].type;
  return types;
}();

constexpr std::pair<uint32_t, std::string_view> kOtherTypes[] = {
    {4, "Q4_2"},   {5, "Q4_3"},   {9, "Q8_1"},        {15, "Q8_K"},       {24, "I8"},         {25, "I16"},
    {26, "I32"},   {27, "I64"},   {28, "F64"},        {31, "Q4_0_4_4"},   {32, "Q4_0_4_8"},   {33, "Q4_0_8_8"},
    {34, "TQ1_0"}, {35, "TQ2_0"}, {36, "IQ4_NL_4_4"}, {37, "IQ4_NL_4_8"}, {38, "IQ4_NL_8_8"}, {41, "Q1_0"},
};

}  // namespace

std::span<const TensorType> tensor_types() { return kTypes; }

const TensorType* find_type(uint32_t id) {
  const auto* const found = std::ranges::find(kTypes, id, &TensorType::id);
  return found == kTypes.end() ? nullptr : found;
}

const TensorType* find_type(std::string_view name) {
  const auto* const found = std::ranges::find(kTypes, name, &TensorType::name);
  return found == kTypes.end() ? nullptr : found;
}

std::string type_name(uint32_t id) {
  if (const TensorType* type = find_type(id)) return std::string(type->name);
  for (const auto& [other, name] : kOtherTypes)
    if (other == id) return std::string(name);
  return format("number {}", id);
}

void decode_rows(const TensorType& type, const void* blocks, int64_t rows, int64_t cols, QuantRows& out) {
  const auto* const decoder = std::ranges::find(kDecoders, type.id, [](const Decoder& d) { return d.type.id; });
  require(decoder != kDecoders.end() && type.quant && cols % type.block_columns == 0,
          "Rows of {} columns are not made of {} blocks.", cols, type.name);
  out.reshape(type.quant.value(), rows, cols);
  const auto* const in = static_cast<const uint8_t*>(blocks);
  const int64_t count = rows * (cols / type.block_columns);
  if (out.type == quant::kNvfp4) std::ranges::fill(out.scales, 0.5F);  // the levels are doubled
  for (int64_t i = 0; i < count; ++i) decoder->decode(in + i * type.block_bytes, {out, i});
}

}  // namespace anywarp::gguf

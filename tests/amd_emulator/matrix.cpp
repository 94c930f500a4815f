// Matrix instructions: D = A x B + C, with D of 16 x 16, and the matrices spread over the registers of all lanes.
//
// Lane l holds part of row l % 16 of A, and of column l % 16 of B, C and D. Its group, l / 16, decides which part.
#include "decode.h"
#include "operands.h"

namespace amd_emulator {
namespace {

constexpr int kSide = 16;
constexpr int kMaxDepth = 32;

enum class Element { kFloat16, kBFloat16, kInt8 };

struct Product {
  int depth;  // A is 16 x depth
  Element element;
};

// gfx942 renamed those of mfma.
const Product* find_product(const std::string& name) {
  using enum Element;
  static const std::map<std::string, Product> products = {
      {"v_mfma_f32_16x16x8bf16", {8, kBFloat16}},    {"v_mfma_f32_16x16x16f16", {16, kFloat16}},
      {"v_mfma_i32_16x16x16i8", {16, kInt8}},        {"v_mfma_f32_16x16x16bf16_1k", {16, kBFloat16}},
      {"v_mfma_f32_16x16x16_f16", {16, kFloat16}},   {"v_mfma_f32_16x16x16_bf16", {16, kBFloat16}},
      {"v_mfma_i32_16x16x32_i8", {32, kInt8}},       {"v_wmma_f32_16x16x16_f16", {16, kFloat16}},
      {"v_wmma_f32_16x16x16_bf16", {16, kBFloat16}}, {"v_wmma_i32_16x16x16_iu8", {16, kInt8}}};
  const auto found = products.find(name);
  return found == products.end() ? nullptr : &found->second;
}

using Line = std::array<float, kSide>;
using Factor = std::array<Line, kMaxDepth>;  // [k][row of A, or column of B]

class MatrixInstruction {
 public:
  MatrixInstruction(const Product& product, Instruction& instruction, const Chip& chip)
      : product_(product),
        operands_(instruction.operands),
        mirrored_(chip.generation == 11),
        flushes_(chip.flushes_in_products),
        signs_(instruction.name.ends_with("iu8") ? instruction.take_bits("neg_lo") : 3) {
    instruction.expect_operands(4);
    if (operands_[1].kind != Operand::kVector || operands_[2].kind != Operand::kVector)
      throw Fault("unknown form: a constant factor");
  }

  void operator()(Wave& wave) const {
    // The card ignores the mask, so lanes that are off would supply operands that nobody has prepared.
    if (wave.exec() != wave.all_lanes()) throw Fault("a matrix instruction under a partial mask");
    Factor a;
    Factor b;
    read_factor(wave, 0, a);
    read_factor(wave, 1, b);
    // A group has `count` consecutive rows of C and D. On gfx11 the two groups have alternate rows instead.
    const int groups = wave.lanes / kSide;
    const int count = kSide / groups;
    std::array<Row, 8> results;
    for (int i = 0; i < count; ++i) {
      RowPair spare;
      Source c{operands_[3]};  // a constant stands for every register
      if (c.operand.kind == Operand::kVector) c.operand.index += i;
      results[i] = *c.read(wave, spare);
      for (int group = 0, first = 0; group < groups; ++group, first += kSide)
        add_row(a, b, mirrored_ ? i * groups + group : group * count + i, &results[i][first]);
    }
    std::copy_n(results.begin(), count, &wave.v[operands_[0].index]);
  }

 private:
  // A and B share out k alike. So its order, which gfx12 shuffles, does not change the product.
  void read_factor(const Wave& wave, int which, Factor& factor) const {
    const Operand& operand = operands_[1 + which];
    const int groups = mirrored_ ? 1 : wave.lanes / kSide;
    const int share = product_.depth / groups;
    const int per_word = share / operand.count;
    for (int i = 0; i < share; ++i) {
      const Row& row = wave.v[operand.index + i / per_word];
      if (mirrored_ && !std::equal(row.words.data(), &row.words[kSide], &row.words[kSide]))
        throw Fault("the halves of the wave hold different operands, and gfx11 needs them equal");
      for (int group = 0, first = 0; group < groups; ++group, first += kSide)
        widen(&row.words[first], 32 / per_word * (i % per_word), (signs_ >> which & 1) != 0, factor[group * share + i]);
    }
  }

  void widen(const u32* words, int first_bit, bool is_signed, Line& values) const {
    const auto each = [&](auto convert) {
#pragma omp simd
      for (int i = 0; i < kSide; ++i) values[i] = convert(words[i] >> first_bit);
    };
    const float least_half = flushes_ ? kLeastNormalHalf : 0;
    const float least_bfloat = flushes_ ? std::numeric_limits<float>::min() : 0;
    switch (product_.element) {
      case Element::kFloat16: return each([=](u32 bits) { return flush(from_half(bits), least_half); });
      case Element::kBFloat16: return each([=](u32 bits) { return flush(from_bfloat(bits), least_bfloat); });
      case Element::kInt8: return each([=](u32 bits) { return sign_extend(bits, 8) & (is_signed ? -1 : 0xff); });
    }
  }

  // Sums of products of bytes stay below 2^24, so they too are exact in float32.
  void add_row(const Factor& a, const Factor& b, int row, u32* words) const {
    Line sums{};
    for (int k = 0; k < product_.depth; ++k) {
#pragma omp simd
      for (int col = 0; col < kSide; ++col) sums[col] += a[k][row] * b[k][col];
    }
    if (product_.element == Element::kInt8) {
      for (int col = 0; col < kSide; ++col) words[col] += static_cast<i32>(sums[col]);
    } else {
      for (int col = 0; col < kSide; ++col)
        words[col] = std::bit_cast<u32>(std::bit_cast<float>(words[col]) + sums[col]);
    }
  }

  Product product_;
  std::vector<Operand> operands_;
  bool mirrored_;  // each half of the wave holds all of A and B
  bool flushes_;
  u32 signs_;  // bit 0: A's bytes are signed; bit 1: B's
};

}  // namespace

Step decode_matrix(Instruction& instruction, const Chip& chip) {
  const Product* product = find_product(instruction.name);
  return product == nullptr ? Step() : MatrixInstruction(*product, instruction, chip);
}

}  // namespace amd_emulator

// What comes before, between and after matmuls. primitives.h describes each.
#pragma once

#include "kernels/cpu/primitives.h"
#include "kernels/cpu/simd/types.h"

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

// Where element `index` of a token lies, from that token's first line in a tile of `tokens`.
template <class Element>
inline Element* in_tile(Element* first_line, uint64_t tokens, uint64_t index) {
  constexpr uint64_t kPerLine = kLineBytes / sizeof(Element);
  return first_line + index / kPerLine * tokens * kPerLine + index % kPerLine;
}

template <class Type>
void decode_panel(float* out, const std::byte* panel, int64_t cols) {
  for (int64_t col = 0; col < cols; col += 2, panel += Type::kPairBytes) {
    ANYWARP_UNROLL
    for (int i = 0; i < 2 * kPanelRows; i += kLanes)
      store(out + col * kPanelRows + i, Type::decode(panel, i / kPanelRows, i % kPanelRows));
  }
}

template <bool kFp8>
void decode_cache_codes(float* out, const std::byte* codes, int cols, const float* scales, bool by_column) {
  // An e4m3 moved into a float16, sign to sign and mantissa to mantissa, is 1/256 of its value. An int8 is converted
  // from the high half of a word. The scale makes up for both.
  constexpr float kFactor = kFp8 ? 0x1p8F : 0x1p-16F;
  const auto decode = [=](int64_t at, Floats scale) {
    const Halves wide = sign_extend(codes + at);
    store(out + at, scale * (kFp8 ? from_float16(wide << 7 & 0xbfff)
                                  : __builtin_convertvector(Ints(zero_extend(wide) << 16), Floats)));
  };
  for (int64_t col = 0; col < cols && by_column; ++col) {
    const Floats scale = broadcast(scales[col] * kFactor);
    ANYWARP_UNROLL
    for (int row = 0; row < kPanelRows; row += kLanes) decode(col * kPanelRows + row, scale);
  }
  for (int row = 0; row < kPanelRows && !by_column; row += kLanes) {
    const Floats scale = load(scales + row) * kFactor;
    for (int64_t col = 0; col < cols; ++col) decode(col * kPanelRows + row, scale);
  }
}

template <class Operand>
void store_operand(std::byte* first_line, int tokens, const float* x, float scale, const float* gain, int64_t cols) {
  const auto put = [&](int64_t col, Floats value) {
    store(in_tile(reinterpret_cast<typename Operand::Element*>(first_line), tokens, col), Operand::narrow(value));
  };
  for_each_vector(cols, [&](int64_t col, int64_t lanes) {
    const Floats scaled = load(x + col, lanes) * scale;
    put(col, gain != nullptr ? scaled * load(gain + col, lanes) : scaled);
  });
  for (int64_t col = (cols + kLanes - 1) / kLanes * kLanes; col % kColumnAlignment != 0; col += kLanes)
    put(col, Floats{});
}

ANYWARP_FLATTEN inline void store_output(const TileOutput& output) {
  for_each_vector(output.width, [output](int64_t row, int64_t lanes) {
    const Floats bias = output.bias != nullptr ? load(output.bias + row, lanes) : Floats{};
    const Floats up_bias =
        output.bias != nullptr && output.gated ? load(output.bias + output.out_stride + row, lanes) : Floats{};
    const float* sums = in_tile(output.sums, output.tokens, row);
    for (int64_t token = 0; token < output.tokens; ++token) {
      float* out = output.out + token * output.out_stride + row;
      Floats value = load(sums + token * kPanelRows) + bias;
      if (output.gated)
        value = activate(value, load(sums + (output.tokens + token) * kPanelRows) + up_bias, output.activation);
      store(out, output.accumulate ? load(out, lanes) + value : value, lanes);
    }
  });
}

template <class Operand>
void softmax(const SoftmaxStep& given) {
  const SoftmaxStep step = given;  // a copy cannot be changed by the stores below
  const auto score = [&](int key) { return in_tile(step.scores, step.tokens, key); };
  for (int key = step.visible; key < step.keys; ++key) *score(key) = -kInfinity;

  Floats peaks = broadcast(step.state->peak);
  for (int key = 0; key < step.keys; key += 2 * kLanes)
    peaks = max(max(load(score(key)), load(score(key + kLanes))), peaks);
  const float peak = max_of(peaks);
  if (peak != step.state->peak) {
    const Floats decay = exp2(broadcast(step.state->peak - peak));
    for (int i = 0; i < step.sum_lines * kLineFloats; i += kLanes) {
      auto* sums = in_tile(step.sums, step.tokens, i);
      store(sums, load(sums) * decay);
    }
    *step.state = {peak, step.state->total * decay[0]};
  }

  Floats totals{};
  for (int key = 0; key < step.keys; key += kLanes) {
    const Floats weights = exp2(load(score(key)) - peak);
    totals += weights;
    store(in_tile(reinterpret_cast<typename Operand::Element*>(step.weights), step.tokens, key),
          Operand::narrow(weights));
  }
  step.state->total += sum_of(totals);
}

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD

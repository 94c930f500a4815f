// The inner loops, compiled once per instruction set from simd/. Blocking and threading are ordinary code above them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/activation.h"
#include "core/dtype.h"
#include "device/cpu/isa.h"
#include "kernels/cpu/gemm/panel.h"

namespace anywarp::cpu {

// How far ahead to prefetch from memory. A loop that is faster than memory should prefetch only a little ahead, or it
// disturbs the hardware prefetcher (on Zen 4 that costs a quarter of the speed). A slower loop needs to prefetch far
// ahead.
constexpr int64_t kNearPrefetchBytes = 512;
constexpr int64_t kFarPrefetchBytes = 8192;

// sums (+)= x strip^T, for one tile of tokens. Each sum takes its terms in column order, whatever the tile's size.
struct TileProduct {
  float* sums;  // [kStripPanels][tokens][kPanelRows]
  bool accumulate;
  const std::byte* x;  // a tile of the weight type's operand type
  const std::byte* strip;
  int64_t panel_stride;  // bytes
  int64_t cols;          // even
  // Weights that are needed next. For each pair of columns, the matmul prefetches here and moves on by `ahead_step`.
  const std::byte* ahead;
  int64_t ahead_stride;
  int64_t ahead_step;
};

// out (+)= sums + bias, for one strip and one tile of tokens. If gated, that is activation(panel 0) * panel 1.
struct TileOutput {
  float* out;
  int64_t out_stride;  // floats from token to token
  int tokens;
  int width;
  bool accumulate;
  bool gated;
  Activation activation;
  const float* sums;
  const float* bias;  // optional; that of the second panel, if gated, lies `out_stride` further on
};

// What online softmax keeps for one query. Scores are in powers of two.
struct SoftmaxState {
  float peak;   // the largest score so far
  float total;  // of 2^(score - peak)
};

// One query's step of online softmax. The pointers are to its first line in tiles of `tokens` queries.
struct SoftmaxStep {
  SoftmaxState* state;
  float* scores;       // overwritten
  std::byte* weights;  // receives 2^(score - peak) in the operand type, and zero for a key that is not visible
  float* sums;         // the weighted values so far, rescaled to the new peak
  int tokens;
  int keys;  // a multiple of kStripRows
  int visible;
  int sum_lines;
};

// One token of the gated delta rule, for a strip of kLineFloats values. `out` may be `value`.
struct DeltaStep {
  float* out;
  float* memory;  // [key_dim][kLineFloats]
  const float* query;
  const float* key;
  const float* value;
  float decay;
  float strength;
  int key_dim;  // a multiple of kLineFloats
};

// What depends on a stored type.
struct TypePrimitives {
  DType operand;  // the type that activations take to be multiplied by it: float32, or bfloat16 for vdpbf16ps
  void (*multiply[kMaxTileTokens])(const TileProduct& product);  // [tokens - 1]
  void (*decode_panel)(float* out, const std::byte* panel, int64_t cols);
  // Writes one token of a tile: x * scale * gain (optional), padded with zeros to kColumnAlignment.
  void (*store_operand)(std::byte* first_line, int tokens, const float* x, float scale, const float* gain,
                        int64_t cols);
  void (*softmax)(const SoftmaxStep& step);
  void (*widen)(float* out, const void* in, int64_t count);
  void (*narrow)(void* out, const float* in, int64_t count);
};

struct Primitives {
  int tile_tokens;          // the most whose sums fit in registers; divides kMaxTileTokens
  TypePrimitives types[3];  // by DType
  void (*store_output)(const TileOutput& output);
  void (*add)(float* out, const float* a, const float* b, int64_t count);
  void (*glu)(float* out, const float* gate, const float* up, int64_t count, Activation activation);
  float (*inverse_rms)(const float* x, int64_t count, float eps);
  void (*scale)(float* out, const float* x, float scale, const float* gain, int64_t count);
  // `bias` is optional in both. GELU adds it first, and LayerNorm last.
  void (*layer_norm)(float* out, const float* x, const float* gain, const float* bias, int64_t count, float eps);
  void (*gelu)(float* out, const float* x, const float* bias, int64_t count, bool tanh_form);
  void (*rotate)(float* out, const float* x, const float* angles, int head_dim);
  // silu of the sum of inputs[tap] * weights[tap * stride], where null is zeros. `count` is a multiple of kLineFloats.
  void (*convolve)(float* out, const float* const* inputs, const float* weights, int64_t stride, int taps, int count);
  void (*delta_step)(const DeltaStep& step);
  // Turn `cols` columns of a panel of 8-bit cache codes into floats. There is a scale for each column, or for each row.
  void (*decode_int8)(float* out, const std::byte* codes, int cols, const float* scales, bool by_column);
  void (*decode_fp8)(float* out, const std::byte* codes, int cols, const float* scales, bool by_column);
  int64_t (*argmax)(const float* x, int64_t count, bool* finite);
  float (*exp_sum)(const float* x, int64_t count, float peak);
  uint32_t (*read)(const std::byte* data, int64_t bytes,
                   int streams);  // returns a checksum, so that the reads are made
};

const Primitives& primitives_of(Isa isa);
const TypePrimitives& of_type(const Primitives& primitives, DType dtype);

// For tests, which emulate an instruction set that the machine lacks. Returns what was in use. Not thread-safe.
const Primitives* replace_primitives(Isa isa, const Primitives* primitives);

}  // namespace anywarp::cpu

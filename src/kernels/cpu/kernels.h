// The CPU's fast paths. Activations are float32; weights and the cache are float32, float16 or bfloat16.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/activation.h"
#include "core/cache_format.h"
#include "core/dtype.h"
#include "device/cpu/isa.h"
#include "device/cpu/thread_pool.h"
#include "kernels/shared/batch.h"

namespace anywarp {
class Lookahead;
}  // namespace anywarp

namespace anywarp::cpu {

// Where a call runs. `scratch` is 64-byte aligned and as large as the kernel's scratch function asked for.
struct Runner {
  Isa isa;
  ThreadPool& pool;
  std::byte* scratch = nullptr;
  // A matmul computes only part `part` of `parts` of its outputs, for a caller that spreads the work over threads
  // itself.
  int64_t part = 0;
  int64_t parts = 1;
  bool holds_x = false;            // the last call with this scratch was a non-empty part of the same matmul
  int64_t run = 1;                 // it computes so many consecutive parts
  Lookahead* lookahead = nullptr;  // optional, for a lone token: it has been started at those parts
};

// ---- Weights, repacked at load into panels of rows that stream through the vector units ----

// A logical [rows, cols] matrix. A gated one is [gate; up], each half of rows / 2, and gives activation(gate) * up.
struct PackedMatrix {
  void* data = nullptr;  // 64-byte aligned, packed_bytes() long, zeroed before packing
  DType dtype = DType::kFloat32;
  int64_t rows = 0;
  int64_t cols = 0;
  bool gated = false;
};

int64_t packed_bytes(const PackedMatrix& matrix);

// Stores rows [first, first + count) from row-major `source` of the matrix's type. Threads may pack disjoint rows.
void pack_rows(const PackedMatrix& matrix, int64_t first, int64_t count, const void* source);

// out: [cols]. Lets a tied embedding be looked up without a second copy of the weight.
void unpack_row(const PackedMatrix& matrix, int64_t row, float* out);

// ---- Matmuls: out (+)= gate(norm(x) W^T + bias) ----

template <class Matrix>
struct LinearWith {
  float* out = nullptr;      // [tokens, rows], or [tokens, rows / 2] if gated
  const float* x = nullptr;  // [tokens, cols]
  int64_t tokens = 0;
  Matrix weight;
  const float* bias = nullptr;  // [rows], optional
  const float* gain = nullptr;  // [cols], optional: x is RMS-normalised first
  float eps = 0;
  bool accumulate = false;
  // If `out` is some columns of a wider result. The halves of a gated bias then lie as far apart.
  int64_t out_stride = 0;
  Activation activation = Activation::kSilu;  // of a gated weight
};

using Linear = LinearWith<PackedMatrix>;

// Depends on sizes alone, and never shrinks as tokens grow.
int64_t scratch_bytes(const Linear& linear, int threads);

// A token's result is the same, bit for bit, whatever the other tokens and the number of threads. From avx512_bf16
// on, activations are rounded to bfloat16 where they meet bfloat16 weights, keys or values. With amx, bfloat16 weights
// give a token one of two results: matmuls of 8 tokens or more add their terms in another order than smaller ones.
void run(const Runner& runner, const Linear& linear);

// ---- Attention over the paged cache, with head norms, rotation and the cache write ----

struct Attention {
  float* out = nullptr;           // [tokens, heads * value_dim]
  const float* qkv = nullptr;     // [tokens, (heads + 2 * kv_heads) * head_dim]: queries, keys, values
  const float* angles = nullptr;  // [tokens, head_dim]: cosines, then sines; element i pairs with i + head_dim / 2
                                  // Without them, nothing is rotated
  const float* q_gain = nullptr;  // [head_dim], optional, with k_gain: each head is RMS-normalised before rotation
  const float* k_gain = nullptr;
  float eps = 0;
  float scale = 1;  // of the scores
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int value_dim = head_dim;   // a value, and a head of `out`, has only these first elements
  int rotary_dim = head_dim;  // these four are as in ops::AttentionHeads. `angles` is then [tokens, rotary_dim]
  bool interleaved = false;
  bool gated = false;
  int window = 0;
  // [pages][page_bytes()], 64-byte aligned, laid out as attention/paged_cache.h describes. A slot that a sequence has
  // not written may hold anything, NaN too.
  void* cache = nullptr;
  DType cache_dtype = DType::kFloat32;
  int64_t tokens = 0;
  // Their tokens tile [0, tokens) in order. One with the first_page of the one before it goes on from that one.
  std::span<const SequenceSpan> sequences;
  const int32_t* page_table = nullptr;

  // As in ops::KvCache. An 8-bit format is multiplied as float32, whatever `cache_dtype` is.
  CacheFormat cache_format = CacheFormat::kAuto;
  float key_scale = 0;
  float value_scale = 0;
  bool hadamard = false;  // transforms queries and keys, as kernels/shared/cache_codes.h describes
  bool latent = false;    // has a scale for each kv::kLatentGroup elements, rather than for each head

  int kv_parts = 2;  // these four are as in ops::AttentionHeads
  bool value_norms = false;
  int query_span = 0;
  float query_growth = 0;
  const float* sinks = nullptr;  // [heads], optional, as in ops::AttentionInputs

  bool quantized() const { return cache_format != CacheFormat::kAuto; }
};

// Of one page, for all KV heads. Depends on the head sizes and the cache's type and format.
int64_t page_bytes(const Attention& attention);

// Depends on sizes and the cache's format (no pointer or span is read), and never shrinks as tokens grow.
int64_t scratch_bytes(const Attention& attention, int threads);
void run(const Runner& runner, const Attention& attention);

// ---- Single rows, on the calling thread. `out` may be an input ----

void widen(Isa isa, float* out, const void* in, DType dtype, int64_t count);
void narrow(Isa isa, void* out, DType dtype, const float* in, int64_t count);
void add(Isa isa, float* out, const float* a, const float* b, int64_t count);
void glu(Isa isa, float* out, const float* gate, const float* up, int64_t count, Activation activation);
void rms_norm(Isa isa, float* out, const float* x, const float* gain, int64_t count, float eps);
void add_rms_norm(Isa isa, float* sums, const float* x, const float* gain, int64_t count, float eps);
void rotate(Isa isa, float* out, const float* x, const float* angles, int head_dim);

struct Peak {
  int64_t index = 0;   // of the first largest value; NaNs are ignored
  bool finite = true;  // no NaN and no infinity in the row
};
Peak argmax(Isa isa, const float* x, int64_t count);

// The sum of exp(x - peak), where no x is above `peak`.
float exp_sum(Isa isa, const float* x, int64_t count, float peak);

// Reads `bytes` (64-byte aligned, a multiple of 64) as fast as the pool can, to measure the memory's bandwidth.
// Each thread reads `streams` places at once.
void read_memory(const Runner& runner, const void* data, int64_t bytes, int streams);

}  // namespace anywarp::cpu

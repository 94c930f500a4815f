// What a block of packed_matvec.h or unit_matvec.h keeps in shared memory: its tokens, rounded to int8 with a scale for
// each chunk (or for FP8 weights to bfloat16), and the weight's codebook. It has the tokens from block_y() * kTokens
// on. Constants: those of packed.h and epilogue.h, and In, kNorm, kOrdered, kSharedCodebook, kTokens.
#pragma once

#include "kernels/gpu/gemm/epilogue.h"
#include "kernels/gpu/quant/packed.h"

namespace anywarp {

constexpr int kPlanes = kFp8 ? 4 : 2;
constexpr int kPiece = 8;  // columns that a thread rounds at once
constexpr int kTogether =
    kTokens < 4 ? kTokens : 4;  // tokens that it loads together, so that they wait for memory once

// Of a chunk of x: its scale, and the sum of each half's rounded values.
struct alignas(8 * kHalves) Summary {
  float scale;
  float sums[kHalves];
};

struct RoundedTokens {
  Vector x[kTokens][kPlanes][kChunks + 2];  // transposed and padded, so that lanes read different banks
  Summary summaries[kTokens][kFp8 ? 1 : kChunks];
  float squares[kTokens][kThreads / kWarpSize];
};

// With kSharedCodebook, a copy of the codebook follows the kernel's Shared.
template <class Shared>
AW_DEVICE u32* shared_codebook() {
  constexpr int kBytes = kSharedCodebook ? 4 * kCodebookWords : 0;
  return reinterpret_cast<u32*>(&shared_memory<Shared, kSharedBytes - kBytes>() + 1);
}

template <class Shared>
AW_DEVICE const u32* block_codebook() {
  return kSharedCodebook ? shared_codebook<Shared>() : kCodebook;
}

template <class Shared>
AW_DEVICE void copy_codebook() {
  if constexpr (kSharedCodebook) {
    for (int i = 4 * thread_index(); i < kCodebookWords; i += 4 * kThreads)
      store_vector(shared_codebook<Shared>() + i, *reinterpret_cast<const Vector*>(kCodebook + i));
  }
}

template <class T>
AW_DEVICE void load_piece(float (&values)[kPiece], const T* row, const int* order, int col) {
  if constexpr (kOrdered) {
    AW_UNROLL
    for (int i = 0; i < kPiece; ++i) values[i] = to_float(row[order[col + i]]);
  } else {
    load_run(values, row + col);
  }
}

// Four neighbouring lanes hold a chunk.
AW_DEVICE void round_piece(RoundedTokens& shared, int token, u32 piece, const float (&values)[kPiece]) {
  const u32 chunk = piece / 4, place = piece % 4;
  if constexpr (kFp8) {
    if (chunk < kChunks) store_run(reinterpret_cast<bf16*>(&shared.x[token][place][chunk]), values);
  } else {
    float peak = 0, not_finite = 0;  // fmaxf ignores a NaN
    AW_UNROLL
    for (float value : values) {
      peak = fmaxf(peak, fabsf(value));
      not_finite += value * 0;
    }
    peak = warp_reduce<1, 4>(peak, Max{});
    const float inverse = peak > 1e-30f ? __fdividef(127, peak) : 0.0f;
    const auto two = [&](int i) {  // each sum has its integer in its last bits
      return select_bytes(__float_as_uint(values[i] * inverse + 0x1.8p23f),
                          __float_as_uint(values[i + 1] * inverse + 0x1.8p23f), 0x0400u);
    };
    Words<2> bytes;
    int whole_sum = 0;
    AW_UNROLL
    for (int i = 0; i < 2; ++i) {
      bytes.word[i] = select_bytes(two(4 * i), two(4 * i + 2), 0x05040100u);
      whole_sum = dot_int8(int(bytes.word[i]), 0x01010101, whole_sum);
    }
    const float scale = peak * (1.0f / 127);
    const float sum = warp_reduce<1, 4 / kHalves>(float(whole_sum) + not_finite, Sum{});
    if (chunk >= kChunks) return;
    reinterpret_cast<Words<2>*>(&shared.x[token][place / 2][chunk])[place % 2] = bytes;
    Summary& summary = shared.summaries[token][chunk];
    if (place == 0) summary.scale = scale;
    if (place % (4 / kHalves) == 0) summary.sums[place * kHalves / 4] = scale * sum;
  }
}

// kTogether of the block's tokens. Those past the end repeat the last. Leaves each warp's sum of their squares.
AW_DEVICE void round_tokens(RoundedTokens& shared, const LinearArguments& args, int first_token = 0) {
  constexpr int kPieces = kCols / kPiece;
  constexpr int kRounds = (kPieces + kThreads - 1) / kThreads;
  constexpr int kOfOne = kNorm || sizeof(In) == 4 ? 2 : 5;
  constexpr int kOfSeveral = kTokens == 2 || sizeof(In) == 2 ? 2 : 1;
  constexpr int kBatch = smaller(kRounds, kTokens == 1 ? kOfOne : kOfSeveral);  // rounds that are loaded together
  constexpr bool kSkips = AW_USE_SHUFFLE && kTogether > 2 && kPieces % (kBatch * kThreads) != 0;  // idle warps do
  const In* rows[kTogether];
  AW_UNROLL
  for (int token = 0; token < kTogether; ++token) {
    const int row = smaller(block_y() * kTokens + first_token + token, args.tokens - 1);
    rows[token] = static_cast<const In*>(args.x) + i64(row) * kCols;
  }
  float squares[kTogether] = {};
  AW_NO_UNROLL
  for (int first = 0; first < kPieces; first += kBatch * kThreads) {
    float values[kBatch][kTogether][kPiece], gains[kBatch][kPiece];
    AW_UNROLL
    for (int i = 0; i < kBatch * kTogether; ++i) {
      const int round = i / kTogether, token = i % kTogether;
      const int col = smaller(first + round * kThreads + thread_index(), kPieces - 1) * kPiece;
      load_piece(values[round][token], rows[token], args.column_order, col);
      if (kNorm && token == 0) load_piece(gains[round], args.gain, args.column_order, col);
    }
    AW_UNROLL
    for (int i = 0; i < kBatch * kTogether; ++i) {
      const int round = i / kTogether, token = i % kTogether, piece = first + round * kThreads + thread_index();
      if (kSkips && piece - lane() >= kPieces) continue;
      float(&own)[kPiece] = values[round][token];
      AW_UNROLL
      for (int j = 0; j < kPiece && kNorm; ++j) {
        if (piece < kPieces) squares[token] += own[j] * own[j];
        own[j] *= gains[round][j];
      }
      round_piece(shared, first_token + token, piece, own);
    }
  }
  AW_UNROLL
  for (int token = 0; token < kTogether && kNorm; ++token) {
    const float sum = warp_reduce(squares[token], Sum{});
    if (lane() == 0) shared.squares[first_token + token][warp_index()] = sum;
  }
}

// 1 / rms(x). The kernel applies it to the sums instead of to x.
AW_DEVICE float norm_factor(const RoundedTokens& shared, int token, float eps) {
  float squares = 0;
  AW_UNROLL
  for (float sum : shared.squares[token]) squares += sum;
  return rsqrtf(squares / kCols + eps);
}

}  // namespace anywarp

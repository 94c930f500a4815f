// A quantised weight times one token, or a few, with the RMS norm before it and the epilogue after it fused.
//
// A block rounds x once, into shared memory: to int8 with a scale for each chunk, or for FP8 weights to bfloat16. Then
// it walks over groups of outputs. A team of kTeam threads splits the chunks of kTeamOutputs outputs, and a chunk's
// registers are refilled for the next group as soon as it is used. The grid is blocks x groups of kTokens tokens.
// Constants: those of packed.h and epilogue.h, and In, kNorm, kOrdered, kSharedCodebook, kTokens, kTeam, kTeamOutputs.
#include "kernels/gpu/gemm/epilogue.h"
#include "kernels/gpu/quant/packed.h"

namespace anywarp {

constexpr int kSteps = (kChunks + kTeam - 1) / kTeam;
constexpr int kRows = kTeamOutputs * kParts;
constexpr int kGroupOutputs = kThreads / kTeam * kTeamOutputs;
constexpr int kOutputGroups = (kOutputs + kGroupOutputs - 1) / kGroupOutputs;
constexpr int kLanes = kTeam < kWarpSize ? kTeam : kWarpSize;  // the lanes of a team within one warp
constexpr int kPlanes = kFp8 ? 4 : 2;
constexpr int kPiece = 8;  // columns that a thread rounds at once

// Of a chunk of x: its scale, and the sum of each half's rounded values.
struct alignas(8 * kHalves) Summary {
  float scale;
  float sums[kHalves];
};

struct Shared {
  Vector x[kTokens][kPlanes][kChunks];  // transposed, so that lanes read different banks
  Summary summaries[kTokens][kFp8 ? 1 : kChunks];
  float sums[2][kTokens][kRows][kThreads / kLanes];  // double-buffered from group to group
  float squares[kTokens][kThreads / kWarpSize];
};

// With kSharedCodebook, a copy of the codebook follows Shared.
AW_DEVICE u32* shared_codebook() {
  constexpr int kBytes = kSharedCodebook ? 4 * kCodebookWords : 0;
  return reinterpret_cast<u32*>(&shared_memory<Shared, kSharedBytes - kBytes>() + 1);
}

AW_DEVICE void copy_codebook() {
  for (int i = 4 * thread_index(); i < kCodebookWords; i += 4 * kThreads)
    store_vector(shared_codebook() + i, *reinterpret_cast<const Vector*>(kCodebook + i));
}

AW_DEVICE int member() { return int(u32(thread_index()) % kTeam); }

// Outputs and chunks past the end repeat the last ones, and are left out later.
AW_DEVICE void fetch_step(Chunk (&to)[kRows], const void* weight, int group, int step) {
  const int chunk =
      (step + 1) * kTeam <= kChunks ? step * kTeam + member() : smaller(step * kTeam + member(), kChunks - 1);
  AW_UNROLL
  for (int row = 0; row < kRows; ++row) {
    int output = group * kGroupOutputs + int(u32(thread_index()) / kTeam) * kTeamOutputs + row % kTeamOutputs;
    if (kOutputs % kGroupOutputs != 0) output = smaller(output, kOutputs - 1);
    to[row].fetch(weight, row / kTeamOutputs * kOutputs + output, chunk);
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
AW_DEVICE void round_piece(Shared& shared, int token, u32 piece, const float (&values)[kPiece]) {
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
    Words<2> bytes = {};
    float sum = not_finite;
    AW_UNROLL
    for (int i = 0; i < kPiece; ++i) {
      const float rounded = values[i] * inverse + 0x1.8p23f;  // has the integer in its last bits
      bytes.word[i / 4] |= (__float_as_uint(rounded) & 0xffu) << i % 4 * 8;
      sum += rounded - 0x1.8p23f;
    }
    const float scale = peak * (1.0f / 127);
    sum = warp_reduce<1, 4 / kHalves>(sum, Sum{});
    if (chunk >= kChunks) return;
    reinterpret_cast<Words<2>*>(&shared.x[token][place / 2][chunk])[place % 2] = bytes;
    Summary& summary = shared.summaries[token][chunk];
    if (place == 0) summary.scale = scale;
    if (place % (4 / kHalves) == 0) summary.sums[place * kHalves / 4] = scale * sum;
  }
}

// The tokens are loaded together, so that they wait for memory once. Leaves each warp's sum of their squares.
AW_DEVICE void round_tokens(Shared& shared, const LinearArguments& args) {
  constexpr int kPieces = kCols / kPiece;
  constexpr int kRounds = (kPieces + kThreads - 1) / kThreads;
  constexpr int kOfOne = kNorm || sizeof(In) == 4 ? 2 : 5;
  constexpr int kBatch = smaller(kRounds, kTokens == 1                      ? kOfOne
                                          : kTokens == 2 || sizeof(In) == 2 ? 2
                                                                            : 1);  // rounds that are loaded together
  float squares[kTokens] = {};
  AW_NO_UNROLL
  for (int first = 0; first < kPieces; first += kBatch * kThreads) {
    float values[kBatch][kTokens][kPiece], gains[kBatch][kPiece];
    AW_UNROLL
    for (int i = 0; i < kBatch * kTokens; ++i) {
      const int round = i / kTokens, token = i % kTokens;
      const int col = smaller(first + round * kThreads + thread_index(), kPieces - 1) * kPiece;
      const In* x = static_cast<const In*>(args.x) + i64(smaller(block_y() * kTokens + token, args.tokens - 1)) * kCols;
      load_piece(values[round][token], x, args.column_order, col);
      if (kNorm && token == 0) load_piece(gains[round], args.gain, args.column_order, col);
    }
    AW_UNROLL
    for (int i = 0; i < kBatch * kTokens; ++i) {
      const int round = i / kTokens, token = i % kTokens, piece = first + round * kThreads + thread_index();
      float(&own)[kPiece] = values[round][token];
      AW_UNROLL
      for (int j = 0; j < kPiece && kNorm; ++j) {
        if (piece < kPieces) squares[token] += own[j] * own[j];
        own[j] *= gains[round][j];
      }
      round_piece(shared, token, piece, own);
    }
  }
  AW_UNROLL
  for (int token = 0; token < kTokens && kNorm; ++token) {
    const float sum = warp_reduce(squares[token], Sum{});
    if (lane() == 0) shared.squares[token][warp_index()] = sum;
  }
}

// 1 / rms(x). The kernel applies it to the sums instead of to x.
AW_DEVICE float norm_factor(const Shared& shared, int token, float eps) {
  float squares = 0;
  AW_UNROLL
  for (float sum : shared.squares[token]) squares += sum;
  return rsqrtf(squares / kCols + eps);
}

AW_DEVICE float dot(const Chunk& weights, const Vector (&x)[kPlanes], const Summary& summary) {
  float total = 0;
  if constexpr (kFp8) {
    AW_UNROLL
    for (int col = 0; col < kChunk; ++col) total += weights.level(col) * element<bf16>(x[col / 8], col % 8);
    return total * weights.factors(0).scale;
  } else {
    const u32* const codebook = kSharedCodebook ? shared_codebook() : kCodebook;
    AW_UNROLL
    for (int half = 0; half < kHalves; ++half) {
      int sum = 0;
      AW_UNROLL
      for (int quad = half * kQuads / kHalves; quad < (half + 1) * kQuads / kHalves; ++quad)
        sum = dot_int8(weights.levels(quad, codebook), int(x[quad / 4].word[quad % 4]), sum);
      const Factors of = weights.factors(half);
      total += of.scale * summary.scale * float(sum) + (of.scale * kLevelBias - of.offset) * summary.sums[half];
    }
    return total;
  }
}

AW_DEVICE void add_step(float (&sums)[kTokens][kRows], const Shared& shared, const Chunk (&weights)[kRows], int step) {
  const int chunk = step * kTeam + member();
  if ((step + 1) * kTeam > kChunks && chunk >= kChunks) return;
  AW_UNROLL
  for (int token = 0; token < kTokens; ++token) {
    Vector x[kPlanes];
    AW_UNROLL
    for (int i = 0; i < 4 * kPlanes; ++i) x[i / 4].word[i % 4] = shared.x[token][i / 4][chunk].word[i % 4];
    AW_UNROLL
    for (int row = 0; row < kRows; ++row)
      sums[token][row] += dot(weights[row], x, shared.summaries[token][kFp8 ? 0 : chunk]);
    compute_here(sums[token]);
  }
}

AW_KERNEL packed_matvec(LinearArguments args) {
  release_next_kernel();
  if (!enter_group<In, kCols>(args)) return;
  if (kGrouping == kBySegment && block_y() * kTokens >= args.tokens) return;
  Shared& shared = shared_memory<Shared, kSharedBytes>();
  Chunk weights[kSteps][kRows];
  AW_UNROLL
  for (int step = 0; step < kSteps; ++step) fetch_step(weights[step], args.weight, block_x(), step);
  if constexpr (kSharedCodebook) copy_codebook();
  await_previous_kernel();

  // In each group, this thread finishes one output of one token.
  const int own_token = thread_index() / kGroupOutputs, own_output = thread_index() % kGroupOutputs;
  const bool finishes = own_token < kTokens && block_y() * kTokens + own_token < args.tokens;
  round_tokens(shared, args);
  barrier();
  const float norm = kNorm && finishes ? norm_factor(shared, own_token, args.eps) : 1.0f;

  AW_NO_UNROLL
  for (int group = block_x(), turn = 0; group < kOutputGroups; group += grid_x(), turn ^= 1) {
    const int output = group * kGroupOutputs + own_output;
    Epilogue<1> epilogue;
    if (finishes && output < kOutputs) epilogue.start(args, block_y() * kTokens + own_token, output);
    float sums[kTokens][kRows] = {};
    AW_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      add_step(sums, shared, weights[step], step);
      const int next = kLoadsInOrder ? smaller(group + grid_x(), kOutputGroups - 1) : group + grid_x();  // no branch
      if (next < kOutputGroups) fetch_step(weights[step], args.weight, next, step);
    }
    AW_UNROLL
    for (int i = 0; i < kTokens * kRows; ++i) {
      const float sum = warp_reduce<1, kLanes>(sums[i / kRows][i % kRows], Sum{});
      if (thread_index() % kLanes == 0) shared.sums[turn][i / kRows][i % kRows][thread_index() / kLanes] = sum;
    }
    barrier();
    if (!finishes || output >= kOutputs) continue;
    float totals[kParts][1] = {};
    AW_UNROLL
    for (int i = 0; i < kParts * kTeam / kLanes; ++i) {
      const int row = i % kParts * kTeamOutputs + own_output % kTeamOutputs;
      totals[i % kParts][0] +=
          shared.sums[turn][own_token][row][own_output / kTeamOutputs * (kTeam / kLanes) + i / kParts];
    }
    epilogue.finish(totals, norm);
  }
}

}  // namespace anywarp

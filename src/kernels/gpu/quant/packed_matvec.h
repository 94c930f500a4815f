// A quantised weight times one token, or a few, with the RMS norm before it and the epilogue after it fused.
//
// A block rounds x once, and then walks over groups of outputs. A team of kTeam threads splits the chunks of
// kTeamOutputs outputs, and a chunk's registers are refilled for the next group as soon as it is used. The grid is
// blocks x groups of kTokens tokens. Constants: those of rounded_tokens.h, and kTeam, kTeamOutputs.
#include "kernels/gpu/quant/rounded_tokens.h"

namespace anywarp {

constexpr int kSteps = (kChunks + kTeam - 1) / kTeam;
constexpr int kRows = kTeamOutputs * kParts;
constexpr int kGroupOutputs = kThreads / kTeam * kTeamOutputs;
constexpr int kOutputGroups = (kOutputs + kGroupOutputs - 1) / kGroupOutputs;
constexpr int kLanes = kTeam < kWarpSize ? kTeam : kWarpSize;  // the lanes of a team within one warp

struct Shared {
  RoundedTokens tokens;
  float sums[2][kTokens][kRows][kThreads / kLanes];  // double-buffered from group to group
};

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

AW_DEVICE float dot(const Chunk& weights, const Vector (&x)[kPlanes], const Summary& summary) {
  float total = 0;
  if constexpr (kFp8) {
    AW_UNROLL
    for (int col = 0; col < kChunk; ++col) total += weights.level(col) * element<bf16>(x[col / 8], col % 8);
    return total * weights.factors(0).scale;
  } else {
    const u32* const codebook = block_codebook<Shared>();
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
    for (int i = 0; i < 4 * kPlanes; ++i) x[i / 4].word[i % 4] = shared.tokens.x[token][i / 4][chunk].word[i % 4];
    AW_UNROLL
    for (int row = 0; row < kRows; ++row)
      sums[token][row] += dot(weights[row], x, shared.tokens.summaries[token][kFp8 ? 0 : chunk]);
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
  copy_codebook<Shared>();
  await_previous_kernel();

  // In each group, this thread finishes one output of one token.
  const int own_token = thread_index() / kGroupOutputs, own_output = thread_index() % kGroupOutputs;
  const bool finishes = own_token < kTokens && block_y() * kTokens + own_token < args.tokens;
  round_tokens(shared.tokens, args);
  barrier();
  const float norm = kNorm && finishes ? norm_factor(shared.tokens, own_token, args.eps) : 1.0f;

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

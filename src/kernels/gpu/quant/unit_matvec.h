// packed_matvec.h for a few tokens, with int8 matrix units in the place of its dot products.
//
// The lanes that share a row of a tile each hold a chunk of their own, with a scale of its own, so their products must
// stay apart. Each column of the right operand is therefore zero but for one of those lanes' parts: the part of the
// lane that gets this column of the result. A lane thus gets its own chunks times kLaneTokens tokens from each product.
//
// A team of kTeam warps splits the chunks of a tile of 16 rows, and a block's teams make a group of outputs. A warp has
// kAhead steps of weights on their way. The grid is blocks x groups of kTokens tokens.
// Constants: those of rounded_tokens.h, and kTeam, kAhead.
#include "kernels/gpu/quant/rounded_tokens.h"
#include "kernels/gpu/tile.h"

namespace anywarp {

constexpr int kWarps = kThreads / kWarpSize;
constexpr int kStepChunks = kTeam * kDepthParts;
constexpr int kSteps = (kChunks + kStepChunks - 1) / kStepChunks;
constexpr int kSlots = kAhead < kSteps ? kAhead : kSteps;
constexpr int kLaneRows = Unit::kOperandRows;
constexpr int kLaneTokens = kTileShare / kLaneRows;
constexpr int kTileOutputs = kTile / kParts;
constexpr int kGroupOutputs = kWarps / kTeam * kTileOutputs;
constexpr int kOutputGroups = (kOutputs + kGroupOutputs - 1) / kGroupOutputs;
constexpr int kTurns = (kGroupOutputs * kTokens + kThreads - 1) / kThreads;  // a thread's outputs in a group

struct Shared {
  RoundedTokens tokens;
  alignas(16) float sums[kWarps][kTokens][kTile][kDepthParts];
  int columns[kTile];  // of the right operand: its part * kLaneTokens + its token
};

// Which of a lane's tokens element i of its share of a result is for.
AW_DEVICE int token_of(int i) {
  int token = 0;
  AW_UNROLL
  for (int j = 0; j < kTileShare; ++j) token += j < i && Unit::row_slot(j) == Unit::row_slot(i) ? 1 : 0;
  return token;
}

class Warp {
 public:
  AW_DEVICE Warp(Shared& shared, const LinearArguments& args)
      : shared_(shared), weight_(static_cast<const char*>(args.weight)), tokens_(args.tokens - block_y() * kTokens) {
    const Rows rows = rows_of(block_x());
    AW_UNROLL
    for (int slot = 0; slot < kSlots; ++slot) fetch(rows, 0, slot);
    AW_UNROLL
    for (int i = 0; i < kTileShare; ++i) {
      if (warp_index() == 0 && Unit::row(i) == 0)
        shared.columns[Unit::col(i)] = Unit::depth_part() * kLaneTokens + token_of(i);
    }
  }

  AW_DEVICE int tokens() const { return tokens_; }

  // After the block's warps have been made, and a barrier.
  AW_DEVICE void find_tokens() {
    AW_UNROLL
    for (int slot = 0; slot < kLaneRows; ++slot) {
      const u32 token = shared_.columns[Unit::right_row(slot)] - Unit::depth_part() * kLaneTokens;
      own_tokens_[slot] = token < kLaneTokens ? int(token) : kTokens;
    }
  }

  // Leaves its sums in shared memory, between two barriers.
  AW_DEVICE void multiply_group(int group) {
    float sums[kTokens][kLaneRows] = {};
    AW_NO_UNROLL
    for (int first = 0; first < kSteps; first += kSlots) {
      const bool is_last = first + kSlots >= kSteps;
      const int next_group = is_last ? group + grid_x() : group;
      const Rows rows = rows_of(next_group);
      AW_UNROLL
      for (int slot = 0; slot < kSlots; ++slot) {
        if (kSteps % kSlots == 0 || first + slot < kSteps) add_step(sums, weights_[slot], first + slot);
        if (next_group < kOutputGroups) fetch(rows, is_last ? 0 : first + kSlots, slot);
      }
    }
    barrier();
    AW_UNROLL
    for (int i = 0; i < kTokens * kLaneRows; ++i) {
      const int token = i / kLaneRows, slot = i % kLaneRows;
      if (token < tokens_)
        shared_.sums[warp_index()][token][Unit::operand_row(slot)][Unit::depth_part()] = sums[token][slot];
    }
    barrier();
  }

 private:
  static constexpr int kWords = kDepthShare / 2;  // of a row of an operand
  static constexpr int kHalfQuads = kQuads / kHalves;
  static constexpr bool kEven = kChunks % kStepChunks == 0;

  struct Rows {
    const char* start[kLaneRows];
  };

  static AW_DEVICE int chunk_of(int step) {
    return (step * kTeam + int(u32(warp_index()) % kTeam)) * kDepthParts + Unit::depth_part();
  }

  // Outputs past the end repeat the last one, and are left out later.
  AW_DEVICE Rows rows_of(int group) const {
    Rows rows;
    AW_UNROLL
    for (int slot = 0; slot < kLaneRows; ++slot) {
      const u32 row = Unit::operand_row(slot);
      int output = group * kGroupOutputs + int(u32(warp_index()) / kTeam * kTileOutputs + row % kTileOutputs);
      if (kOutputs % kGroupOutputs != 0) output = smaller(output, kOutputs - 1);
      rows.start[slot] = weight_ + i64(int(row / kTileOutputs) * kOutputs + output) * kRowBytes;
    }
    return rows;
  }

  // The step `slot` after `first`. Whole spans of that distance become constants in the loads.
  AW_DEVICE void fetch(const Rows& rows, int first, int slot) {
    const int distance = slot * kStepChunks, rest = kSpan >= kCols ? 0 : distance % (kSpan / kChunk);
    if (!(kEven && kSteps % kSlots == 0) && chunk_of(first) + distance >= kChunks) return;
    AW_UNROLL
    for (int row = 0; row < kLaneRows; ++row)
      weights_[slot][row].fetch_further(rows.start[row], chunk_of(first) + rest, distance - rest);
  }

  AW_DEVICE void add_step(float (&sums)[kTokens][kLaneRows], const Chunk (&weights)[kLaneRows], int step) {
    const bool exists = kEven || chunk_of(step) < kChunks;
    const int chunk = exists ? chunk_of(step) : kChunks - 1;
    u32 levels[kLaneRows][kQuads];
    Factors factors[kLaneRows][kHalves];
    AW_UNROLL
    for (int slot = 0; slot < kLaneRows; ++slot) {
      AW_UNROLL
      for (int quad = 0; quad < kQuads; ++quad)
        levels[slot][quad] = weights[slot].levels(quad, block_codebook<Shared>());
      AW_UNROLL
      for (int half = 0; half < kHalves; ++half) {
        const Factors of = weights[slot].factors(half);
        const float offset = kLevelBias == 0 ? of.offset : of.offset - of.scale * kLevelBias;
        factors[slot][half] = {exists ? of.scale : 0.0f, exists ? offset : 0.0f};
      }
    }
    AW_UNROLL
    for (int first = 0; first < kTokens; first += kLaneTokens) {
      load_x(first, chunk);
      int products[kHalves][kTileShare] = {};
      AW_UNROLL
      for (int half = 0; half < kHalves; ++half) multiply_half(products[half], levels, half);
      AW_UNROLL
      for (int i = 0; i < kTileShare; ++i) {
        const int slot = Unit::row_slot(i), token = first + token_of(i);
        if (token >= kTokens) continue;
        const Summary summary = shared_.tokens.summaries[token][chunk];
        float scaled = factors[slot][0].scale * float(products[0][i]);
        if constexpr (kHalves == 2) scaled += factors[slot][kHalves - 1].scale * float(products[kHalves - 1][i]);
        sums[token][slot] += scaled * summary.scale;
        AW_UNROLL
        for (int half = 0; half < kHalves; ++half) sums[token][slot] -= factors[slot][half].offset * summary.sums[half];
      }
    }
  }

  // Lanes without a token keep their zeros.
  AW_DEVICE void load_x(int first_token, int chunk) {
    AW_UNROLL
    for (int slot = 0; slot < kLaneRows; ++slot) {
      if (first_token + own_tokens_[slot] >= kTokens) continue;
      AW_UNROLL
      for (int plane = 0; plane < kPlanes; ++plane) {
        const Vector loaded = load_vector(&shared_.tokens.x[first_token + own_tokens_[slot]][plane][chunk]);
        AW_UNROLL
        for (int i = 0; i < 4; ++i) x_[slot][4 * plane + i] = loaded.word[i];
      }
    }
  }

  AW_DEVICE void multiply_half(int (&products)[kTileShare], const u32 (&levels)[kLaneRows][kQuads], int half) const {
    AW_UNROLL
    for (int first = 0; first < kHalfQuads; first += kWords) {
      Unit::Operand left = {}, right = {};
      AW_UNROLL
      for (int i = 0; i < kLaneRows * kWords; ++i) {
        const int slot = i / kWords, word = i % kWords, quad = half * kHalfQuads + first + word;
        if (word >= kHalfQuads) continue;
        left.word[Unit::a_word(slot, word)] = levels[slot][quad];
        right.word[Unit::b_word(slot, word)] = x_[slot][quad];
      }
      Unit::multiply(i8x2{}, products, left, right);
    }
  }

  Shared& shared_;
  const char* weight_;
  int tokens_;  // from the block's first on
  int own_tokens_[kLaneRows];
  u32 x_[kLaneRows][kQuads] = {};
  Chunk weights_[kSlots][kLaneRows] = {};
};

// An output of a token, which one thread finishes.
struct Result {
  int token;
  int in_group;
  bool exists;
  Epilogue<1> epilogue;

  AW_DEVICE void start(const LinearArguments& args, int group, int turn) {
    const u32 index = turn * kThreads + thread_index();
    token = int(index / kGroupOutputs);
    in_group = int(index % kGroupOutputs);
    const int output = group * kGroupOutputs + in_group, row = block_y() * kTokens + token;
    exists = token < kTokens && row < args.tokens && output < kOutputs;
    if (exists) epilogue.start(args, row, output);
  }

  AW_DEVICE void finish(const Shared& shared, float eps) {
    if (!exists) return;
    float totals[kParts][1] = {};
    AW_UNROLL
    for (int i = 0; i < kParts * kTeam; ++i) {
      const int warp = in_group / kTileOutputs * kTeam + i / kParts;
      float parts[kDepthParts];
      load_run(parts, shared.sums[warp][token][i % kParts * kTileOutputs + in_group % kTileOutputs]);
      AW_UNROLL
      for (float part : parts) totals[i % kParts][0] += part;
    }
    epilogue.finish(totals, kNorm ? norm_factor(shared.tokens, token, eps) : 1.0f);
  }
};

AW_KERNEL unit_matvec(const LinearArguments args) {
  release_next_kernel();
  Shared& shared = shared_memory<Shared, kSharedBytes>();
  Warp warp(shared, args);
  copy_codebook<Shared>();
  await_previous_kernel();
  AW_NO_UNROLL
  for (int first = 0; first < smaller(kTokens, warp.tokens()); first += kTogether)
    round_tokens(shared.tokens, args, first);
  barrier();
  warp.find_tokens();

  AW_NO_UNROLL
  for (int group = block_x(); group < kOutputGroups; group += grid_x()) {
    Result first;
    first.start(args, group, 0);
    warp.multiply_group(group);
    first.finish(shared, args.eps);
    AW_NO_UNROLL
    for (int turn = 1; turn < kTurns && turn * kThreads < warp.tokens() * kGroupOutputs; ++turn) {
      Result later;
      later.start(args, group, turn);
      later.finish(shared, args.eps);
    }
  }
}

}  // namespace anywarp

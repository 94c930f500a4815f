// Takes a prompt's chunks in order. A warp keeps 16 values' rows of a head's memory in float32 registers throughout.
// The grid is blocks of values x heads x sequences. Constants: those of delta_chunk.h, and kStages (1 or 2).
#include "kernels/gpu/attention/delta_chunk.h"

namespace anywarp {

constexpr int kValues = kThreads / kWarpSize * kTile;
constexpr int kChunkTiles = kChunk / kTile;
constexpr int kKeyTiles = kKeyDim / kTile;

struct Stage {
  ChunkFactors factors;
  Element values[kValues][kChunk];
};

struct Shared {
  Stage stages[kStages];
};

template <int kBytes>
AW_DEVICE void copy_bytes_async(void* to, const void* from) {
  for (int i = thread_index(); i < kBytes / int(sizeof(Vector)); i += kThreads)
    copy_async(static_cast<Vector*>(to) + i, static_cast<const Vector*>(from) + i, true);
}

AW_DEVICE void fetch(Stage& stage, const Chunk& chunk) {
  copy_bytes_async<sizeof stage.factors>(&stage.factors, &chunk.factors);
  copy_bytes_async<sizeof stage.values>(stage.values, chunk.values[block_x() * kValues]);
  commit_copies();
}

AW_KERNEL delta_scan(const DeltaArguments args) {
  begin_kernel();
  Shared& shared = shared_memory<Shared, kSharedBytes>();
  const SequenceSpan sequence = args.sequences[args.first_sequence + block_z()];
  const StateRows state = args.state_rows[args.first_sequence + block_z()];
  const int head = block_y(), warp_value = warp_index() * kTile, first_value = block_x() * kValues + warp_value;
  const int chunks = divide_up(sequence.token_count, kChunk);
  fetch(shared.stages[0], chunk_of(args, sequence, 0, head));

  Tile memory[1][kKeyTiles] = {};
  if (sequence.cached > 0) {
    AW_UNROLL
    for (int i = 0; i < kTileShare; ++i) {
      const float* from = memory_of(args, state.from, head, first_value + Unit::row(i)) + Unit::col(i);
      AW_UNROLL
      for (int n = 0; n < kKeyTiles; ++n) memory[0][n].share[i] = from[n * kTile];
    }
  }

  AW_NO_UNROLL
  for (int chunk = 0; chunk < chunks; ++chunk) {
    await_copies<0>();
    barrier();
    const Stage& stage = shared.stages[chunk % kStages];
    const bool more = chunk + 1 < chunks;
    if (kStages > 1 && more) fetch(shared.stages[(chunk + 1) % kStages], chunk_of(args, sequence, chunk + 1, head));

    Tile probed[1][2 * kChunkTiles] = {};
    multiply_chained(probed, memory, stage.factors.probes[0]);
    Tile errors[1][kChunkTiles], recalled[1][kChunkTiles], changes[1][kChunkTiles] = {};
    AW_UNROLL
    for (int n = 0; n < kChunkTiles; ++n) {
      AW_UNROLL
      for (int i = 0; i < kTileShare; ++i) {
        errors[0][n].share[i] =
            probed[0][n].share[i] + to_float(stage.values[warp_value + Unit::row(i)][n * kTile + Unit::col(i)]);
        recalled[0][n].share[i] = probed[0][kChunkTiles + n].share[i];
      }
    }
    multiply_chained(changes, errors, stage.factors.solver[0]);
    multiply_chained(recalled, changes, stage.factors.scores[0]);
    const float decay = stage.factors.decay;
    AW_UNROLL
    for (int i = 0; i < kKeyTiles * kTileShare; ++i) memory[0][i / kTileShare].share[i % kTileShare] *= decay;
    multiply_chained(memory, changes, stage.factors.keys[0]);

    float* out =
        args.recalled + i64(sequence.first_token + chunk * kChunk) * kValueWidth + head * kValueDim + first_value;
    AW_UNROLL
    for (int i = 0; i < kChunkTiles * kTileShare; ++i) {
      const int token = i / kTileShare * kTile + Unit::col(i % kTileShare);
      if (chunk * kChunk + token < sequence.token_count)
        out[token * kValueWidth + Unit::row(i % kTileShare)] = recalled[0][i / kTileShare].share[i % kTileShare];
    }
    if (kStages == 1 && more) {
      barrier();
      fetch(shared.stages[0], chunk_of(args, sequence, chunk + 1, head));
    }
  }

  AW_UNROLL
  for (int i = 0; i < kTileShare; ++i) {
    float* to = memory_of(args, state.to, head, first_value + Unit::row(i)) + Unit::col(i);
    AW_UNROLL
    for (int n = 0; n < kKeyTiles; ++n) to[n * kTile] = memory[0][n].share[i];
  }
}

}  // namespace anywarp

// A quantised weight times a few dozen tokens, on matrix units. Weights are dequantised in registers, straight into the
// A operand, and never pass through shared memory.
//
// The order of k does not change a dot product. So each of the lanes that share a row takes a whole chunk of it, and
// the same chunk of x. A block computes kRowTiles tiles of rows, and its warps split the columns. The grid is blocks of
// rows x groups of kTokenTiles tiles of tokens.
// Constants: those of packed.h and epilogue.h, and Element (of x), kScale, kRowTiles, kTokenTiles.
#include "kernels/gpu/gemm/epilogue.h"
#include "kernels/gpu/quant/packed.h"
#include "kernels/gpu/quant/tiled_rows.h"
#include "kernels/gpu/tile.h"

namespace anywarp {

constexpr int kWarps = kThreads / kWarpSize;
constexpr int kSteps = (kChunks + kDepthParts - 1) / kDepthParts;
constexpr int kStride = (kCols + kTiledColumns - 1) / kTiledColumns * kTiledColumns;
constexpr int kOutputTiles = kRowTiles / kParts;
constexpr int kPiece = kDepthShare < 8 ? 8 : kDepthShare;  // columns of x that a lane loads at once
static_assert(kThreads == kTile * kTile, "a thread finishes one element of a tile");

using Chunks = Chunk[kRowTiles][Unit::kOperandRows];
using Sums = Tile[kTokenTiles][kRowTiles];

struct Shared {
  float sums[kWarps][kRowTiles][kTile][kTile + 1];  // by token, then row
};

// Rows and chunks past the end repeat the last ones. Such rows are never stored, and such chunks are multiplied by
// zeros in x.
AW_DEVICE void fetch_step(Chunks& to, const void* weight, int step) {
  const int chunk = smaller(step * kDepthParts + Unit::depth_part(), kChunks - 1);
  AW_UNROLL
  for (int i = 0; i < kRowTiles * Unit::kOperandRows; ++i) {
    const int tile = i / Unit::kOperandRows, slot = i % Unit::kOperandRows;
    const int output = (block_x() * kOutputTiles + tile % kOutputTiles) * kTile + Unit::operand_row(slot);
    to[tile][slot].fetch(weight, tile / kOutputTiles * kOutputs + smaller(output, kOutputs - 1), chunk);
  }
}

// Loads the B operands: the columns from `col` on, in each chunk of a step. `x` is a tile of tokens.
template <class U = Unit>
AW_DEVICE void load_right(Unit::Operand (&right)[kPiece / kDepthShare], const Element* x, int tokens, int step,
                          int col) {
  if constexpr (U::kOperandsAlike) {
    const int chunk = step * kDepthParts + Unit::depth_part();
    AW_UNROLL
    for (int slot = 0; slot < Unit::kOperandRows; ++slot) {
      const int token = Unit::right_row(slot);
      AW_UNROLL
      for (int first = 0; first < kPiece; first += 8) {
        const Vector loaded = load_or_zero(
            x + tiled_offset(token, chunk * kChunk, kStride) + tiled_offset(0, col + first, kStride), token < tokens);
        AW_UNROLL
        for (int i = first; i < first + 8; i += 2)
          right[i / kDepthShare].word[Unit::b_word(slot, i % kDepthShare / 2)] = loaded.word[i % 8 / 2];
      }
    }
  } else {
    AW_UNROLL
    for (int i = 0; i < kPiece; ++i) {
      const int at = i % kDepthShare, token = U::b_col(at), chunk = step * kDepthParts + U::b_part(at);
      const u32 bits =
          token < tokens ? x[tiled_offset(token, chunk * kChunk + col + i - at + U::b_place(at), kStride)].bits : 0;
      u32& word = right[i / kDepthShare].word[at / 2];
      word = at % 2 == 0 ? bits : word | bits << 16;
    }
  }
}

AW_DEVICE void multiply_step(Sums& sums, const Chunks& weights, const Element* x, int tokens, int step) {
  AW_UNROLL
  for (int col = 0; col < kChunk; col += kPiece) {
    Unit::Operand right[kTokenTiles][kPiece / kDepthShare];
    AW_UNROLL
    for (int n = 0; n < kTokenTiles; ++n) load_right(right[n], x + n * kTile * kStride, tokens - n * kTile, step, col);
    AW_UNROLL
    for (int i = 0; i < kPiece / kDepthShare * kRowTiles; ++i) {
      const int depth = i / kRowTiles, m = i % kRowTiles;
      Unit::Operand left;
      AW_UNROLL
      for (int j = 0; j < Unit::kOperandRows * kDepthShare; j += 2) {
        const Chunk& chunk = weights[m][j / kDepthShare];
        const int at = col + depth * kDepthShare + j % kDepthShare;
        left.word[Unit::a_word(j / kDepthShare, j % kDepthShare / 2)] =
            pack<Element>(chunk.weight(at), chunk.weight(at + 1));
      }
      AW_UNROLL
      for (int n = 0; n < kTokenTiles; ++n) Unit::multiply(Element{}, sums[n][m].share, left, right[n][depth]);
    }
  }
}

AW_DEVICE void finish_tokens(Shared& shared, const LinearArguments& args, const Tile (&sums)[kRowTiles],
                             int first_token) {
  AW_UNROLL
  for (int i = 0; i < kRowTiles * kTileShare; ++i) {
    const int m = i / kTileShare, at = i % kTileShare;
    shared.sums[warp_index()][m][Unit::col(at)][Unit::row(at)] = sums[m].share[at];
  }
  barrier();
  const int col = thread_index() / kTile, row = thread_index() % kTile, token = first_token + col;
  AW_UNROLL
  for (int tile = 0; tile < kOutputTiles; ++tile) {
    const int output = (block_x() * kOutputTiles + tile) * kTile + row;
    if (token >= args.tokens || output >= kOutputs) continue;
    Epilogue<1> epilogue;
    epilogue.start(args, token, output);
    float totals[kParts][1] = {};
    AW_UNROLL
    for (int i = 0; i < kWarps * kParts; ++i)
      totals[i % kParts][0] += shared.sums[i / kParts][i % kParts * kOutputTiles + tile][col][row];
    epilogue.finish(totals, kScale ? args.scales[token] : 1.0f);
  }
  barrier();
}

AW_KERNEL packed_matmul(LinearArguments args) {
  release_next_kernel();
  if (!enter_group<Element, kStride>(args)) return;
  Chunks even, odd;  // double buffering: one loads while the other is used
  fetch_step(even, args.weight, warp_index());
  fetch_step(odd, args.weight, warp_index() + kWarps);
  await_previous_kernel();

  const int first_token = block_y() * kTokenTiles * kTile;
  const Element* x = static_cast<const Element*>(args.x) + i64(first_token) * kStride;
  Sums sums = {};
  AW_NO_UNROLL
  for (int step = warp_index(); step < kSteps; step += 2 * kWarps) {
    multiply_step(sums, even, x, args.tokens - first_token, step);
    if (step + kWarps >= kSteps) break;
    if (step + 2 * kWarps < kSteps) fetch_step(even, args.weight, step + 2 * kWarps);
    multiply_step(sums, odd, x, args.tokens - first_token, step + kWarps);
    if (step + 3 * kWarps < kSteps) fetch_step(odd, args.weight, step + 3 * kWarps);
  }
  AW_UNROLL
  for (int n = 0; n < kTokenTiles; ++n)
    finish_tokens(shared_memory<Shared, kSharedBytes>(), args, sums[n], first_token + n * kTile);
}

}  // namespace anywarp

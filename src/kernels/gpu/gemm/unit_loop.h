// The main loop of a matmul on matrix units, for weights of any encoding.
//
// Weights go from memory straight into registers, and are decoded there into the A operand. Each warp has rows of its
// own. x is the B operand: the block keeps it in shared memory, kDepth columns (a step) at a time.
//
// The order of k does not change a dot product. So each of the lanes that share a row takes whole chunks of it, and the
// same chunks of x. A Decoder holds one chunk: it has kColumns, kRegisters, fetch(weight, row, chunk) and
// pair<Element>(col). With int8 an Element is two columns, the sums are integers, and the Decoder also has
// row_scale(weight, row).
//
// Constants: those of unit_tiles.h and unit_stage.h, and kWeightRegisters (a lane's, for weights that are on their
// way), kSplit, kFreshWeight (as in matvec.h).
#pragma once

#include "kernels/gpu/gemm/unit_stage.h"

namespace anywarp {

using Sums = SumTile<Element>[kRowTiles][kTokenTiles];

template <class Decoder>
class UnitLoop {
 public:
  static AW_DEVICE void run(LinearArguments& args) {
    release_next_kernel();
    if (!enter_group<Element, kStride>(args)) return;
    if (kFreshWeight) await_previous_kernel();
    const int token_blocks = divide_up(args.tokens, kBlockTokens);
    const int block_steps = kSplit ? args.block_steps : kSteps;
    const int end = smaller((block_x() + 1) * block_steps, token_blocks * kOutputBlocks * kSteps);
    AW_NO_UNROLL
    for (int at = block_x() * block_steps; at < end;) {
      const int tile = at / kSteps, stop = smaller(end, (tile + 1) * kSteps);
      const Corner corner = corner_of(tile, args.tokens);
      Sums sums = {};
      accumulate(sums, args, corner, at - tile * kSteps, stop - tile * kSteps);
      RowScales scales;
      if constexpr (kIntegers) load_scales(scales, args.weight, corner.output + warp_index() * kWarpOutputs);
      AW_UNROLL
      for (int n = 0; n < kTokenTiles; ++n) {
        if (corner.token + n * kTile >= args.tokens) break;
        RowSums totals;
        AW_UNROLL
        for (int i = 0; i < kRowTiles * kTileShare; ++i) {
          const int m = i / kTileShare, own = i % kTileShare;
          totals[m].share[own] = float(sums[m][n].share[own]);
          if constexpr (kIntegers) totals[m].share[own] *= scales[m][Unit::row_slot(own)];
        }
        if (kSplit && stop - at < kSteps) {
          store_partial(partial_sums(args, block_x(), tile, n), totals);
        } else {
          RowEpilogue(args, {corner.token + n * kTile, corner.output}).finish(totals);
        }
      }
      if (!kSplit) break;
      at = stop;
      barrier();  // the next tile reuses the stages
    }
  }

 private:
  static constexpr bool kIntegers = kSame<Element, i8x2>;
  static constexpr int kChunkColumns = Decoder::kColumns;
  using Layout = StageLayout<kChunkColumns>;
  using XCopy = typename Layout::Copy;
  using RowScales = float[kRowTiles][Unit::kRows];
  static constexpr int kLaneChunks = kLaneColumns / kChunkColumns;
  using Weights = Decoder[kRowTiles][Unit::kOperandRows][kLaneChunks];
  static constexpr int kFitting =
      kWeightRegisters / (kRowTiles * Unit::kOperandRows * kLaneChunks * Decoder::kRegisters);
  static constexpr int kAhead = kFitting < 1 ? 1 : kFitting < 4 ? kFitting : 4;  // steps of weights in registers
  // Where loads complete in order, the compiler can count them only if no branch skips one. So there none is
  // conditional, and weights are fetched after x, whose wait would drain them.
  static constexpr int kLate = kLoadsInOrder && kAhead > 1 ? 1 : 0;  // steps that a refill is put off
  static constexpr int kCopies = kStages - 1;                        // steps of x on their way

  // Rows and chunks past the end repeat the last ones. Such rows are never stored, and such chunks meet zeros in x.
  static AW_DEVICE void fetch_weights(Weights& to, const void* weight, int first_output, int step) {
    AW_UNROLL
    for (int i = 0; i < kRowTiles * Unit::kOperandRows * kLaneChunks; ++i) {
      const int own = i % kLaneChunks, slot = i / kLaneChunks % Unit::kOperandRows;
      const int tile = i / kLaneChunks / Unit::kOperandRows;
      // Whatever is known at compile time is added last, and becomes an offset in the instruction.
      const int known = tile / kParts * kTile + Unit::operand_row(slot) - Unit::operand_row(0);
      const int output = first_output + Unit::operand_row(0);
      const i64 row = kOutputs % kBlockOutputs == 0 ? i64(output) + known : smaller(output + known, kOutputs - 1);
      const int chunk = step * (kDepth / kChunkColumns) + Unit::depth_part();
      to[tile][slot][own].fetch(weight, row + tile % kParts * kOutputs,
                                kStride % kDepth == 0
                                    ? i64(chunk) + own * kDepthParts
                                    : smaller(chunk + own * kDepthParts, kStride / kChunkColumns - 1));
    }
  }

  template <class D = Decoder>
  static AW_DEVICE void load_scales(RowScales& scales, const void* weight, int first_output) {
    AW_UNROLL
    for (int i = 0; i < kRowTiles * kTileShare; ++i) {
      const int m = i / kTileShare, own = i % kTileShare;
      const int output = smaller(first_output + m / kParts * kTile + Unit::row(own), kOutputs - 1);
      scales[m][Unit::row_slot(own)] = D::row_scale(weight, output + m % kParts * kOutputs);
    }
  }

  static AW_DEVICE void multiply_piece(Sums& sums, const Weights& weights, const Stage& stage, int own) {
    constexpr int kDepths = kPiece / kDepthShare;
    Unit::Operand left[kRowTiles * kDepths];
    AW_UNROLL
    for (int i = 0; i < kRowTiles * Unit::kOperandRows * kPiece; i += 2) {
      const int m = i / kPiece / Unit::kOperandRows, slot = i / kPiece % Unit::kOperandRows, col = i % kPiece;
      left[m * kDepths + col / kDepthShare].word[Unit::a_word(slot, col % kDepthShare / 2)] =
          weights[m][slot][(own + col) / kChunkColumns].template pair<Element>((own + col) % kChunkColumns);
    }
    AW_UNROLL
    for (int n = 0; n < kTokenTiles; ++n) {
      Unit::Operand right[kDepths];
      Layout::load_right(right, stage, n * kTile, own);
      AW_UNROLL
      for (int i = 0; i < kDepths * kRowTiles; ++i) {
        const int depth = i / kRowTiles, m = i % kRowTiles;
        Unit::multiply(Element{}, sums[m][n].share, left[m * kDepths + depth], right[depth]);
      }
    }
  }

  static AW_DEVICE void accumulate(Sums& sums, const LinearArguments& args, Corner corner, int first, int end) {
    Stage* const stages = shared_memory<Stage[kStages], kSharedBytes>();
    const int first_output = corner.output + warp_index() * kWarpOutputs;
    Weights weights[kAhead];
    AW_UNROLL
    for (int i = 0; i < kAhead - kLate; ++i)
      fetch_weights(weights[i], args.weight, first_output, smaller(first + i, end - 1));
    await_previous_kernel();

    XCopy copy{static_cast<const Element*>(args.x) + i64(corner.token) * kStride, args.tokens - corner.token};
    AW_UNROLL
    for (int stage = 0; stage < kCopies; ++stage) {
      AW_UNROLL
      for (int phase = 0; phase < XCopy::kPhases; ++phase) {
        if (first + stage >= end) break;
        copy.start(stages[stage], first + stage, phase);
        copy.end(stages[stage], first + stage, phase);
      }
      commit_copies();
    }

    int ready = 0, spare = kCopies;
    AW_NO_UNROLL
    for (int round = first; round < end; round += kAhead) {
      AW_UNROLL
      for (int i = 0; i < kAhead; ++i) {
        const int step = round + i;
        if (step >= end) break;
        await_copies<kCopies - 1>();
        barrier();
        // Past the end it copies zeros, or the last step again. That keeps a branch out of the loop.
        const int next = AW_USE_ASYNC_COPY ? step + kCopies : smaller(step + kCopies, end - 1);
        if (AW_USE_ASYNC_COPY && next >= end) copy.tokens = 0;
        const auto refill = [&] {
          const int wanted = step + kAhead - kLate;
          if (kLoadsInOrder || wanted < end)
            fetch_weights(weights[(i + kAhead - kLate) % kAhead], args.weight, first_output,
                          kLoadsInOrder ? smaller(wanted, end - 1) : wanted);
        };
        constexpr int kPhasePieces = kPieces / XCopy::kPhases;
        AW_UNROLL
        for (int piece = 0; piece < kPieces; ++piece) {
          if (piece % kPhasePieces == 0) copy.start(stages[spare], next, piece / kPhasePieces);
          if (kLate && piece == 0) refill();
          if (piece % kPhasePieces == 0) keep_order();
          multiply_piece(sums, weights[i], stages[ready], piece * kPiece);
          if ((piece + 1) % kPhasePieces != 0) continue;
          keep_order();
          copy.end(stages[spare], next, piece / kPhasePieces);
        }
        commit_copies();
        if (!kLate) refill();
        spare = ready;
        ready = ready + 1 == kStages ? 0 : ready + 1;
      }
    }
    await_copies<0>();
  }

  static AW_DEVICE void store_partial(float* to, const RowSums& sums) {
    AW_UNROLL
    for (int quad = 0; quad < kRowQuads; ++quad) {
      const float* const own = sums[quad * 4 / kTileShare].share + quad * 4 % kTileShare;
      store_run(to + quad * kThreads * 4, {own[0], own[1], own[2], own[3]});
    }
  }
};

}  // namespace anywarp

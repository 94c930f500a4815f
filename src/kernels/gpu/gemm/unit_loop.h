// The main loop of a matmul on matrix units, for weights of any encoding.
//
// Weights go from memory straight into registers, and are decoded there into the A operand. Each warp has rows of its
// own. x is the B operand: the block keeps it in shared memory, kDepth columns (a step) at a time.
//
// The order of k does not change a dot product. So each of the lanes that share a row takes whole chunks of it, and the
// same chunks of x. A Decoder holds one chunk: it has kColumns, kRegisters, fetch(weight, row, chunk) and
// pair<Element>(col).
//
// Constants: those of unit_tiles.h, and Element (of x), kStages (of x), kWeightRegisters (a lane's, for weights that
// are on their way), kSplit, kFreshWeight (as in matvec.h).
#pragma once

#include "kernels/gpu/gemm/unit_tiles.h"

namespace anywarp {

constexpr int kLaneColumns = kDepth / kDepthParts;         // of a step
constexpr int kPiece = kDepthShare < 8 ? 8 : kDepthShare;  // columns of x that a lane loads at once
constexpr int kPieces = kLaneColumns / kPiece;
constexpr int kRowVectors = kDepth / 8;
static_assert(kThreads % kRowVectors == 0, "a thread copies one column of Vectors");

using Sums = RowSums[kTokenTiles];

struct Stage {
  Vector x[kBlockTokens][kRowVectors];
};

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
      AW_UNROLL
      for (int n = 0; n < kTokenTiles; ++n) {
        if (corner.token + n * kTile >= args.tokens) break;
        if (kSplit && stop - at < kSteps) {
          store_partial(partial_sums(args, block_x(), tile, n), sums[n]);
        } else {
          RowEpilogue(args, {corner.token + n * kTile, corner.output}).finish(sums[n]);
        }
      }
      if (!kSplit) break;
      at = stop;
      barrier();  // the next tile reuses the stages
    }
  }

 private:
  static constexpr int kChunkColumns = Decoder::kColumns;
  static constexpr int kLaneChunks = kLaneColumns / kChunkColumns;
  using Weights = Decoder[kRowTiles][Unit::kOperandRows][kLaneChunks];
  static constexpr int kFitting =
      kWeightRegisters / (kRowTiles * Unit::kOperandRows * kLaneChunks * Decoder::kRegisters);
  static constexpr int kAhead = kFitting < 1 ? 1 : kFitting < 4 ? kFitting : 4;  // steps of weights in registers
  // Where loads complete in order, the compiler can count them only if no branch skips one. So there none is
  // conditional, and weights are fetched after x, whose wait would drain them.
  static constexpr int kLate = kLoadsInOrder && kAhead > 1 ? 1 : 0;  // steps by which a refill is put off

  // Where in its row of a stage a Vector lies. This keeps both the copies and the operand loads free of bank conflicts.
  static AW_DEVICE int swizzled(u32 token, u32 vector) {
    const u32 turn =
        kChunkColumns == 8 ? (token & 1) * 4 | (token >> 1 & 3) : (token & 1) * 2 | (token >> 1 & 1) | (token & 4);
    return int(vector ^ (vector >> 3 & 1) ^ turn);
  }

  // The column in a step that is the `own`th of the lanes with that depth part.
  static AW_DEVICE int column_of(int part, int own) {
    return (own / kChunkColumns * kDepthParts + part) * kChunkColumns + own % kChunkColumns;
  }

  // Brings a step of x into a stage, a phase at a time. Without asynchronous copies it waits in registers between
  // start() and end(), while the warp multiplies.
  struct XCopy {
    static constexpr int kRowsAtOnce = kThreads / kRowVectors;
    static constexpr int kTurns = divide_up(kBlockTokens, kRowsAtOnce);
    // Large tiles leave few registers, and the fewest where a lane holds whole rows of the operands.
    static constexpr int kWanted = kTurns <= 4 ? 1 : kDepthParts == 1 ? 4 : 2;
    static constexpr int kPhases = kWanted < kPieces ? kWanted : kPieces;
    static constexpr int kPhaseTurns = divide_up(kTurns, kPhases);

    const Element* x;  // the block's first token
    int tokens;        // from that one on
    Vector held[kPhaseTurns];

    static AW_DEVICE bool has_column(int step) { return kStride % kDepth == 0 || step * kDepth + own_col() < kStride; }

    static AW_DEVICE int own_row() { return int(u32(thread_index()) / kRowVectors); }
    static AW_DEVICE int own_col() { return int(u32(thread_index()) % kRowVectors * 8); }

    // Calls visit(turn, rows after this thread's first, place in the stage).
    template <class Visit>
    static AW_DEVICE void for_own(Stage& stage, int phase, Visit visit) {
      AW_UNROLL
      for (int turn = 0; turn < kPhaseTurns; ++turn) {
        const int first = (phase * kPhaseTurns + turn) * kRowsAtOnce;
        if (first + kRowsAtOnce <= kBlockTokens || first + own_row() < kBlockTokens)
          visit(turn, first, (stage.x + first)[own_row()] + swizzled(first % 8 + own_row(), own_col() / 8));
      }
    }

    AW_DEVICE void start(Stage& stage, int step, int phase) {
      for_own(stage, phase, [&](int turn, int row, Vector* to) {
        if constexpr (AW_USE_ASYNC_COPY) {
          const Element* own = x + i64(own_row()) * kStride + own_col();
          copy_async(to, own + step * kDepth + row * kStride, row < tokens - own_row() && has_column(step));
        } else {  // tokens past the end repeat the last one
          const u32 first = smaller(own_row() + row, tokens - 1) * kStride;
          const u32 bytes = (first + (has_column(step) ? step * kDepth + own_col() : 0)) * u32(sizeof(Element));
          held[turn] = load_vector(reinterpret_cast<const char*>(x) + bytes);  // 32 bits save a register each
        }
      });
    }

    AW_DEVICE void end(Stage& stage, int step, int phase) {
      if constexpr (!AW_USE_ASYNC_COPY)
        for_own(stage, phase, [&](int turn, int, Vector* to) {
          AW_UNROLL
          for (u32& word : held[turn].word) word = has_column(step) ? word : 0;
          store_vector(to, held[turn]);
        });
    }
  };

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

  // The B operands for one tile of tokens, and a lane's kPiece columns from `own` on.
  template <class U = Unit>
  static AW_DEVICE void load_right(Unit::Operand (&right)[kPiece / kDepthShare], const Stage& stage, int first_token,
                                   int own) {
    if constexpr (U::kOperandsAlike) {
      AW_UNROLL
      for (int i = 0; i < Unit::kOperandRows * kPiece; i += 8) {
        const int slot = i / kPiece, first = i % kPiece, token = Unit::right_row(slot);
        const int place =
            swizzled(token, column_of(Unit::depth_part(), 0) / 8) ^ swizzled(0, column_of(0, own + first) / 8);
        const Vector loaded = (stage.x + first_token)[token][place];
        AW_UNROLL
        for (int j = first; j < first + 8; j += 2)
          right[j / kDepthShare].word[Unit::b_word(slot, j % kDepthShare / 2)] = loaded.word[j % 8 / 2];
      }
    } else {
      AW_UNROLL
      for (int i = 0; i < kPiece; ++i) {
        const int at = i % kDepthShare, token = U::b_col(at);
        const int col = column_of(U::b_part(at), own + i - at + U::b_place(at));
        const u32 bits = reinterpret_cast<const u16*>(&stage.x[first_token + token][swizzled(token, col / 8)])[col % 8];
        u32& word = right[i / kDepthShare].word[at / 2];
        word = at % 2 == 0 ? bits : word | bits << 16;
      }
    }
  }

  static AW_DEVICE void multiply_piece(Sums& sums, const Weights& weights, const Stage& stage, int own) {
    constexpr int kDepths = kPiece / kDepthShare;
    Unit::Operand left[kRowTiles][kDepths];
    AW_UNROLL
    for (int i = 0; i < kRowTiles * Unit::kOperandRows * kPiece; i += 2) {
      const int m = i / kPiece / Unit::kOperandRows, slot = i / kPiece % Unit::kOperandRows, col = i % kPiece;
      left[m][col / kDepthShare].word[Unit::a_word(slot, col % kDepthShare / 2)] =
          weights[m][slot][(own + col) / kChunkColumns].template pair<Element>((own + col) % kChunkColumns);
    }
    AW_UNROLL
    for (int n = 0; n < kTokenTiles; ++n) {
      Unit::Operand right[kDepths];
      load_right(right, stage, n * kTile, own);
      AW_UNROLL
      for (int i = 0; i < kDepths * kRowTiles; ++i) {
        const int depth = i / kRowTiles, m = i % kRowTiles;
        Unit::multiply(Element{}, sums[n][m].share, left[m][depth], right[depth]);
      }
    }
  }

  static AW_DEVICE void accumulate(Sums& sums, const LinearArguments& args, Corner corner, int first, int end) {
    auto& stages = shared_memory<Stage[kStages], kSharedBytes>();
    const int first_output = corner.output + warp_index() * kWarpOutputs;
    Weights weights[kAhead];
    AW_UNROLL
    for (int i = 0; i < kAhead - kLate; ++i)
      fetch_weights(weights[i], args.weight, first_output, smaller(first + i, end - 1));
    await_previous_kernel();

    XCopy copy{static_cast<const Element*>(args.x) + i64(corner.token) * kStride, args.tokens - corner.token};
    AW_UNROLL
    for (int stage = 0; stage < kStages - 1; ++stage) {
      AW_UNROLL
      for (int phase = 0; phase < XCopy::kPhases; ++phase) {
        if (first + stage >= end) break;
        copy.start(stages[stage], first + stage, phase);
        copy.end(stages[stage], first + stage, phase);
      }
      commit_copies();
    }

    int ready = 0, spare = kStages - 1;
    AW_NO_UNROLL
    for (int round = first; round < end; round += kAhead) {
      AW_UNROLL
      for (int i = 0; i < kAhead; ++i) {
        const int step = round + i;
        if (step >= end) break;
        await_copies<kStages - 2>();
        barrier();
        // Past the end it copies zeros, or the last step again. That keeps a branch out of the loop.
        const int next = AW_USE_ASYNC_COPY ? step + kStages - 1 : smaller(step + kStages - 1, end - 1);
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

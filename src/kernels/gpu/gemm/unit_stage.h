// How unit_loop.h keeps x in shared memory: kStages stages, each with one step of the block's tokens.
// Constants: those of unit_tiles.h, and Element (of x), kStages.
#pragma once

#include "kernels/gpu/gemm/unit_tiles.h"

namespace anywarp {

constexpr int kLaneColumns = kDepth / kDepthParts;         // of a step
constexpr int kPiece = kDepthShare < 8 ? 8 : kDepthShare;  // columns of x that a lane loads at once
constexpr int kPieces = kLaneColumns / kPiece;
constexpr int kRowVectors = kDepth / 8;
static_assert(kThreads % kRowVectors == 0, "a thread copies one column of Vectors");

struct Stage {
  Vector x[kBlockTokens][kRowVectors];
};

// For weights of which a lane takes kChunkColumns side by side.
template <int kChunkColumns>
struct StageLayout {
  // Where in its row of a stage a Vector lies. This keeps both the copies and the operand loads free of bank conflicts.
  static AW_DEVICE int swizzled(u32 token, u32 vector) {
    const u32 turn = kChunkColumns == 8    ? (token & 1) * 4 | (token >> 1 & 3)
                     : kChunkColumns == 16 ? token & 7
                                           : (token & 1) * 2 | (token >> 1 & 1) | (token & 4);
    return int(vector ^ (vector >> 3 & 1) ^ turn);
  }

  // The column in a step that is the `own`th of the lanes with that depth part.
  static AW_DEVICE int column_of(int part, int own) {
    return (own / kChunkColumns * kDepthParts + part) * kChunkColumns + own % kChunkColumns;
  }

  // Brings a step of x into a stage, a phase at a time. Without asynchronous copies it waits in registers between
  // start() and end(), while the warp multiplies.
  struct Copy {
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

    static AW_DEVICE Vector* place(Stage& stage, int first) {
      return (stage.x + first)[own_row()] + swizzled(first % 8 + own_row(), own_col() / 8);
    }

    // Calls visit(turn, rows after this thread's first, place in the stage).
    template <class Visit>
    static AW_DEVICE void for_own(Stage& stage, int phase, Visit visit) {
      AW_UNROLL
      for (int turn = 0; turn < kPhaseTurns; ++turn) {
        const int first = (phase * kPhaseTurns + turn) * kRowsAtOnce;
        if (first + kRowsAtOnce <= kBlockTokens || first + own_row() < kBlockTokens)
          visit(turn, first, place(stage, first));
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
};

}  // namespace anywarp

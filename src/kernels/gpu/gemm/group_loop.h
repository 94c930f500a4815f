// The main loop of a matmul on cards that have bulk copies and whose warps multiply in groups, for weights of any
// encoding.
//
// Two warps only copy (group_stages.h). The others take their rows of the weight from shared memory, decode them in
// registers into the A operand, and multiply by x where it lies. A warp decodes its next piece while the last is
// multiplied. A Reader has operand(stage, step, first row, m, k); for integers also row_scale(weight, row), and for FP8
// step_scale(stage, step, row).
// Constants: those of group_stages.h and group_results.h, and Element (of x), kFixup (group_fixup.h follows).
#pragma once

#include "kernels/gpu/gemm/group_results.h"
#include "kernels/gpu/gemm/group_stages.h"

namespace anywarp {

// For weights that the instruction takes as they are.
struct PlainReader {
  AW_DEVICE Unit::Operand operand(WeightStage& stage, int, int first_row, int, int k) const {
    return Operands::a_at([&](int row, int col) {
      return stage.codes(k / kPanelColumns, first_row + row, 2 * (k % kPanelColumns + col));
    });
  }
};

// For the decoders of unit_loop.h. Each of the four lanes that share a row takes whole chunks, a quarter of each panel.
// The instruction cannot follow that order of k, so unit_operand.h has put x into it.
template <class Decoder>
struct ChunkReader : Decoder {
  static constexpr int kChunkBytes = sizeof(Decoder::low);
  static constexpr int kRun = kCodePanelBytes / 4 / kChunkBytes;  // a lane's chunks in a panel

  Decoder chunks[kRowTiles][2];

  AW_DEVICE Unit::Operand operand(WeightStage& stage, int step, int first_row, int m, int k) {
    const int col = k / 4 % Decoder::kColumns;
    Unit::Operand left;
    AW_UNROLL
    for (int slot = 0; slot < 2; ++slot) {
      if (col == 0) read(chunks[m][slot], stage, step, first_row + Unit::operand_row(slot), k / 4 / Decoder::kColumns);
      AW_UNROLL
      for (int pair = 0; pair < 2; ++pair)
        left.word[Unit::a_word(slot, pair)] = chunks[m][slot].template pair<Element>(col + 2 * pair);
    }
    return left;
  }

  static AW_DEVICE void read(Decoder& chunk, WeightStage& stage, int step, int row, int own) {
    constexpr int kWords = kChunkBytes < 16 ? kChunkBytes / 4 : 4;
    const int in_panel = Unit::depth_part() * kRun + own % kRun;
    AW_UNROLL
    for (int first = 0; first < kChunkBytes / 4; first += kWords) {
      const auto words =
          *reinterpret_cast<const Words<kWords>*>(stage.codes(own / kRun, row, in_panel * kChunkBytes + 4 * first));
      AW_UNROLL
      for (int i = 0; i < kWords; ++i) chunk.low.word[first + i] = words.word[i];
    }
    if constexpr (kSideBytes > 0) {
      const auto side = [&](int plane) {
        return stage.side(plane) + row * WeightStage::width(plane) + (side_start(plane, step) & 15);
      };
      chunk.fetch_sides(side(kHighPlane), side(kSubsPlane), side(kScalesPlane), own / kRun * 4 * kRun + in_panel);
    }
  }

  static AW_DEVICE int side_start(int plane, int step) {
    const u32 chunk = step * (kDepth / Decoder::kColumns);
    return plane == kHighPlane   ? Decoder::high_at(chunk)
           : plane == kSubsPlane ? Decoder::subs_at(chunk)
                                 : Decoder::scales_at(chunk);
  }
};

template <class Reader>
class GroupLoop {
 public:
  static AW_DEVICE void run(const GroupArguments& args) {
    constexpr bool kMovesRegisters = kThreads == (kWarps + Group::kWarps) * kWarpSize;
    release_next_kernel();
    Stages& stages = aligned_shared_memory<Stages, kSharedBytes>();
    if (thread_index() == 0) {
      Bulk::prefetch(args.codes);
      stages.weight_ring.init(kWarps);
      stages.x_ring.init(kWarps);
      Bulk::end_init();
    }
    barrier();
    const int role = Bulk::role();
    if (role >= kWarps) {
      if (kMovesRegisters) Bulk::give_registers();
      if (role == kWarps) copy_weights<Reader>(stages, args);
      if (role == kWarps + 1) copy_x(stages, args);
    } else {
      if (kMovesRegisters) Bulk::take_registers();
      multiply_all(stages, args);
    }
  }

 private:
  using Sums = SumTile<Element>[kRowTiles][kTokenTiles];
  using XOperand = Group::Operand<kBlockTokens, kXDepth>;
  // Columns that are decoded and multiplied together. With only one piece in a step, the assembler would let the next
  // overwrite the operands of a product that still runs.
  static constexpr int kPiece = kRowTiles == 1 && kDepth > kPanelColumns ? kPanelColumns : kPanelColumns / 2;

  struct Cursors {
    RingCursor<kWeightStages> weights;
    RingCursor<kXStages> x;
  };

  static AW_DEVICE void multiply_all(Stages& stages, const GroupArguments& args) {
    await_previous_kernel();
    Cursors at{{stages.weight_ring}, {stages.x_ring}};
    Work work;
    for (WorkList list(args); list.next(work);) {
      float row_scales[kRowTiles][2];
      if constexpr (kSame<Element, i8x2>) load_row_scales(row_scales, args.linear, work);
      Sums sums = {};
      settle(sums);
      AW_NO_UNROLL
      for (int step = work.first; step < work.end; ++step) {
        if constexpr (kSame<Element, f8x2>) {
          add_scaled_step(sums, stages, at, step);
        } else {
          multiply_step(sums, stages, at, step, step > work.first);
        }
      }
      if constexpr (!kSame<Element, f8x2>) {
        Group::await<0>();
        settle(sums);
        at.x.release_previous();
      }

      Totals totals;
      AW_UNROLL
      for (int i = 0; i < kRowTiles * kTokenTiles * kTileShare; ++i) {
        const int m = i / kTileShare / kTokenTiles, n = i / kTileShare % kTokenTiles, own = i % kTileShare;
        totals[m][n].share[own] = float(sums[m][n].share[own]);
        if constexpr (kSame<Element, i8x2>) totals[m][n].share[own] *= row_scales[m][Unit::row_slot(own)];
      }
      if (kGrouping == kUngrouped && !work.is_whole()) {
        const SharedTile tile(args.linear, work.split_tile);
        if (kFixup) tile.store_part(totals, work.tokens);
        if (kFixup || !tile.gather(totals)) continue;
      }
      store_totals(args.linear, work, totals);
    }
  }

  template <class R = Reader>
  static AW_DEVICE void load_row_scales(float (&scales)[kRowTiles][2], const LinearArguments& args, const Work& work) {
    const char* const weight =
        static_cast<const char*>(args.weight) + (work.matrix - args.first_matrix) * args.matrix_bytes;
    AW_UNROLL
    for (int i = 0; i < 2 * kRowTiles; ++i)
      scales[i / 2][i % 2] = R::row_scale(weight, own_weight_row(work, i / 2, i % 2));
  }

  static AW_DEVICE void settle(Sums& sums) {
    AW_UNROLL
    for (int i = 0; i < kRowTiles * kTokenTiles; ++i) Group::settle(sums[i / kTokenTiles][i % kTokenTiles].share);
  }

  static AW_DEVICE unsigned long long x_of(Stages& stages, const Cursors& at) {
    return Bulk::uniform(Group::further(XOperand::descriptor(stages.x, 0, 0), at.x.stage * kBlockTokens * kXDepth));
  }

  // A stage of x is released when the first piece of the next has been started. `follows`: there is such a stage.
  static AW_DEVICE void multiply_step(Sums& sums, Stages& stages, Cursors& at, int step, bool follows) {
    Reader reader;
    unsigned long long x = 0;
    at.weights.await_filled();
    AW_UNROLL
    for (int first = 0; first < kDepth; first += kPiece) {
      Unit::Operand left[kPiece / kTile * kRowTiles];
      AW_UNROLL
      for (int i = 0; i < kPiece / kTile * kRowTiles; ++i) {
        const int m = i % kRowTiles;
        left[i] = reader.operand(stages.weights[at.weights.stage], step, (warp_index() * kRowTiles + m) * kTile, m,
                                 first + i / kRowTiles * kTile);
      }
      if (first % kXDepth == 0) {
        at.x.await_filled();
        x = x_of(stages, at);
      }
      Group::hold(left);
      AW_UNROLL
      for (int i = 0; i < kPiece / kTile * kRowTiles; ++i)
        Group::multiply_held<kTokenTiles>(
            Element{}, sums[i % kRowTiles], left[i],
            Group::further(x, XOperand::unpermuted(0, first % kXDepth + i / kRowTiles * kTile)));
      Group::commit();
      if (first + kPiece == kDepth) at.weights.release();
      Group::await<1>();
      if (first % kXDepth == 0 && (first > 0 || follows)) at.x.release_previous();
      if ((first + kPiece) % kXDepth == 0) at.x.advance();
    }
    at.weights.advance();
  }

  // The FP8 instruction keeps fewer bits of a sum than float32 has. So each step starts anew, and is then added with
  // its scale, while the other group multiplies.
  template <class R = Reader>
  static AW_DEVICE void add_scaled_step(Sums& sums, Stages& stages, Cursors& at, int step) {
    WeightStage& stage = stages.weights[at.weights.stage];
    const int first_row = warp_index() * kTile;
    at.weights.await_filled();
    Unit::Operand left[kDepth / kTile];
    AW_UNROLL
    for (int i = 0; i < kDepth / kTile; ++i) left[i] = R().operand(stage, step, first_row, 0, i * kTile);
    const float scales[] = {R::step_scale(stage, step, first_row + Unit::operand_row(0)),
                            R::step_scale(stage, step, first_row + Unit::operand_row(1))};
    at.x.await_filled();
    const unsigned long long x = x_of(stages, at);
    Sums part;
    Group::hold(left);
    Group::multiply_held<kTokenTiles, false, /*kAdds=*/false>(Element{}, part[0], left[0], x);
    AW_UNROLL
    for (int i = 1; i < kDepth / kTile; ++i)
      Group::multiply_held<kTokenTiles>(Element{}, part[0], left[i], Group::further(x, i * kTile));
    Group::commit();
    Group::await<0>();
    settle(part);
    at.x.release();
    at.x.advance();
    AW_UNROLL
    for (int i = 0; i < kTokenTiles * kTileShare; ++i) {
      const int n = i / kTileShare, own = i % kTileShare;
      sums[0][n].share[own] += part[0][n].share[own] * scales[Unit::row_slot(own)];
    }
    settle(sums);
    at.weights.release();
    at.weights.advance();
  }
};

}  // namespace anywarp

// The shared memory of group_loop.h, and the two warps that fill it: one with weights, and one with x.
//
// A stage of weights has one step of each plane of a row (ops/quant/packed_rows.h); a dense row is all codes. Its rows
// are so ordered that a lane's two in a tile are the gate and the up half of one output, or else two neighbours.
// Constants: those of group_work.h, and kWeightStages, kXStages, kXPanels (of a stage), kCodeBytes (of a row in a
// step), kHighBytes, kSubsBytes and kScalesBytes (the same, with room for a start that is not aligned), kFreshWeight.
#pragma once

#include "kernels/gpu/gemm/group_work.h"

namespace anywarp {

constexpr int kPanelColumns = Bulk::kPanelBytes / 2;
constexpr int kXDepth = kXPanels * kPanelColumns;
constexpr int kCodePanelBytes = kCodeBytes < Bulk::kPanelBytes ? kCodeBytes : Bulk::kPanelBytes;
constexpr int kCodePanels = kCodeBytes / kCodePanelBytes;
constexpr int kSideBytes = kHighBytes + kSubsBytes + kScalesBytes;
static_assert(kDepth % kXDepth == 0 && kBlockRows % 64 == 0);

// The planes beside the codes.
enum SidePlane { kHighPlane, kSubsPlane, kScalesPlane, kSidePlanes };

struct WeightStage {
  char bytes[kBlockRows * (kCodeBytes + kSideBytes)];

  static AW_DEVICE constexpr int width(int plane) {
    return plane == kHighPlane ? kHighBytes : plane == kSubsPlane ? kSubsBytes : kScalesBytes;
  }
  AW_DEVICE char* panel(int index) { return bytes + index * (kBlockRows * kCodePanelBytes); }
  AW_DEVICE char* side(int plane) {
    return panel(kCodePanels) +
           kBlockRows * ((plane > kHighPlane ? kHighBytes : 0) + (plane > kSubsPlane ? kSubsBytes : 0));
  }

  // The 16 bytes of a row's codes from `byte` on, within a panel.
  AW_DEVICE const char* codes(int index, u32 row, u32 byte) {
    return panel(index) + row * kCodePanelBytes +
           (kCodePanelBytes == Bulk::kPanelBytes ? Bulk::swizzled(row, byte) : byte);
  }
};

struct Stages {
  WeightStage weights[kWeightStages];
  u16 x[kXStages][kXPanels][kBlockTokens * kPanelColumns];
  RingBarriers<kWeightStages> weight_ring;
  RingBarriers<kXStages> x_ring;
};

// Reader::side_start(plane, step) is where that step starts in a row, in bytes.
template <class Reader>
AW_DEVICE void copy_weights(Stages& stages, const GroupArguments& args) {
  if (kFreshWeight || kGrouping != kUngrouped) await_previous_kernel();
  RingCursor<kWeightStages> cursor{stages.weight_ring};
  Work work;
  for (WorkList list(args); list.next(work);) {
    const int row_tile = ((work.matrix - args.linear.first_matrix) * kParts * kOutputs + work.output) / kTileOutputs;
    AW_NO_UNROLL
    for (int step = work.first; step < work.end; ++step, cursor.advance()) {
      cursor.await_emptied();
      if (!Bulk::leads()) continue;
      WeightStage& stage = stages.weights[cursor.stage];
      Bulk::arrive_expecting(cursor.filling(), sizeof stage);
      AW_UNROLL
      for (int i = 0; i < kCodePanels; ++i)
        Bulk::copy(stage.panel(i), args.codes, {step * kCodeBytes + i * kCodePanelBytes, 0, 0, row_tile},
                   cursor.filling(), args.read_once != 0);
      if constexpr (kSideBytes > 0) {
        AW_UNROLL
        for (int plane = 0; plane < kSidePlanes; ++plane) {
          if (WeightStage::width(plane) > 0)
            Bulk::copy(stage.side(plane), args.sides[plane], {Reader::side_start(plane, step) & ~15, 0, 0, row_tile},
                       cursor.filling());
        }
      }
    }
  }
}

AW_DEVICE void copy_x(Stages& stages, const GroupArguments& args) {
  if (Bulk::leads()) Bulk::prefetch(args.x);
  await_previous_kernel();
  RingCursor<kXStages> cursor{stages.x_ring};
  Work work;
  for (WorkList list(args); list.next(work);) {
    AW_NO_UNROLL
    for (int col = work.first * kDepth; col < work.end * kDepth; col += kXDepth, cursor.advance()) {
      cursor.await_emptied();
      if (!Bulk::leads()) continue;
      Bulk::arrive_expecting(cursor.filling(), sizeof stages.x[0]);
      AW_UNROLL
      for (int i = 0; i < kXPanels; ++i)
        Bulk::copy(stages.x[cursor.stage][i], args.x, {2 * col + i * Bulk::kPanelBytes, work.token, 0, 0},
                   cursor.filling());
    }
  }
}

}  // namespace anywarp

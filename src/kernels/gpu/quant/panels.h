// Turns matrices in the CPU's layout (kernels/cpu/gemm/strips.h) into dense rows. A thread takes 32 columns of a row,
// and the block writes its part of a panel out together. The grid is runs of columns x panels x matrices. Constants:
// Out, kStride (of the dense rows), kGated.
#pragma once

#include "kernels/shared/arguments.h"

namespace anywarp {

constexpr int kPanelRows = 16;
constexpr int kLineBytes = 64;
constexpr int kThreadCols = 32;
constexpr int kBlockCols = kThreads / kPanelRows * kThreadCols;
constexpr int kRun = sizeof(Vector) / sizeof(Out);

struct Shared {
  alignas(16) Out rows[kPanelRows][kBlockCols + kRun];  // padded, so that lanes write to different banks
};

AW_DEVICE int panel_row() { return thread_index() % kPanelRows; }

// This thread's chunk of 32 columns. Chunks past the end repeat the last, and are not written out.
AW_DEVICE int panel_chunk() {
  return smaller((block_x() * kThreads + thread_index()) / kPanelRows, (kStride - 1) / kThreadCols);
}

AW_DEVICE const char* own_panel(const PanelArguments& args) {
  return static_cast<const char*>(args.panels) + block_z() * args.member_bytes + i64(block_y()) * args.panel_bytes;
}

// weight(col) gives a column of this thread's chunk.
template <class Weight>
AW_DEVICE void write_panel(const PanelArguments& args, Weight weight) {
  Shared& shared = shared_memory<Shared, kSharedBytes>();
  AW_UNROLL
  for (int col = 0; col < kThreadCols; col += kRun) {
    float values[kRun];
    AW_UNROLL
    for (int i = 0; i < kRun; ++i) values[i] = weight(col + i);
    store_run(shared.rows[panel_row()] + thread_index() / kPanelRows * kThreadCols + col, values);
  }
  barrier();
  const int strips = grid_y() / 2, strip = block_y() % strips, half = block_y() / strips;
  const int first = (kGated ? strip : 2 * strip + half) * kPanelRows;
  const i64 first_row = i64(kGated ? 2 * block_z() + half : block_z()) * args.all_outputs + args.first_output + first;
  AW_UNROLL
  for (int turn = 0; turn < kThreadCols / kRun; ++turn) {
    const u32 at = (turn * kThreads + thread_index()) * kRun;
    const int row = int(at / kBlockCols), col = block_x() * kBlockCols + int(at % kBlockCols);
    if (first + row >= args.outputs || col >= kStride) continue;
    *reinterpret_cast<Vector*>(static_cast<Out*>(args.out) + (first_row + row) * kStride + col) =
        *reinterpret_cast<const Vector*>(shared.rows[row] + at % kBlockCols);
  }
}

}  // namespace anywarp

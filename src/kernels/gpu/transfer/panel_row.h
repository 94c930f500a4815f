// For kernels that exchange a matrix in the card's layout with one in the CPU's (kernels/cpu/gemm/strips.h), in place.
// A thread takes 32 columns of a row. The grid is runs of columns x panels. Padding stays where it is, on both sides.
// Constants: kCols, kRowBytes, kGated.
#pragma once

#include "kernels/shared/exchange.h"

namespace anywarp {

constexpr int kPanelRows = 16;
constexpr int kLineBytes = 64;
constexpr int kChunk = 32;
constexpr int kChunks = (kCols + kChunk - 1) / kChunk;

struct PanelRow {
  char* row;    // in the card's layout
  char* panel;  // that has the same row
  int lane;     // its place in the panel
  int chunk;

  // False if this thread has only padding.
  AW_DEVICE bool find(const PanelExchangeArguments& args) {
    lane = thread_index() % kPanelRows;
    chunk = (block_x() * kThreads + thread_index()) / kPanelRows;
    const int strips = grid_y() / 2, strip = block_y() % strips, half = block_y() / strips;
    const int output = (kGated ? strip : 2 * strip + half) * kPanelRows + lane;
    if (output >= args.outputs || chunk >= kChunks) return false;
    const i64 index = (kGated ? half * args.all_outputs : 0) + args.first_output + output;
    row = static_cast<char*>(args.rows) + index * kRowBytes;
    panel = static_cast<char*>(args.panels) + i64(block_y()) * args.panel_bytes;
    return true;
  }
};

template <class T>
AW_DEVICE T& item(char* array, int index) {
  return reinterpret_cast<T*>(array)[index];
}

template <class T>
AW_DEVICE void exchange(T& a, T& b) {
  const T kept = a;
  a = b;
  b = kept;
}

}  // namespace anywarp

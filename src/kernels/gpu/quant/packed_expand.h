// Unpacks rows of a quantised matrix: those that the ids name, or else all of them in order. A thread takes a chunk,
// and the block writes its chunks out together. Constants: those of packed.h, Out, and kScale.
#include "kernels/gpu/quant/packed.h"

namespace anywarp {

constexpr int kRun = sizeof(Vector) / sizeof(Out);
constexpr int kChunkRuns = kChunk / kRun;

struct Shared {
  alignas(16) Out chunks[kThreads][kChunk + kRun];  // padded, so that lanes write to different banks
};

AW_KERNEL packed_expand(const ExpandArguments args) {
  begin_kernel();
  Shared& shared = shared_memory<Shared, kSharedBytes>();
  const i64 first = i64(block_x()) * kThreads, index = first + thread_index();
  if (index < args.chunks) {
    int row = int(index / kChunks);
    if (args.ids != nullptr) row = args.ids[row];
    if (row < 0) row = args.last_tokens[-1 - row];
    if (row < 0) row = 0;
    Chunk chunk;
    chunk.fetch(args.weight, row, u32(index % kChunks));
    AW_UNROLL
    for (int col = 0; col < kChunk; col += kRun) {
      float values[kRun];
      AW_UNROLL
      for (int i = 0; i < kRun; ++i) values[i] = kScale ? chunk.weight(col + i) * args.scale : chunk.weight(col + i);
      store_run(shared.chunks[thread_index()] + col, values);
    }
  }
  barrier();
  AW_UNROLL
  for (int turn = 0; turn < kChunkRuns; ++turn) {
    const u32 run = turn * kThreads + thread_index();
    if (first + run / kChunkRuns >= args.chunks) break;
    reinterpret_cast<Vector*>(args.out)[first * kChunkRuns + run] =
        *reinterpret_cast<const Vector*>(shared.chunks[run / kChunkRuns] + run % kChunkRuns * kRun);
  }
}

}  // namespace anywarp

// One block per id. Constants: Out, Element, kCols, kStride (of the table), kRun.
#include "kernels/shared/arguments.h"

namespace anywarp {

AW_KERNEL embedding(const EmbeddingArguments args) {
  begin_kernel();
  int id = args.ids[block_x()];
  if (id < 0) id = args.last_tokens[-1 - id];
  if (id < 0) id = 0;
  const Element* row = static_cast<const Element*>(args.table) + i64(id) * kStride;
  Out* out = static_cast<Out*>(args.out) + i64(block_x()) * kCols;
  for (int col = thread_index() * kRun; col < kCols; col += kThreads * kRun) {
    float values[kRun];
    load_run(values, row + col);
    AW_UNROLL
    for (float& value : values) value *= args.scale;
    store_run(out + col, values);
  }
}

}  // namespace anywarp

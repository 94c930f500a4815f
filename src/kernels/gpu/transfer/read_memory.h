// Reads memory as fast as the card can, to measure its bandwidth. Constants: kLoads per thread.
#include "kernels/shared/arguments.h"

namespace anywarp {

AW_KERNEL read_memory(const BinaryArguments args) {
  begin_kernel();
  const Vector* data = static_cast<const Vector*>(args.a) + i64(block_x()) * kThreads * kLoads + thread_index();
  Vector loaded[kLoads];
  AW_UNROLL
  for (int i = 0; i < kLoads; ++i) loaded[i] = load_streaming(data + i * kThreads);
  u32 digest = 0;
  AW_UNROLL
  for (const Vector& v : loaded) digest ^= v.word[0] ^ v.word[1] ^ v.word[2] ^ v.word[3];
  if (digest == 0x9e3779b9u) *static_cast<u32*>(args.out) = digest;  // keeps the loads alive, yet hardly ever writes
}

}  // namespace anywarp

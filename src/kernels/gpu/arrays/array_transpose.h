// A copy that exchanges two axes, through a square of shared memory so that both sides move whole lines.
// Constants: Bits, kSide.
#include "kernels/shared/array_arguments.h"

namespace anywarp {

AW_KERNEL array_transpose(const arrays::TransposeArguments args) {
  constexpr int kLines = kThreads / kSide;
  AW_SHARED Bits square[kSide][kSide + (sizeof(Bits) < 4 ? 4 / sizeof(Bits) : 1)];  // padded, to spread over the banks
  const u32 across = u32((args.cols + kSide - 1) / kSide), down = u32((args.rows + kSide - 1) / kSide);
  const i64 top = i64(block_x() / across % down) * kSide, left = i64(block_x() % across) * kSide;
  i64 bases[2];
  arrays::locate<arrays::kAsGiven>(bases, args.batch, args.strides, block_x() / across / down);
  const int line = thread_index() / kSide, within = thread_index() % kSide;

  const Bits* in = static_cast<const Bits*>(args.in) + bases[1] + (left + line) * args.in_pitch + top + within;
  Bits loaded[kSide / kLines];
  AW_UNROLL
  for (int i = 0; i < kSide; i += kLines)
    loaded[i / kLines] = left + line + i < args.cols && top + within < args.rows ? in[i * args.in_pitch] : Bits(0);
  AW_UNROLL
  for (int i = 0; i < kSide; i += kLines) square[line + i][within] = loaded[i / kLines];
  barrier();

  Bits* out = static_cast<Bits*>(args.out) + bases[0] + (top + line) * args.out_pitch + left + within;
  AW_UNROLL
  for (int i = 0; i < kSide; i += kLines) {
    if (top + line + i < args.rows && left + within < args.cols) out[i * args.out_pitch] = square[within][line + i];
  }
}

}  // namespace anywarp

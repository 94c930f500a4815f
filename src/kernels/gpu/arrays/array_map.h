// An elementwise function of up to three arrays or numbers. A thread takes kTurns runs of kRun elements.
// Constants: Work, kFunction, kRank, kRun, kTurns, the types kOut, kA, kB and kC, and kRepeated, which has a bit for
// each input that is the same all along a run.
#include "kernels/gpu/arrays/array_elements.h"
#include "kernels/shared/array_functions.h"

namespace anywarp {
namespace arrays {

template <int N, int kCount>
AW_DEVICE void map_runs(const MapArguments& args, Long first, Long end) {
  Work a[kCount][N], b[kCount][N], c[kCount][N];
  Long offsets[kCount][4];
  // All loads are under way before the first is needed. Those past the end repeat the first, to need no branch.
  AW_UNROLL
  for (int turn = 0; turn < kCount; ++turn) {
    const Long index = first + turn * kThreads * N;
    locate<kRank>(offsets[turn], args.axes, args.strides, index < end ? index : first);
    load_elements<kA, (kRepeated & 1) != 0>(a[turn], args.operands[1], offsets[turn][1]);
    load_elements<kB, (kRepeated & 2) != 0>(b[turn], args.operands[2], offsets[turn][2]);
    load_elements<kC, (kRepeated & 4) != 0>(c[turn], args.operands[3], offsets[turn][3]);
  }
  AW_UNROLL
  for (int turn = 0; turn < kCount; ++turn) {
    AW_UNROLL
    for (int i = 0; i < N; ++i)
      a[turn][i] = evaluate(kFunction == kAsGiven ? args.function : kFunction, a[turn][i], b[turn][i], c[turn][i]);
  }
  AW_UNROLL
  for (int turn = 0; turn < kCount; ++turn) {
    if (first + turn * kThreads * N < end) store_elements<kOut>(args.operands[0], offsets[turn][0], a[turn]);
  }
}

}  // namespace arrays

AW_KERNEL array_map(const arrays::MapArguments args) {
  const i64 whole = args.axes.count & -i64(kRun);
  const i64 first = (i64(block_x()) * kTurns * kThreads + thread_index()) * kRun;
  if (first < whole) arrays::map_runs<kRun, kTurns>(args, first, whole);
  if constexpr (kRun > 1 && kRank == 1) {  // only a single axis may end in part of a run
    const i64 rest = whole + arrays::global_thread();
    if (rest < args.axes.count) arrays::map_runs<1, 1>(args, rest, args.axes.count);
  }
}

}  // namespace anywarp

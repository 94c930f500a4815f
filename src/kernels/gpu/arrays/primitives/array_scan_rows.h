// A scan of lines whose elements lie together, for a `combine` that may be reordered. A block takes one piece of a long
// line, or as many whole short lines as make up `span`. No block waits for another, so any card can run it.
// Constants: kItems, of a thread in each tile.
#include "kernels/gpu/arrays/primitives/scan.h"

namespace anywarp {
namespace arrays {

constexpr int kScanTile = kThreads * kItems;

struct ScanStage {
  Work tile[kThreads][kItems + 1];  // padded, to spread over the banks
  Work sums[2][kThreads];
};

// Of at least one element. Every thread gets it.
template <class T>
AW_DEVICE Work total_of(Work (&sums)[kThreads], const T* from, Long count, Centre centre = {}) {
  const int own = thread_index();
  if (own < count) {
    Work total = term(from[own], centre);
    Long at = own + kThreads;
    AW_NO_UNROLL
    for (; at + (kItems - 1) * kThreads < count; at += kScanTile) {
      T loaded[kItems];
      AW_UNROLL
      for (int i = 0; i < kItems; ++i) loaded[i] = from[at + i * kThreads];
      AW_UNROLL
      for (int i = 0; i < kItems; ++i) total = combine(total, term(loaded[i], centre));
    }
    for (; at < count; at += kThreads) total = combine(total, term(from[at], centre));
    sums[own] = total;
  }
  for (int half = kThreads / 2; half > 0; half /= 2) {
    barrier();
    if (own < half && own + half < count) sums[own] = combine(sums[own], sums[own + half]);
  }
  barrier();
  return sums[0];
}

// Scans the stage's tile in place. Lines start every `period` elements. If `continues`, `carry` precedes the first.
AW_DEVICE void scan_tile(ScanStage& stage, int period, bool continues, Work carry) {
  const int own = thread_index(), first_place = own * kItems % period;
  Work values[kItems];
  int place = first_place;
  AW_UNROLL
  for (int i = 0; i < kItems; ++i) {
    values[i] = stage.tile[own][i];
    if (i > 0) place = place + 1 == period ? 0 : place + 1;
    if (i > 0 ? place > 0 : own == 0 && continues) values[i] = combine(i > 0 ? values[i - 1] : carry, values[i]);
  }
  Work total = values[kItems - 1];
  int side = 0;
  for (int distance = 1; distance < kThreads; distance *= 2, side ^= 1) {
    stage.sums[side][own] = total;
    barrier();
    if (place >= distance * kItems) total = combine(stage.sums[side][own - distance], total);
  }
  stage.sums[side][own] = total;
  barrier();
  const Work before = stage.sums[side][own > 0 ? own - 1 : 0];
  AW_UNROLL
  for (int i = 0; i < kItems; ++i)
    stage.tile[own][i] = first_place > 0 && first_place + i < period ? combine(before, values[i]) : values[i];
  barrier();
}

}  // namespace arrays

AW_KERNEL array_scan_rows(const arrays::ScanArguments args) {
  using namespace arrays;
  ScanStage& stage = shared_memory<ScanStage, kSharedBytes>();
  const bool several = args.span > args.length;
  const Long piece = block_x() % args.pieces;
  const Long begin = several ? block_x() * args.span : block_x() / args.pieces * args.length + piece * args.span;
  const Long count =
      smaller_of(args.span, several ? args.outer * args.length - begin : args.length - piece * args.span);
  if (!args.out) {
    const Work total = total_of(stage.sums[0], args.in + begin, count, centre_of(args, block_x() / args.pieces));
    if (thread_index() == 0) args.totals[block_x()] = total;
  }
  if (kCentred || !args.out) return;
  Work carry = piece > 0 ? total_of(stage.sums[0], args.totals + block_x() - piece, piece) : Work{};
  AW_NO_UNROLL
  for (Long done = 0; done < count; done += kScanTile) {
    const int valid = int(smaller_of(Long(kScanTile), count - done));
    In loaded[kItems];
    AW_UNROLL
    for (int i = 0; i < kItems; ++i)
      loaded[i] = args.in[begin + done + smaller(i * kThreads + thread_index(), valid - 1)];
    barrier();
    AW_UNROLL
    for (u32 i = 0, at = thread_index(); i < kItems; ++i, at += kThreads)
      stage.tile[at / kItems][at % kItems] = convert<Work>(loaded[i]);
    barrier();
    scan_tile(stage, several ? int(args.length) : kScanTile, piece > 0 || done > 0, carry);
    carry = stage.tile[kThreads - 1][kItems - 1];
    AW_UNROLL
    for (u32 i = 0, at = thread_index(); i < kItems; ++i, at += kThreads) {
      if (int(at) < valid) args.out[begin + done + at] = convert<Out>(stage.tile[at / kItems][at % kItems]);
    }
  }
}

}  // namespace anywarp

#include "device/cpu/work_ranges.h"

#include <algorithm>

namespace anywarp {

// Among the threads first, first + step, ... Negative if none has anything left.
int WorkRanges::longest(int first, int step) const {
  int found = -1;
  uint32_t most = 0;
  for (int thread = first; thread < std::ssize(slots_); thread += step) {
    const Range range = range_of(thread).load(std::memory_order_relaxed);
    if (range.end - range.next <= most) continue;
    most = range.end - range.next;
    found = thread;
  }
  return found;
}

std::optional<int64_t> WorkRanges::take_own(int thread) {
  for (Range own = range_of(thread).load(); own.next < own.end;) {
    if (range_of(thread).compare_exchange_weak(own, {own.next + 1, own.end})) return own.next;
  }
  return std::nullopt;
}

std::optional<int64_t> WorkRanges::take(int thread) {
  if (const std::optional<int64_t> own = take_own(thread)) return own;
  while (true) {
    int other = longest(thread % teams_, teams_);
    if (other < 0 && teams_ > 1) other = longest(0, 1);
    if (other < 0) return std::nullopt;
    Range range = range_of(other).load();
    const uint32_t middle = range.next + (range.end - range.next) / 2;
    if (middle == range.end || !range_of(other).compare_exchange_strong(range, {range.next, middle})) continue;
    range_of(thread).store({middle + 1, range.end});
    return middle;
  }
}

int64_t WorkRanges::extend(int thread, int64_t most) {
  for (Range own = range_of(thread).load();;) {
    const auto taken = static_cast<uint32_t>(std::min<int64_t>(most, (own.end - own.next) / 2));
    if (taken == 0 || range_of(thread).compare_exchange_weak(own, {own.next + taken, own.end})) return taken;
  }
}

}  // namespace anywarp

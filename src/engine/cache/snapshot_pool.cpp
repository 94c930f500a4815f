#include "engine/cache/snapshot_pool.h"

#include <algorithm>
#include <tuple>

namespace anywarp {

int SnapshotPool::held() const {
  return static_cast<int>(std::ssize(snapshots_) - std::ranges::count(snapshots_, 0, &Snapshot::holders));
}

std::optional<int> SnapshotPool::take() {
  const auto spare = std::ranges::min_element(
      snapshots_, {}, [](const Snapshot& one) { return std::tuple(one.holders, one.prefix != 0, one.last_used); });
  if (spare == snapshots_.end() || spare->holders > 0) return std::nullopt;
  rows_.erase(spare->prefix);
  *spare = {.holders = 1, .last_used = ++clock_};
  return first_row_ + static_cast<int>(spare - snapshots_.begin());
}

// If a twin got there first, it stays the one that is found.
void SnapshotPool::publish(int row, uint64_t prefix) {
  Snapshot& found = at(rows_.try_emplace(prefix, row).first->second);
  found.prefix = prefix;
  found.last_used = ++clock_;
}

std::optional<int> SnapshotPool::find(uint64_t prefix) const {
  const auto found = rows_.find(prefix);
  return found == rows_.end() ? std::nullopt : std::optional(found->second);
}

void SnapshotPool::hold(int row) {
  if (!owns(row)) return;
  ++at(row).holders;
  at(row).last_used = ++clock_;
}

void SnapshotPool::release(int row) {
  if (owns(row)) --at(row).holders;
}

void SnapshotPool::demote(uint64_t prefix) {
  if (const std::optional<int> row = find(prefix)) at(*row).last_used = 0;
}

}  // namespace anywarp

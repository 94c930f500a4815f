#include "engine/cache/state_group.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace anywarp {

int StateGroup::held() const {
  return static_cast<int>(std::ssize(snapshots_) - std::ranges::count(snapshots_, 0, &Snapshot::holders));
}

void StateGroup::match(std::span<const Prefix::Ptr> prefixes, std::vector<bool>& usable) const {
  for (size_t n = 1; n < prefixes.size(); ++n) usable[n] = usable[n] && rows_.contains(prefixes[n].get());
}

StateGroup::Holding StateGroup::adopt(int slot, const Prefix* prefix) {
  const auto found = rows_.find(prefix);
  const Holding holding{slot, found == rows_.end() ? slot : found->second};
  hold(holding.row);
  return holding;
}

void StateGroup::release(Holding& holding) {
  let_go(holding.row);
  holding = {};
}

void StateGroup::begin_step() {
  for (const int row : read_) let_go(row);
  read_.clear();
}

// A new snapshot has two holders: the step that writes it, and the sequence, which reads it in its next step.
StateRows StateGroup::advance(Holding& holding, bool snapshot) {
  StateRows rows{.from = holding.row, .to = holding.slot};
  if (snapshot) {
    give_up_passing(holding);
    rows.to = take().value_or(holding.slot);
  }
  read_.push_back(rows.from);
  hold(holding.row = rows.to);
  return rows;
}

void StateGroup::move_to(Holding& holding, int row) {
  hold(row);
  let_go(std::exchange(holding.row, row));
}

// If another sequence has already published the same prefix, its snapshot stays in the index.
void StateGroup::publish(Holding& holding, StateRows rows, const Prefix::Ptr& prefix, bool likely_reused) {
  if (!is_snapshot(rows.to)) return;
  give_up_passing(holding);
  const auto [entry, is_new] = rows_.try_emplace(prefix.get(), rows.to);
  at(entry->second).prefix = prefix;
  at(entry->second).last_used = ++clock_;
  holding.passing = likely_reused || !is_new ? nullptr : prefix.get();
}

void StateGroup::give_up_passing(const Holding& holding) {
  if (const auto passing = rows_.find(holding.passing); passing != rows_.end()) at(passing->second).last_used = 0;
}

// A row for a new snapshot, held once. Empty if all are held.
std::optional<int> StateGroup::take() {
  const auto spare = std::ranges::min_element(snapshots_, {}, [](const Snapshot& one) {
    return std::tuple(one.holders, one.prefix != nullptr, one.last_used);
  });
  if (spare == snapshots_.end() || spare->holders > 0) return std::nullopt;
  rows_.erase(spare->prefix.get());
  *spare = {.holders = 1, .last_used = ++clock_};
  return slots_ + static_cast<int>(spare - snapshots_.begin());
}

void StateGroup::hold(int row) {
  if (!is_snapshot(row)) return;
  ++at(row).holders;
  at(row).last_used = ++clock_;
}

void StateGroup::let_go(int row) {
  if (is_snapshot(row)) --at(row).holders;
}

}  // namespace anywarp

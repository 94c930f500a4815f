#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "engine/cache/prefix.h"
#include "kernels/shared/batch.h"

namespace anywarp {

// The rows of the recurrent layers' states: one for each slot, and then snapshots.
//
// A state cannot be rewound, so a prefix is reused only as far as a snapshot of it. A step that ends with a page leaves
// its state in one, and the next step goes on from there. A snapshot that nobody holds stays until its row is needed,
// the longest unused first.
class StateGroup {
 public:
  // Of one running sequence.
  struct Holding {
    int slot = -1;
    int row = -1;                     // that its state is in after the steps in flight: its slot, or a snapshot
    const Prefix* passing = nullptr;  // of its latest snapshot, if that is of use only until its next
  };

  StateGroup(int slots, int snapshots) : slots_(slots), snapshots_(snapshots) {}

  int held() const;

  // As those of PageGroup.
  void match(std::span<const Prefix::Ptr> prefixes, std::vector<bool>& usable) const;
  Holding adopt(int slot, const Prefix* prefix);
  void release(Holding& holding);

  // To be called before each step is planned.
  void begin_step();

  // The rows for a sequence's next step. With `snapshot`, the step leaves its state in one if one is free.
  StateRows advance(Holding& holding, bool snapshot);

  // When that step has completed: publish() if the sequence still runs, and then in any case end_step(). A snapshot
  // that is not `likely_reused` is the next to go once the sequence takes another.
  void publish(Holding& holding, StateRows rows, const Prefix::Ptr& prefix, bool likely_reused);
  void end_step(StateRows rows) { let_go(rows.to); }

 private:
  struct Snapshot {
    int holders = 0;     // whoever has yet to read or write it
    Prefix::Ptr prefix;  // null until it is published
    int64_t last_used = 0;
  };

  bool is_snapshot(int row) const { return row >= slots_; }
  Snapshot& at(int row) { return snapshots_[row - slots_]; }
  std::optional<int> take();
  void hold(int row);
  void let_go(int row);

  int slots_;
  std::vector<Snapshot> snapshots_;
  std::unordered_map<const Prefix*, int> rows_;
  std::vector<int>
      read_;  // by the last step planned. They are held until the next, so that no item of it overwrites one
  int64_t clock_ = 0;
};

}  // namespace anywarp

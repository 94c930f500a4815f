#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "engine/cache/prefix.h"
#include "kernels/shared/batch.h"

namespace anywarp {

// Assigns the rows of the recurrent layers' state tensors. Each slot has one row, and the remaining rows are snapshots.
//
// A state cannot be rewound, so a prefix is reused only as far as a snapshot of it. A step that ends on a page
// boundary writes its state to a snapshot, and the next step reads it from there. A snapshot without holders stays
// cached until its row is needed. The least recently used is evicted first. Each draft writes to a snapshot row too,
// and the sequence goes on from that of the last one accepted.
class StateGroup {
 public:
  // Of one running sequence.
  struct Holding {
    int slot = -1;
    int row = -1;                     // has the state after the steps in flight: the slot's row or a snapshot
    const Prefix* passing = nullptr;  // of the latest snapshot, if the next snapshot may replace it
  };

  StateGroup(int slots, int snapshots) : slots_(slots), snapshots_(snapshots) {}

  int held() const;
  int available() const { return static_cast<int>(snapshots_.size()) - held(); }

  // These work like the PageGroup methods of the same names.
  void match(std::span<const Prefix::Ptr> prefixes, std::vector<bool>& usable) const;
  Holding adopt(int slot, const Prefix* prefix);
  void release(Holding& holding);

  // To be called before each step is planned.
  void begin_step();

  // The rows for a sequence's next step. With `snapshot`, the step writes to a snapshot row if one is available.
  StateRows advance(Holding& holding, bool snapshot);

  // A row for the state after a draft, which must be available.
  int take_for_draft() { return take().value(); }
  // After the step: the sequence goes on from that row.
  void move_to(Holding& holding, int row);

  // After that step, call publish() if the sequence still runs, and then always call end_step(). Unless it is
  // `likely_reused`, the snapshot is the first to be evicted when the sequence takes its next one.
  void publish(Holding& holding, StateRows rows, const Prefix::Ptr& prefix, bool likely_reused);
  void end_step(StateRows rows) { let_go(rows.to); }

 private:
  struct Snapshot {
    int holders = 0;     // sequences and steps that still have to read or write it
    Prefix::Ptr prefix;  // null until it is published
    int64_t last_used = 0;
  };

  bool is_snapshot(int row) const { return row >= slots_; }
  Snapshot& at(int row) { return snapshots_[row - slots_]; }
  void give_up_passing(const Holding& holding);
  std::optional<int> take();
  void hold(int row);
  void let_go(int row);

  int slots_;
  std::vector<Snapshot> snapshots_;
  std::unordered_map<const Prefix*, int> rows_;
  // The rows that the latest planned step reads. They are held until the next plan, so that step cannot overwrite them.
  std::vector<int> read_;
  int64_t clock_ = 0;
};

}  // namespace anywarp

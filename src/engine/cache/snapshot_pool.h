#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace anywarp {

// Recurrent states that are kept for reuse, each as it was at the end of a prefix that PagePool has named. A snapshot
// that nobody holds stays until its place is needed, the longest unused first.
class SnapshotPool {
 public:
  // Snapshots are known by their rows among the states, from `first_row` on.
  SnapshotPool(int first_row, int count) : first_row_(first_row), snapshots_(count) {}

  bool owns(int row) const { return row >= first_row_; }
  int held() const;

  // A place for a new one, held once. Empty if all are held.
  std::optional<int> take();
  void publish(int row, uint64_t prefix);
  std::optional<int> find(uint64_t prefix) const;

  // Whoever has yet to read or write one holds it. Both do nothing for a row that is not a snapshot.
  void hold(int row);
  void release(int row);

  // Makes the snapshot of that prefix, if there is one, the next to go.
  void demote(uint64_t prefix);

 private:
  struct Snapshot {
    int holders = 0;
    uint64_t prefix = 0;  // 0 until it is published
    int64_t last_used = 0;
  };

  Snapshot& at(int row) { return snapshots_[row - first_row_]; }

  int first_row_;
  std::vector<Snapshot> snapshots_;
  std::map<uint64_t, int> rows_;  // by prefix
  int64_t clock_ = 0;
};

}  // namespace anywarp

// All the cache groups of a model, as the scheduler uses them: match a prefix, reserve, commit, release.
// It does the bookkeeping alone, and touches no device.
#pragma once

#include "engine/cache/page_group.h"
#include "engine/cache/state_group.h"
#include "ops/batch.h"

namespace anywarp {

// What one running sequence holds.
struct CacheHolding {
  bool shares() const { return !prefixes.empty(); }
  int published_pages() const { return std::max(static_cast<int>(prefixes.size()) - 1, 0); }

  std::vector<Prefix::Ptr>
      prefixes;  // [n] is its first n pages, as far as others can find them. Empty if it shares none
  std::vector<PageGroup::Table> tables;
  StateGroup::Holding state;

  // Two positions at which a later request is likely to part from it. Windows and recurrent states cannot go back, so
  // what they need there is kept.
  int fork = 0;  // where it parted from an earlier one
  int turn = 0;  // shortly before its prompt's end
};

class CacheManager {
 public:
  explicit CacheManager(const Limits& limits);

  // Starts an empty holding in that slot, sharing nothing.
  void start(CacheHolding& holding, int slot);

  // Starts it with the longest prefix of `tokens` that every group has, from requests with the same salt. Returns that
  // prefix's length.
  int match(CacheHolding& holding, int slot, const std::string& salt, std::span<const int32_t> tokens,
            int prompt_tokens);

  // Takes the pages that a sequence of that length needs to go on. If that cannot be, changes nothing and returns
  // false.
  bool reserve(CacheHolding& holding, int length);

  // To be called before each step is planned.
  void begin_step() { states_.begin_step(); }

  // How many of `count` positions from `first` on the next step may compute; perhaps none. It takes further pages for
  // them while more than `spare` are left. `is_cut`: more positions are waiting after these.
  int fit(CacheHolding& holding, int first, int count, bool is_cut, int spare);

  // Fills in the pages and the state rows of an item that fit() allowed.
  void assign(CacheHolding& holding, ops::BatchItem& item);

  // When an item's step has completed: commit() if its sequence still runs, and then in any case end_step(). `tokens`
  // are those that the cache now holds rightly. Positions after them, of drafts that were rejected, are written again.
  void commit(CacheHolding& holding, const ops::BatchItem& item, std::span<const int32_t> tokens);
  void end_step(const ops::BatchItem& item) { states_.end_step(item.state); }

  void release(CacheHolding& holding);

  // Whether positions can be computed again, as rejected drafts need.
  bool can_rewind() const { return !has_states_; }

  int held_pages() const;
  int held_snapshots() const { return states_.held(); }
  double usage() const;  // the held share of the fullest group

 private:
  const Prefix::Ptr root_ = std::make_shared<Prefix>();
  std::vector<PageGroup> groups_;
  StateGroup states_;
  bool has_states_;
};

}  // namespace anywarp

// All the cache groups of a model, as the scheduler uses them: match a prefix, reserve, commit, release.
// It only keeps the records of who holds what, and touches no device.
#pragma once

#include "engine/cache/page_group.h"
#include "engine/cache/state_group.h"
#include "ops/batch.h"

namespace anywarp {

// The pages and the recurrent state that one running sequence holds.
struct CacheHolding {
  bool shares() const { return !prefixes.empty(); }
  int published_pages() const { return std::max(static_cast<int>(prefixes.size()) - 1, 0); }

  // prefixes[n] stands for the first n pages, up to the last published page. Empty if prefix caching is off.
  std::vector<Prefix::Ptr> prefixes;
  std::vector<PageGroup::Table> tables;
  StateGroup::Holding state;
  std::map<int, std::string> marks;  // by page: what has shaped it besides its tokens. Set before match()

  // Two positions where a later request is likely to start to differ from this one. Sliding windows and recurrent
  // states lose their past, so the window's pages and a snapshot of the state are kept for these positions.
  int fork = 0;  // the end of the prefix that it has in common with an earlier request
  int turn = 0;  // shortly before the end of its prompt, where a chat's next turn differs
};

class CacheManager {
 public:
  explicit CacheManager(const Limits& limits);

  // Starts an empty holding in that slot, without prefix caching.
  void start(CacheHolding& holding, int slot);

  // Starts a holding with the longest prefix of `tokens` that is cached in every group, by requests with the same salt.
  // Returns the number of tokens in that prefix.
  int match(CacheHolding& holding, int slot, const std::string& salt, std::span<const int32_t> tokens,
            int prompt_tokens);

  // Takes the pages that a sequence of that length needs to continue. If too few are available, changes nothing and
  // returns false.
  bool reserve(CacheHolding& holding, int length);

  // To be called before each step is planned.
  void begin_step() { states_.begin_step(); }

  // Returns how many of the positions [first, first + count) the next step may compute, which may be 0. Takes more
  // pages for them, but leaves `spare` pages available. `is_cut` says that more positions wait after these.
  int fit(CacheHolding& holding, int first, int count, bool is_cut, int spare);

  // The most drafts that the next item may have, as each needs a row for its recurrent state.
  int room_for_drafts() const { return has_states_ ? std::max(states_.available() - 1, 0) : INT32_MAX; }

  // Fills in the pages and the state rows of an item that fit() allowed.
  void assign(CacheHolding& holding, ops::BatchItem& item);

  // After an item's step, call commit() if its sequence still runs, and then always call end_step(). `tokens` are
  // those whose cache entries are now valid. Later positions hold rejected drafts, and will be overwritten.
  void commit(CacheHolding& holding, const ops::BatchItem& item, std::span<const int32_t> tokens);
  void end_step(const ops::BatchItem& item);

  void release(CacheHolding& holding);

  int held_pages() const;
  int held_snapshots() const { return states_.held(); }
  double usage() const;  // held pages / all pages, in the fullest group

 private:
  const Prefix::Ptr root_ = std::make_shared<Prefix>();
  std::vector<PageGroup> groups_;
  StateGroup states_;
  bool has_states_;
};

}  // namespace anywarp

#pragma once

#include <list>
#include <unordered_map>
#include <vector>

#include "engine/cache/prefix.h"
#include "runtime/limits.h"

namespace anywarp {

// The pages of one cache group, with a reference count for each and an index from prefixes to full pages. A page that
// no sequence holds stays cached until its memory is needed. The least recently used page is evicted first.
//
// In the arguments, prefixes[n] stands for a sequence's first n pages.
class PageGroup {
 public:
  // A sequence's pages, in order.
  struct Table {
    std::vector<int32_t> pages;
    int dropped = 0;  // leading pages that are outside the sliding window: no longer held, and never read
  };

  explicit PageGroup(PageGroupSize size);

  int available() const { return static_cast<int>(free_.size() + idle_.size()); }
  int held() const { return size_.pages - available(); }
  double usage() const { return static_cast<double>(held()) / size_.pages; }
  bool has_window() const { return size_.window > 0; }

  // The first page that is read when that position is computed.
  int first_needed(int position) const {
    return has_window() ? std::max(position - size_.window + 1, 0) / kPageTokens : 0;
  }

  // Clears usable[n] unless every page that is needed to continue after the first n pages is cached.
  void match(std::span<const Prefix::Ptr> prefixes, std::vector<bool>& usable) const;

  // Fills an empty table with the cached pages of prefixes.back(), which match() must have found usable.
  void adopt(Table& table, std::span<const Prefix::Ptr> prefixes);

  // How many more pages a sequence of that length needs. With a sliding window, it needs only those of one window.
  int missing(const Table& table, int length) const;

  // Appends that number of pages, which must be available.
  void grow(Table& table, int pages);

  // Adds table.pages[number] to the index, for other sequences to reuse. It must be full, and the last of `prefix`.
  void publish(const Table& table, int number, const Prefix::Ptr& prefix);

  // Releases the first page that the table still holds. Unless `likely_reused`, that page is the next to be evicted.
  void drop_first(Table& table, bool likely_reused);

  void release(Table& table);

 private:
  struct Page {
    int holders = 0;
    Prefix::Ptr prefix;                  // null unless it is in index_
    std::list<int32_t>::iterator place;  // in idle_, if it is in index_ and has no holders
  };

  void let_go(int32_t id, bool likely_reused);

  PageGroupSize size_;
  std::vector<Page> pages_;
  std::vector<int32_t> free_;
  std::list<int32_t> idle_;  // cached pages without holders, in order of eviction
  std::unordered_map<const Prefix*, int32_t> index_;
};

}  // namespace anywarp

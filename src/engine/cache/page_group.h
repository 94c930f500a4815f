#pragma once

#include <list>
#include <unordered_map>
#include <vector>

#include "engine/cache/prefix.h"
#include "runtime/limits.h"

namespace anywarp {

// The pages of one cache group: who holds each, and which prefix each full one ends. A page that nobody holds stays
// cached until it is needed for something else, the longest unused first.
//
// In the arguments, prefixes[n] is a sequence's first n pages.
class PageGroup {
 public:
  // A sequence's pages, in order.
  struct Table {
    std::vector<int32_t> pages;
    int dropped = 0;  // leading pages that the window has left behind. They are no longer held, and never read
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

  // Clears usable[n] unless a sequence could go on after its first n pages.
  void match(std::span<const Prefix::Ptr> prefixes, std::vector<bool>& usable) const;

  // Starts an empty table with the cached pages of the last of `prefixes`, which is usable.
  void adopt(Table& table, std::span<const Prefix::Ptr> prefixes);

  // The pages that a table lacks for a sequence of that length to go on. With a window, it need not hold all at once.
  int missing(const Table& table, int length) const;

  // Adds so many pages, which must be available.
  void grow(Table& table, int pages);

  // Lets others find the table's page of that number, which is full and ends `prefix`.
  void publish(const Table& table, int number, const Prefix::Ptr& prefix);

  // Gives up the table's first page that is still held. Unless it is `likely_reused`, it is the next to be overwritten.
  void drop_first(Table& table, bool likely_reused);

  void release(Table& table);

 private:
  struct Page {
    int holders = 0;
    Prefix::Ptr prefix;                  // null unless it can be found
    std::list<int32_t>::iterator place;  // in idle_, if it can be found and is not held
  };

  void let_go(int32_t id, bool likely_reused);

  PageGroupSize size_;
  std::vector<Page> pages_;
  std::vector<int32_t> free_;
  std::list<int32_t> idle_;  // the next to be overwritten first
  std::unordered_map<const Prefix*, int32_t> index_;
};

}  // namespace anywarp

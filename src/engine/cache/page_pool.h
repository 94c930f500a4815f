#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "kernels/shared/batch.h"

namespace anywarp {

// Who holds which page of the cache, and which prefixes the full pages spell. A page that nobody holds keeps its
// prefix until it is needed for something else, the longest unused first.
class PagePool {
 public:
  // A sequence's pages, in order.
  struct Table {
    std::vector<int32_t> pages;
    int dropped = 0;      // leading pages that a window has left behind. They are no longer held
    int published = 0;    // leading pages that others can find
    uint64_t prefix = 0;  // names what those spell; 0 is the empty prefix
    std::string salt;
  };

  explicit PagePool(int pages);

  int available() const { return static_cast<int>(free_.size() + idle_.size()); }

  // The names of the prefixes of `tokens` that end with a page, as far as their pages are here.
  std::vector<uint64_t> known_prefixes(const std::string& salt, std::span<const int32_t> tokens) const;

  // Starts an empty table with the pages that already hold the leading `tokens`.
  void adopt_prefix(Table& table, std::span<const int32_t> tokens);

  // Grows the table to hold `positions`. If that cannot be, changes nothing and returns false.
  bool grow(Table& table, int positions);

  // Lets others find the full pages among `tokens`, which the table now holds.
  void publish(Table& table, std::span<const int32_t> tokens);

  // Gives up the pages that lie wholly before `position`.
  void drop_before(Table& table, int position);

  void release(Table& table);

 private:
  // Exact, not a hash: a collision would hand one user another's context.
  using Key = std::tuple<uint64_t, std::array<int32_t, kPageTokens>, std::string>;
  struct Entry {
    int32_t page;
    uint64_t prefix;
  };
  using Index = std::map<Key, Entry>;

  struct Page {
    int holders = 0;
    bool indexed = false;
    Index::iterator entry;               // if indexed
    std::list<int32_t>::iterator place;  // in idle_, if indexed and not held
  };

  static Key next_key(const Table& table, std::span<const int32_t> tokens);
  void let_go(int32_t id);

  std::vector<Page> pages_;
  std::vector<int32_t> free_;
  std::list<int32_t> idle_;
  Index index_;
  uint64_t prefixes_ = 0;
};

}  // namespace anywarp

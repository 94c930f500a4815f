#include "engine/cache/page_pool.h"

#include <algorithm>
#include <numeric>

#include "core/math.h"

namespace anywarp {

PagePool::PagePool(int pages) : pages_(pages), free_(pages) { std::iota(free_.rbegin(), free_.rend(), 0); }

PagePool::Key PagePool::next_key(const Table& table, std::span<const int32_t> tokens) {
  Key key{table.prefix, {}, table.published == 0 ? table.salt : ""};
  std::copy_n(tokens.begin() + int64_t{table.published} * kPageTokens, kPageTokens, std::get<1>(key).begin());
  return key;
}

std::vector<uint64_t> PagePool::known_prefixes(const std::string& salt, std::span<const int32_t> tokens) const {
  std::vector<uint64_t> prefixes;
  for (Table walk{.salt = salt}; walk.published < std::ssize(tokens) / kPageTokens; ++walk.published) {
    const auto found = index_.find(next_key(walk, tokens));
    if (found == index_.end()) break;
    prefixes.push_back(walk.prefix = found->second.prefix);
  }
  return prefixes;
}

void PagePool::adopt_prefix(Table& table, std::span<const int32_t> tokens) {
  for (; table.published < std::ssize(tokens) / kPageTokens; ++table.published) {
    const auto found = index_.find(next_key(table, tokens));
    if (found == index_.end()) return;
    Page& page = pages_[found->second.page];
    if (page.holders++ == 0) idle_.erase(page.place);
    table.pages.push_back(found->second.page);
    table.prefix = found->second.prefix;
  }
}

bool PagePool::grow(Table& table, int positions) {
  const int64_t missing = ceil_div(positions, kPageTokens) - std::ssize(table.pages);
  if (missing > available()) return false;
  for (int64_t i = 0; i < missing; ++i) {
    if (free_.empty()) {
      Page& oldest = pages_[idle_.front()];
      index_.erase(oldest.entry);
      oldest.indexed = false;
      free_.push_back(idle_.front());
      idle_.pop_front();
    }
    table.pages.push_back(free_.back());
    pages_[free_.back()].holders = 1;
    free_.pop_back();
  }
  return true;
}

void PagePool::publish(Table& table, std::span<const int32_t> tokens) {
  for (; table.published < std::ssize(tokens) / kPageTokens; ++table.published) {
    const int32_t page = table.pages[table.published];
    // If a twin got there first, its page stays the one that is found.
    const auto [entry, added] = index_.try_emplace(next_key(table, tokens), Entry{page, ++prefixes_});
    if (added) {
      pages_[page].indexed = true;
      pages_[page].entry = entry;
    }
    table.prefix = entry->second.prefix;
  }
}

void PagePool::let_go(int32_t id) {
  Page& page = pages_[id];
  if (--page.holders > 0) return;
  if (page.indexed) {
    page.place = idle_.insert(idle_.end(), id);
  } else {
    free_.push_back(id);
  }
}

void PagePool::drop_before(Table& table, int position) {
  while (table.dropped < position / kPageTokens) let_go(table.pages[table.dropped++]);
}

void PagePool::release(Table& table) {
  // The last page first, so that a prefix is evicted from its end.
  for (int64_t i = std::ssize(table.pages) - 1; i >= table.dropped; --i) let_go(table.pages[i]);
  table = {};
}

}  // namespace anywarp

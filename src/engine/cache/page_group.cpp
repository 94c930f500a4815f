#include "engine/cache/page_group.h"

#include <numeric>

namespace anywarp {

PageGroup::PageGroup(PageGroupSize size) : size_(size), pages_(size.pages), free_(size.pages) {
  std::iota(free_.rbegin(), free_.rend(), 0);
}

void PageGroup::match(std::span<const Prefix::Ptr> prefixes, std::vector<bool>& usable) const {
  int run_start = 0;  // pages from this one to the n-th are all cached
  for (int n = 1; n < std::ssize(prefixes); ++n) {
    if (!index_.contains(prefixes[n].get())) run_start = n;
    if (run_start > first_needed(n * kPageTokens)) usable[n] = false;
  }
}

void PageGroup::adopt(Table& table, std::span<const Prefix::Ptr> prefixes) {
  const int count = static_cast<int>(prefixes.size()) - 1;
  table.dropped = first_needed(count * kPageTokens);
  table.pages.assign(table.dropped, 0);
  for (const Prefix::Ptr& prefix : prefixes.subspan(table.dropped + 1)) {
    table.pages.push_back(index_.at(prefix.get()));
    Page& page = pages_[table.pages.back()];
    if (page.holders++ == 0) idle_.erase(page.place);
  }
}

int PageGroup::missing(const Table& table, int length) const {
  const int64_t wanted =
      std::min<int64_t>(ceil_div(length, kPageTokens), int64_t{table.dropped} + size_.window_pages());
  return static_cast<int>(std::max<int64_t>(wanted - std::ssize(table.pages), 0));
}

void PageGroup::grow(Table& table, int pages) {
  for (int i = 0; i < pages; ++i) {
    if (free_.empty()) {
      Page& oldest = pages_[idle_.front()];
      index_.erase(oldest.prefix.get());
      oldest.prefix.reset();
      free_.push_back(idle_.front());
      idle_.pop_front();
    }
    table.pages.push_back(free_.back());
    pages_[free_.back()].holders = 1;
    free_.pop_back();
  }
}

// If another sequence has already published the same prefix, its page stays in the index.
void PageGroup::publish(const Table& table, int number, const Prefix::Ptr& prefix) {
  const int32_t id = table.pages[number];
  if (index_.try_emplace(prefix.get(), id).second) pages_[id].prefix = prefix;
}

void PageGroup::let_go(int32_t id, bool likely_reused) {
  Page& page = pages_[id];
  if (--page.holders > 0) return;
  if (page.prefix) {
    page.place = idle_.insert(likely_reused ? idle_.end() : idle_.begin(), id);
  } else {
    free_.push_back(id);
  }
}

void PageGroup::drop_first(Table& table, bool likely_reused) { let_go(table.pages[table.dropped++], likely_reused); }

void PageGroup::release(Table& table) {
  // The last page first, so that a prefix is overwritten from its end.
  for (int64_t i = std::ssize(table.pages) - 1; i >= table.dropped; --i) let_go(table.pages[i], /*likely_reused=*/true);
  table = {};
}

}  // namespace anywarp

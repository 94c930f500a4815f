#include "runtime/vision/feature_cache.h"

#include <algorithm>

#include "core/error.h"

namespace anywarp {

std::optional<int64_t> FeatureCache::find(const std::string& key) {
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  if (entry == entries_.end()) return std::nullopt;
  entry->last_use = ++uses_;
  return entry->first;
}

int64_t FeatureCache::add(const std::string& key, int64_t count) {
  if (count > rows_) throw Error(Status::kInternal, "An image has more tokens than were planned.");
  for (;; entries_.erase(std::ranges::min_element(entries_, {}, &Entry::last_use))) {
    int64_t first = 0;
    auto next = entries_.begin();
    for (; next != entries_.end() && next->first - first < count; ++next) first = next->first + next->count;
    if (first + count <= rows_) return entries_.insert(next, {key, first, count, ++uses_})->first;
  }
}

}  // namespace anywarp

#include "engine/router.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "kernels/shared/batch.h"

namespace anywarp {
namespace {

std::vector<uint64_t> page_hashes(std::span<const int32_t> prompt, std::string_view salt) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  std::vector<uint64_t> pages(prompt.size() / kPageTokens);
  uint64_t hash = std::hash<std::string_view>()(salt);
  for (size_t page = 0; page < pages.size(); ++page) {
    for (const int32_t token : prompt.subspan(page * kPageTokens, kPageTokens))
      hash = (std::rotl(hash, 29) ^ static_cast<uint32_t>(token)) * kOdd;
    pages[page] = hash;
  }
  return pages;
}

// How many requests more than the idlest a replica may have, and still get one for the pages that it would save: none
// below 512 tokens, 3 for 2,048, 7 for 32,768. It grows slowly, so that a system prompt that every request shares soon
// reaches all replicas.
int tolerated_lead(int saved_pages) {
  constexpr unsigned kCheapPages = 16;
  return static_cast<int>(std::bit_width(static_cast<unsigned>(saved_pages) / kCheapPages));
}

}  // namespace

int RecentPages::matching(std::span<const uint64_t> pages) const {
  const auto missing = std::ranges::find_if(pages, [&](uint64_t page) { return !places_.contains(page); });
  return static_cast<int>(missing - pages.begin());
}

// From the end, so that a prompt's start is forgotten last.
void RecentPages::add(std::span<const uint64_t> pages) {
  for (size_t index = pages.size(); index-- > 0;) {
    if (const auto known = places_.find(pages[index]); known != places_.end()) order_.erase(known->second);
    order_.push_front(pages[index]);
    places_[pages[index]] = order_.begin();
  }
  for (; std::ssize(order_) > capacity_; order_.pop_back()) places_.erase(order_.back());
}

Router::Router(std::span<const Capacity> replicas) {
  for (const Capacity& each : replicas) replicas_.push_back({each, RecentPages(each.cache_tokens / kPageTokens)});
}

size_t Router::choose(std::span<const int> loads, std::span<const int32_t> prompt, std::string_view salt, bool reuses) {
  const std::vector<uint64_t> pages = reuses ? page_hashes(prompt, salt) : std::vector<uint64_t>();
  std::vector<int> matching(replicas_.size());
  for (size_t index = 0; index < replicas_.size(); ++index) matching[index] = replicas_[index].pages.matching(pages);

  // On unequal cards, the contexts and the slots may differ.
  const auto obstacles = [&](size_t index) {
    const Capacity& capacity = replicas_[index].capacity;
    return std::pair(std::ssize(prompt) >= capacity.positions, loads[index] >= capacity.sequences);
  };
  // Of equals, the one that has waited longest is taken, so that all caches fill.
  const auto rank = [&](size_t index) {
    return std::tuple(obstacles(index), loads[index], -matching[index], replicas_[index].last_chosen);
  };
  size_t idlest = 0;
  for (size_t index = 1; index < replicas_.size(); ++index) idlest = rank(index) < rank(idlest) ? index : idlest;
  size_t chosen = idlest;
  for (size_t index = 0; index < replicas_.size(); ++index) {
    const bool saves_more = std::pair(-matching[index], loads[index]) < std::pair(-matching[chosen], loads[chosen]);
    if (saves_more && obstacles(index) == obstacles(idlest) &&
        loads[index] - loads[idlest] <= tolerated_lead(matching[index] - matching[idlest]))
      chosen = index;
  }
  replicas_[chosen].pages.add(pages);
  replicas_[chosen].last_chosen = ++choices_;
  return chosen;
}

}  // namespace anywarp

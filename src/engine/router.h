// Which replica of a model gets a request. It touches no engine.
#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace anywarp {

// The pages of the prompts that one replica got last, as many as its cache holds. It is a guess at that cache, by
// hashes: a wrong guess costs time only, since the cache itself compares tokens.
class RecentPages {
 public:
  explicit RecentPages(int64_t capacity) : capacity_(capacity) {}

  // Each hash stands for a page with all that comes before it.
  int matching(std::span<const uint64_t> pages) const;
  void add(std::span<const uint64_t> pages);

 private:
  int64_t capacity_;
  std::list<uint64_t> order_;  // the latest first
  std::unordered_map<uint64_t, std::list<uint64_t>::iterator> places_;
};

class Router {
 public:
  struct Capacity {
    int sequences;  // that run at once
    int positions;  // of one sequence
    int64_t cache_tokens;
  };

  explicit Router(std::span<const Capacity> replicas);

  // `loads` are the requests that each replica has now, running or waiting. With `reuses`, the prompt may find its
  // start in the cache, among the requests with that `salt`.
  size_t choose(std::span<const int> loads, std::span<const int32_t> prompt, std::string_view salt, bool reuses);

 private:
  struct Replica {
    Capacity capacity;
    RecentPages pages;
    int64_t last_chosen = 0;
  };

  std::vector<Replica> replicas_;
  int64_t choices_ = 0;
};

}  // namespace anywarp

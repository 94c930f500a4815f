#include "ops/moe/expert_cache.h"

#include <algorithm>
#include <utility>

namespace anywarp::ops {

ExpertCache::ExpertCache(int64_t experts, int64_t slots, int64_t first_stored, Reader read)
    : slots_(static_cast<int32_t>(slots)), read_(std::move(read)) {
  for (int64_t expert = 0; expert < experts; ++expert)
    experts_.push_back({static_cast<int32_t>(first_stored + expert)});
  missing_.reserve(experts);
  idle_.reserve(slots);
  fills_.reserve(slots);
}

// Neighbouring tokens often share experts, so the last few dozen steps count most.
void ExpertCache::begin_step() {
  constexpr float kKept = 1 - 1.0F / 64;
  constexpr float kNegligible = 1e-6F;  // and far from the subnormal numbers, which are slow
  for (Entry& entry : experts_) entry.uses = entry.uses > kNegligible ? entry.uses * kKept : 0;
}

void ExpertCache::want(int64_t expert, float uses) {
  experts_[expert].uses += uses;
  experts_[expert].wanted = true;
}

// A long prompt wants every expert. It passes them through a quarter of the slots, so that the busy ones stay. The
// busiest of those that it reads come last, and so stay too.
void ExpertCache::read_some() {
  missing_.clear();
  idle_.clear();
  fills_.clear();
  for (Entry& entry : experts_) {
    if (entry.wanted && entry.slot < 0) missing_.push_back(&entry);
    if (!entry.wanted && entry.slot >= 0) idle_.push_back(&entry);
  }
  if (missing_.empty()) return;
  const auto less_used = [](const Entry* a, const Entry* b) { return std::pair(a->uses, a) < std::pair(b->uses, b); };
  std::ranges::sort(missing_, less_used);
  std::ranges::sort(idle_, less_used);
  idle_.resize(std::min<size_t>(idle_.size(), std::max(slots_ / 4, 1)));
  auto evicted = idle_.begin();
  for (Entry* entry : missing_) {
    const bool is_first = used_slots_ < slots_;
    if (!is_first && evicted == idle_.end()) break;
    entry->slot = is_first ? used_slots_++ : std::exchange((*evicted++)->slot, -1);
    fills_.push_back({entry->stored, entry->slot, is_first});
  }
  if (!fills_.empty()) read_(fills_);
  reads_ += std::ssize(fills_);
}

int32_t ExpertCache::replace(int64_t expert, int32_t stored) {
  want(expert, 0);
  read_some();
  Entry& entry = experts_[expert];
  entry = {stored, entry.slot, entry.uses / 2};  // the newcomer was busy enough for the card, but is less so now
  return entry.slot;
}

}  // namespace anywarp::ops

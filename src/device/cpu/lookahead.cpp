#include "device/cpu/lookahead.h"

#include <algorithm>
#include <functional>

namespace anywarp {

Lookahead& Lookahead::while_idle() {
  thread_local Lookahead own;
  return own;
}

void Lookahead::clear() {
  count_ = run_ = 0;
  offset_ = 0;
}

void Lookahead::add(const Run& run) {
  if (count_ == kMostRuns || run.bytes <= 0) return;
  starts_[count_ + 1] = starts_[count_] + run.bytes;
  runs_[count_++] = run;
}

// count_ if no run has it.
int Lookahead::find(const std::byte* first) const {
  const auto holds = [first](const Run& run) {
    return !std::less()(first, run.first) && std::less()(first, run.first + run.bytes);
  };
  return static_cast<int>(std::find_if(runs_, runs_ + count_, holds) - runs_);
}

void Lookahead::move_to(int64_t position) {
  while (run_ < count_ && starts_[run_ + 1] <= position) ++run_;
  offset_ = run_ < count_ ? position - starts_[run_] : 0;
}

void Lookahead::skip_fetched(const Lookahead& other) {
  while (run_ < count_ && offset_ == 0) {
    const Run& run = runs_[run_];
    const int same = other.find(run.first);
    if (same == other.count_) return;
    const int64_t fetched = std::min(other.position() - other.starts_[same], other.runs_[same].bytes) -
                            (run.first - other.runs_[same].first);
    if (fetched <= 0) return;
    move_to(position() + std::min(fetched, run.bytes));
  }
}

bool Lookahead::fetch_some() {
  constexpr int kLines = 8;
  if (run_ == count_) return false;
  for (int line = 0; line < kLines && run_ < count_; ++line) fetch_line();
  return true;
}

// The pace spreads what is left to fetch over all that is left to read, so that memory is busy to the end.
bool Lookahead::start_at(const std::byte* first) {
  const int64_t kLeadBytes = trial::knobs[trial::kLead];
  const int run = find(first);
  if (run == count_) return false;
  const int64_t reading = starts_[run] + (first - runs_[run].first);
  if (position() < reading) move_to(reading);
  const int64_t lead = std::min(reading + kLeadBytes, bytes());
  while (position() < lead) fetch_line();
  pace_ = lead < bytes() ? ((bytes() - position()) * kFullPace + bytes() - lead - 1) / (bytes() - lead) : 0;
  if (trial::knobs[trial::kPace] == 1) pace_ = position() > lead + 8192 ? kFullPace / 2 : kFullPace;
  credit_ = 0;
  return true;
}

}  // namespace anywarp

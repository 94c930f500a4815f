#include "device/cpu/lookahead.h"

#include <algorithm>
#include <functional>

#include "core/math.h"

namespace anywarp {
namespace {

constexpr int64_t kLookaheadLead = 4096;  // bytes. From 512 to 24,576, it made little difference on Sapphire Rapids
constexpr int64_t kLookaheadPage = 4096;
constexpr int64_t kLookaheadStep = 512;

}  // namespace

Lookahead& Lookahead::while_idle() {
  thread_local Lookahead own;
  return own;
}

void Lookahead::clear() {
  count_ = run_ = 0;
  offset_ = pace_ = credit_ = 0;
}

void Lookahead::add(const Run& run) {
  if (count_ == kMostRuns || run.bytes <= 0) return;
  starts_[count_ + 1] = starts_[count_] + run.bytes;
  runs_[count_++] = run;
  if (run_ + 1 == count_) move_to(position());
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
  if (run_ == count_) {
    offset_ = pace_ = credit_ = 0;
    return;
  }
  const Run& run = runs_[run_];
  offset_ = position - starts_[run_];
  next_ = run.first + offset_;
  stride_ = run.stride;
  stop_ = std::min(offset_ + kLookaheadPage, run.bytes);
}

// One line is fetched two pages ahead. Otherwise all reads would wait for each page's address to be translated, which
// is slow in a virtual machine.
void Lookahead::pass_stop() {
  move_to(std::min(position(), starts_[run_ + 1]));
  const int64_t ahead = position() + 2 * kLookaheadPage;
  if (ahead >= bytes()) return;
  int run = run_;
  while (starts_[run + 1] <= ahead) ++run;
  const std::byte* const line = runs_[run].first + (ahead - starts_[run]);
  __builtin_prefetch(line, 0, 2);
  __builtin_prefetch(line + runs_[run].stride, 0, 2);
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
  if (run_ == count_) return false;
  fetch(kLookaheadStep);
  return true;
}

// The pace spreads what is left to fetch over all that is left to read, so that memory is busy to the end.
bool Lookahead::start_at(const std::byte* first) {
  const int run = find(first);
  if (run == count_) return false;
  const int64_t reading = starts_[run] + (first - runs_[run].first);
  if (position() < reading) move_to(reading);
  const int64_t lead = std::min(reading + kLookaheadLead, bytes());
  while (position() < lead) fetch(kLookaheadStep);
  pace_ = lead < bytes() ? ceil_div((bytes() - position()) * kFullPace, bytes() - lead) : 0;
  credit_ = 0;
  return true;
}

}  // namespace anywarp

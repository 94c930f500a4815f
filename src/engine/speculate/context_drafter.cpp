#include "engine/speculate/context_drafter.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/shared/sampling.h"

namespace anywarp {
namespace {

constexpr unsigned kBuckets = 1 << 14;
constexpr int kShortestMatch = 2;
constexpr int kLongestMatch = 32;    // a longer one says no more
constexpr int kMostCandidates = 64;  // bounds the work for a token

// Matches from each of these lengths on share a hit rate, which starts at the chance beside it.
constexpr std::array<std::pair<int, float>, 6> kMatchKinds = {
    {{2, 0.25F}, {3, 0.4F}, {4, 0.5F}, {6, 0.65F}, {10, 0.8F}, {20, 0.9F}}};

}  // namespace

ContextDrafter::ContextDrafter(std::span<const int32_t> prompt) : prompt_tokens_(static_cast<int>(prompt.size())) {
  for (const auto& [length, chance] : kMatchKinds) rates_.emplace_back(chance);
}

HitRate& ContextDrafter::rate_of(int length) {
  return rates_[std::ranges::count_if(kMatchKinds, [&](const auto& kind) { return kind.first <= length; }) - 1];
}

// Of equally long matches, the present one stays. Otherwise the latest wins.
void ContextDrafter::find_longer_match(std::span<const int32_t> tokens, int latest) {
  int next = latest;
  for (int tried = 0; tried < kMostCandidates && next > 0 && match_.length < kLongestMatch; ++tried) {
    int length = 0;
    while (length < std::min(next, kLongestMatch) && tokens[next - 1 - length] == tokens[tokens.size() - 1 - length])
      ++length;
    if (length >= kShortestMatch && length > match_.length) match_ = {next, length};
    next = earlier_[next];
  }
}

void ContextDrafter::add_last(std::span<const int32_t> tokens) {
  const auto end = static_cast<int>(tokens.size());
  if (match_.length > 0) {
    const bool hit = tokens[match_.next] == tokens.back();
    rate_of(match_.length).observe(hit);
    match_ = hit ? Match{match_.next + 1, match_.length + 1} : Match{};
  }
  int& latest = latest_[scramble(scramble(tokens[end - 2]) + tokens[end - 1]) % kBuckets];
  earlier_.push_back(std::exchange(latest, end));
  if (end >= prompt_tokens_) find_longer_match(tokens, earlier_.back());
}

std::vector<Guess> ContextDrafter::guess(std::span<const int32_t> tokens, int most) {
  latest_.resize(kBuckets);  // not before it is needed, as many requests may wait
  earlier_.resize(std::max<size_t>(earlier_.size(), kShortestMatch));
  while (earlier_.size() <= tokens.size()) add_last(tokens.first(earlier_.size()));

  std::vector<Guess> guesses;
  for (int i = 0; i < most && match_.length > 0; ++i) {
    const size_t from = match_.next + i;  // past the end, the text repeats its own guesses
    guesses.push_back({from < tokens.size() ? tokens[from] : guesses[from - tokens.size()].token,
                       rate_of(match_.length + i).value()});
  }
  return guesses;
}

}  // namespace anywarp

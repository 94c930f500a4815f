#include "engine/speculate/speculator.h"

#include <algorithm>
#include <utility>

namespace anywarp {
namespace {

constexpr double kLeastGain = 1.05;  // a smaller one may be an error of measurement

// The account, in plain steps. The allowance pays off a debt, so it is the share of time that failed tries may take.
constexpr double kAllowancePerStep = 0.005;
constexpr double kMostSaved = 3;
constexpr double kMostDebt = 3;
constexpr double kMostLostAtOnce = 2;  // a step may be very slow by accident
constexpr double kGainPerDebt = 0.2;

}  // namespace

int Speculator::room_for(int sequences, int room) const {
  return sequences < settings_.rounding_changes_at ? std::min(room, settings_.rounding_changes_at - 1 - sequences)
                                                   : room;
}

// The likeliest drafts are taken first. A sequence's chances only fall, so its drafts are taken in order.
std::vector<int> Speculator::choose(std::span<const Offer> offers, int room, bool drains) const {
  const auto sequences = static_cast<int>(offers.size());
  std::vector<int> counts(sequences);
  if (!settings_.untimed && !times_.knows_plain(sequences)) return counts;

  std::vector<std::pair<double, int>> drafts;  // the chance that it is accepted, and its sequence
  for (int sequence = 0; sequence < sequences; ++sequence) {
    double chance = offers[sequence].chance;
    for (const Guess& guess : offers[sequence].guesses) drafts.emplace_back(chance *= guess.chance, sequence);
  }
  std::ranges::sort(drafts, std::greater<>());

  const double drain = drains ? times_.drain_cost(sequences) : 0;
  double tokens = sequences;
  double best_rate = (kLeastGain + kGainPerDebt * std::max(-saved_, 0.0)) * sequences;
  int best_count = 0;
  for (int count = 1; count <= std::min<int64_t>(room, std::ssize(drafts)); ++count) {
    tokens += drafts[count - 1].first;
    const double rate = tokens / (times_.verify_cost(sequences, count) + drain);
    if (rate <= best_rate) continue;
    best_rate = rate;
    best_count = count;
  }
  for (const auto& [chance, sequence] : std::span(drafts).first(best_count)) ++counts[sequence];
  return counts;
}

void Speculator::observe(int sequences, int drafts, double seconds, StepTimes::Start start) {
  const double gained = static_cast<double>(std::exchange(accepted_, 0)) / sequences;
  if (!settings_.make_drafter || settings_.untimed) return;
  const double added = times_.observe(sequences, drafts, seconds, start);
  saved_ = std::clamp(saved_ + kAllowancePerStep + std::max(gained - added, -kMostLostAtOnce), -kMostDebt, kMostSaved);
}

}  // namespace anywarp

#pragma once

#include <algorithm>
#include <cmath>

#include "runtime/offload/streaming.h"

namespace anywarp {

// Limits the prompt tokens of a step while other sequences decode, from the measured times of earlier steps. The goal
// is a step of half a second, or of three decode steps if that is longer. Steps large enough to stream experts to the
// GPU are allowed only if that copy fits within the goal, and they may take a little longer than the goal.
class Pacer {
 public:
  explicit Pacer(const std::optional<Streaming>& streaming = {})
      : streaming_(streaming.value_or(Streaming{INFINITY, 0})) {}

  int prompt_tokens() const {
    const bool streams = streaming_.seconds <= goal_seconds_ && streamed_tokens_ >= streaming_.least_tokens;
    return streams ? std::max(streamed_tokens_, computed_tokens_) : computed_tokens_;
  }

  void observe(int prompt_tokens, double seconds, bool streamed = false) {
    if (prompt_tokens == 0) {
      goal_seconds_ = std::max(kGoalSeconds, 3 * seconds);
    } else if (streamed) {
      adjust(streamed_tokens_, prompt_tokens, seconds, kStreamedShare * goal_seconds_);
    } else {
      adjust(computed_tokens_, prompt_tokens, seconds, goal_seconds_);
    }
  }

 private:
  static constexpr double kGoalSeconds = 0.5;
  static constexpr double kStreamedShare = 1.4;
  static constexpr int kLeastTokens = 8;

  // A fast step may be mostly fixed costs, so it never lowers the limit, and raises it to at most twice its own size.
  static void adjust(int& tokens, int seen_tokens, double seconds, double goal) {
    const double fitting = seen_tokens * goal / std::max(seconds, 1e-6);
    const double next = seconds > goal ? fitting : std::max<double>(tokens, std::min(fitting, 2.0 * seen_tokens));
    tokens = static_cast<int>(std::max<double>(kLeastTokens, next));
  }

  Streaming streaming_;
  double goal_seconds_ = kGoalSeconds;
  int computed_tokens_ = 4 * kLeastTokens;
  int streamed_tokens_ = std::max(512, streaming_.least_tokens);
};

}  // namespace anywarp

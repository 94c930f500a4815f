#pragma once

#include <algorithm>
#include <cmath>

#include "runtime/offload/streaming.h"

namespace anywarp {

// How many tokens of prompts a step may hold while others are decoding, so that they pause for about half a second at
// most. It goes by the steps that it has seen. Where decoding alone is that slow, a step may take three times as long.
// Experts are streamed meanwhile only if they cross the bus within that time, and such a step may take a little more.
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

  // A short step's fixed costs say little about a long one, so it may only raise the figure, and by at most double.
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

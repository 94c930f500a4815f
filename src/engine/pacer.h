#pragma once

#include <algorithm>

namespace anywarp {

// How many tokens of prompts a step may hold while others are decoding, so that they pause for about half a second at
// most. It goes by the steps that it has seen. Where decoding alone is that slow, a step may take three times as long.
class Pacer {
 public:
  int prompt_tokens() const { return prompt_tokens_; }

  void observe(int prompt_tokens, double seconds) {
    if (prompt_tokens == 0) {
      goal_seconds_ = std::max(kGoalSeconds, 3 * seconds);
      return;
    }
    const double fitting = prompt_tokens * goal_seconds_ / std::max(seconds, 1e-6);
    // A short step's fixed costs say little about a long one, so it may only raise the figure, and by at most double.
    const double next =
        seconds > goal_seconds_ ? fitting : std::max<double>(prompt_tokens_, std::min(fitting, 2.0 * prompt_tokens));
    prompt_tokens_ = std::max(kLeastTokens, static_cast<int>(next));
  }

 private:
  static constexpr double kGoalSeconds = 0.5;
  static constexpr int kLeastTokens = 8;

  double goal_seconds_ = kGoalSeconds;
  int prompt_tokens_ = 4 * kLeastTokens;
};

}  // namespace anywarp

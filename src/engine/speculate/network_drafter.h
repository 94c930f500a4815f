#pragma once

#include <algorithm>
#include <cmath>

#include "engine/speculate/drafter.h"

namespace anywarp {

// Drafts that a network makes on the device. Here is only the record of how often they are right for this sequence.
// It fades, so a network that did badly is tried again later.
class NetworkDrafter final : public Drafter {
 public:
  explicit NetworkDrafter(std::span<const int32_t> prompt) : length_(prompt.size()) {}

  std::vector<Guess> guess(std::span<const int32_t> tokens, int most) override {
    const float kept = std::pow(kKeptByToken, static_cast<float>(tokens.size() - length_));
    length_ = tokens.size();
    first_.fade(kept);
    later_.fade(kept);
    std::vector<Guess> guesses(most, {.chance = std::min(first_.value(), later_.value())});
    if (most > 0) guesses[0].chance = first_.value();
    return guesses;
  }

  void learn(int drafts, int accepted) override {
    for (int draft = 0; draft < drafts && draft <= accepted; ++draft)
      (draft == 0 ? first_ : later_).observe(draft < accepted);
  }

 private:
  static constexpr float kKeptByToken = 0.995F;

  size_t length_;
  HitRate first_{0.75F};
  HitRate later_{0.7F};  // a head then works from features that it made itself
};

}  // namespace anywarp

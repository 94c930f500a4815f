#pragma once

#include "engine/speculate/speculator.h"
#include "kernels/shared/sampling.h"

namespace anywarp::test {

struct Oracle {
  int wrong_percent = 0;  // of its guesses
  float chance = 1;       // that it claims for each
};

// Guesses an answer that is known already. Which guesses are wrong depends on the position alone.
class OracleDrafter final : public Drafter {
 public:
  OracleDrafter(size_t prompt_tokens, std::vector<int32_t> answer, Oracle oracle)
      : prompt_tokens_(prompt_tokens), answer_(std::move(answer)), oracle_(oracle) {}

  std::vector<Guess> guess(std::span<const int32_t> tokens, int most) override {
    std::vector<Guess> guesses;
    for (size_t position = tokens.size(); std::ssize(guesses) < most; ++position) {
      const size_t index = position - prompt_tokens_;
      const int32_t right = index < answer_.size() ? answer_[index] : 0;
      const bool wrong = static_cast<int>(scramble(position) % 100) < oracle_.wrong_percent;
      guesses.push_back({wrong ? std::abs(right - 1) : right, oracle_.chance});
    }
    return guesses;
  }

 private:
  size_t prompt_tokens_;
  std::vector<int32_t> answer_;
  Oracle oracle_;
};

// Asks for all the drafts that a network may make.
class EagerDrafter final : public Drafter {
 public:
  static void use_in(Speculation& speculation) {
    speculation.make_drafter = [](std::span<const int32_t> /*prompt*/) { return std::make_unique<EagerDrafter>(); };
    speculation.untimed = true;
  }

  std::vector<Guess> guess(std::span<const int32_t> /*tokens*/, int most) override {
    return std::vector<Guess>(most, {.chance = 1});
  }
};

}  // namespace anywarp::test

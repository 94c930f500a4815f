// Speculative decoding. Drafts are guesses of a sequence's next tokens, which the model checks in one step. It keeps
// those that it draws itself, and a draw depends only on the logits, the seed and the position. So drafts never change
// an answer. docs/speculative.md is the manual.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace anywarp {

struct Guess {
  static constexpr int32_t kOnDevice = -1;  // a network makes this draft at the start of the step

  int32_t token = kOnDevice;
  float chance = 0;  // that it is right, if the guesses before it are
};

// The source of one sequence's drafts. It is used on the engine's thread.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // Up to `most` tokens that may follow `tokens`. Those only ever grow from one call to the next.
  virtual std::vector<Guess> guess(std::span<const int32_t> tokens, int most) = 0;

  // A step has checked the first `drafts` of the latest guesses.
  virtual void learn(int /*drafts*/, int /*accepted*/) {}
};

using MakeDrafter = std::function<std::unique_ptr<Drafter>(std::span<const int32_t> prompt)>;

// A share of hits that starts as `prior`, and follows what is seen lately.
class HitRate {
 public:
  explicit HitRate(float prior) : prior_(prior) {}

  float value() const { return (hits_ + kPriorWeight * prior_) / (tries_ + kPriorWeight); }

  void observe(bool hit) {
    fade(kKeptByTry);
    tries_ += 1;
    hits_ += hit ? 1 : 0;
  }

  // Keeps that share of the evidence.
  void fade(float kept) {
    tries_ *= kept;
    hits_ *= kept;
  }

 private:
  static constexpr float kPriorWeight = 3;
  static constexpr float kKeptByTry = 0.97F;

  float prior_;
  float hits_ = 0;
  float tries_ = 0;
};

}  // namespace anywarp

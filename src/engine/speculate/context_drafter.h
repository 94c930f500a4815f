#pragma once

#include "engine/speculate/drafter.h"

namespace anywarp {

// Drafts from the context ("prompt lookup"): finds the longest earlier occurrence of the sequence's end, and guesses
// that the same tokens follow again. Each new token shows whether that guess was right, even if no step checked it. So
// the chances are learnt at no cost, for each length of match.
class ContextDrafter final : public Drafter {
 public:
  explicit ContextDrafter(std::span<const int32_t> prompt);

  std::vector<Guess> guess(std::span<const int32_t> tokens, int most) override;

 private:
  // The `length` tokens before position `next` equal the sequence's last ones.
  struct Match {
    int next = 0;
    int length = 0;
  };

  void add_last(std::span<const int32_t> tokens);
  void find_longer_match(std::span<const int32_t> tokens, int latest);
  HitRate& rate_of(int length);

  // A hash table of pairs of tokens. An entry is the position after a pair, or 0 for none.
  std::vector<int> latest_;   // by hash
  std::vector<int> earlier_;  // by position: the entry that this one replaced
  int prompt_tokens_;
  Match match_;
  std::vector<HitRate> rates_;
};

}  // namespace anywarp

#pragma once

#include "engine/cache/cache_manager.h"
#include "engine/request.h"
#include "engine/speculate/drafter.h"

namespace anywarp {

// The scheduler's state for one request.
struct Sequence {
  const Job& job() const { return request->job(); }
  int prompt_tokens() const { return text >= 0 ? job().texts[text].count : static_cast<int>(job().prompt.size()); }
  int length() const { return static_cast<int>(tokens.size()) + unseen; }
  int answered() const { return static_cast<int>(tokens.size()) - prompt_tokens(); }
  bool in_prompt() const { return queued < prompt_tokens(); }
  bool decodes() const { return backlog() == 1 && !in_prompt(); }
  bool lacks_mask() const { return job().mask_bits > 0 && mask.empty(); }

  void fetch_mask() {
    if (lacks_mask()) mask = request->take_mask();
  }

  // The number of positions that can be computed now. The last one draws a token, and so needs the mask.
  int backlog() const {
    if (answered() + unseen >= job().max_tokens) return 0;
    return length() - queued - (lacks_mask() ? 1 : 0);
  }

  std::shared_ptr<Request> request;
  std::vector<int32_t> tokens;       // the prompt, and as much of the answer as the host has seen
  std::unique_ptr<Drafter> drafter;  // null if it takes no drafts
  int text = -1;                     // of a pooling job: which one this is
  int64_t turn = 0;                  // the same: waiting texts are in this order
  CacheHolding cache;
  int slot = -1;             // -1 unless it runs
  bool new_in_slot = false;  // no step has set the slot's penalty history yet
  int queued = 0;            // positions that are in the cache, or will be when the steps in flight end
  int reused = 0;            // positions that were in the cache when it got its slot
  int unseen = 0;            // tokens that steps in flight will draw, not counting those after drafts
  int scored = 0;            // how many of job().scored were delivered
  int steps_in_flight = 0;
  std::vector<uint32_t> mask;  // for the next token to be drawn
  bool ended = false;

  std::vector<int32_t> miscounted;  // drawn after a rejected draft, and yet added to the slot's penalty history
  int64_t last_step = -1;           // the latest step that draws a token for it
  int64_t last_rest = -1;           // the latest step that it sat out
  int last_row = 0;                 // where that step left the hidden state that gave its latest token
};

}  // namespace anywarp

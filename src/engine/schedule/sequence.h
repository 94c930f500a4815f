#pragma once

#include "engine/cache/cache_manager.h"
#include "engine/request.h"

namespace anywarp {

// The scheduler's state for one request.
struct Sequence {
  const Job& job() const { return request->job(); }
  int prompt_tokens() const { return static_cast<int>(job().prompt.size()); }
  int length() const { return static_cast<int>(tokens.size()) + unseen; }
  int answered() const { return static_cast<int>(tokens.size()) - prompt_tokens(); }
  bool in_prompt() const { return queued < prompt_tokens(); }
  bool lacks_mask() const { return job().mask_bits > 0 && mask.empty(); }

  void fetch_mask() {
    if (lacks_mask()) mask = request->take_mask();
  }

  // The number of positions that can be computed now. The last one draws a token, and so needs the mask. Drafts are
  // guessed from the latest token, so a sequence with drafts waits until that token reaches the host.
  int backlog() const {
    if (answered() + unseen >= job().max_tokens || (takes_drafts && unseen > 0)) return 0;
    return length() - queued - (lacks_mask() ? 1 : 0);
  }

  std::shared_ptr<Request> request;
  std::vector<int32_t> tokens;  // the prompt, and as much of the answer as the host has seen
  bool takes_drafts = false;
  CacheHolding cache;
  int slot = -1;             // -1 unless it runs
  bool new_in_slot = false;  // no step has set the slot's penalty history yet
  int queued = 0;            // positions that are in the cache, or will be when the steps in flight end
  int unseen = 0;            // tokens that steps in flight will draw, not counting those after drafts
  int scored = 0;            // how many of job().scored were delivered
  int steps_in_flight = 0;
  std::vector<uint32_t> mask;  // for the next token to be drawn
  bool ended = false;
};

}  // namespace anywarp

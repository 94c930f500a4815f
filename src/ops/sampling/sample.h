#pragma once

#include <span>

#include "ops/batch.h"
#include "ops/reference.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

// What sampling remembers of each running sequence, by slot. Both are int32, on the device.
struct SamplerState {
  Tensor history;      // [slots, vocabulary]: see kInPrompt. Kept only for rows with penalties
  Tensor last_tokens;  // [slots]. Rows without penalties may use further entries
};

// Draws a token for each row of logits: float32 [rows, vocabulary], with the settings in batch.sampling, and records
// it in `state`. In order: biases, penalties and the mask (in place), temperature, top-k, top-p, min-p. A filter keeps
// all that tie with its last token. A mask allows at least one. tokens: int32 [rows], kNonFiniteToken for a row that
// is not finite.
//
// A bias of -infinity bans a token, unless the mask allows only banned ones.
// A slot may have several consecutive rows. Each draws at its own position, and the last gives last_tokens[slot]. With
// penalties, each sees the history from before this call and the drafts before it. All their tokens are added to it.
void sample(Workspace& workspace, const Tensor& tokens, const Tensor& logits, const Batch& batch,
            const SamplerState& state);

// The sampling passes that some row needs, as bits. Batches with equal bits launch the same kernels, so they can share
// a graph.
unsigned sampling_passes(const Batch& batch);

// The blocks that share a row of logits on a GPU.
int64_t logit_slices(int64_t vocabulary);

}  // namespace anywarp::ops

namespace anywarp::reference {

// `history` and `mask` may be empty.
int32_t sample(Floats logits, const SamplingRow& row, std::span<const uint32_t> history = {},
               std::span<const LogitBias> biases = {}, std::span<const uint32_t> mask = {});

}  // namespace anywarp::reference

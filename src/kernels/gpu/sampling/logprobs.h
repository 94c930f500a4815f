// Log-probabilities in two passes. Before sampling, each slice of a row finds its mass and its likeliest tokens.
// After it, one block merges the slices.
#include "kernels/gpu/sampling/logit_slices.h"
#include "kernels/shared/logprobs.h"

namespace anywarp {

AW_KERNEL logprobs_survey(const LogprobsArguments args) {
  begin_kernel();
  const int alternatives = args.extras[block_y()].alternatives;
  if (alternatives < 0) return;
  SliceLeaders& slice = args.slices[i64(block_y()) * kSlices + block_x()];
  float logits[kPerThread];
  load_slice(logits, args.logits);
  float peak = -infinity();
  AW_UNROLL
  for (int i = 0; i < kPerThread; ++i) {
    peak = fmaxf(peak, logits[i]);
    if (token_of(i) < kVocabulary) args.kept[i64(block_y()) * kVocabulary + token_of(i)] = logits[i];
  }
  peak = block_reduce<kThreads>(peak, Max{});
  float mass = 0;
  AW_UNROLL
  for (float logit : logits) mass += logit > -infinity() ? expf(logit - peak) : 0.0f;
  mass = block_reduce<kThreads>(mass, Sum{});
  if (thread_index() == 0) {
    slice.peak = peak;
    slice.mass = mass;
  }
  for (int rank = 0; rank < alternatives; ++rank) {
    Candidate best = no_candidate();
    AW_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      if (logits[i] > best.value) best = {logits[i], token_of(i)};
    }
    best = block_reduce<kThreads>(best, Best{});
    AW_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      if (token_of(i) == best.index) logits[i] = -infinity();
    }
    if (thread_index() == 0) {
      slice.logits[rank] = best.value;
      slice.tokens[rank] = best.index;
    }
  }
}

AW_KERNEL logprobs_merge(const LogprobsArguments args) {
  begin_kernel();
  const RowExtras extras = args.extras[block_y()];
  if (extras.alternatives < 0) return;
  const bool has_slice = thread_index() < kSlices;
  const SliceLeaders& slice = args.slices[i64(block_y()) * kSlices + (has_slice ? thread_index() : 0)];
  const float peak = block_reduce<kThreads>(slice.peak, Max{});
  const float log_mass = logf(block_reduce<kThreads>(has_slice ? slice.mass * expf(slice.peak - peak) : 0.0f, Sum{}));

  TokenLogprobs& out = args.out[block_y()];
  int taken = 0;
  for (int rank = 0; rank < kMaxAlternatives; ++rank) {
    Candidate best = no_candidate();
    if (rank < extras.alternatives) {
      const Candidate own = has_slice ? Candidate{slice.logits[taken], slice.tokens[taken]} : best;
      best = block_reduce<kThreads>(own, Best{});
      if (own.index == best.index) ++taken;
    }
    if (thread_index() == 0) {
      out.top_tokens[rank] = best.index == kNoIndex ? -1 : best.index;
      out.top_logprobs[rank] = best.index == kNoIndex ? 0.0f : best.value - peak - log_mass;
    }
  }
  const int token = extras.scored >= 0 ? extras.scored : args.drawn[block_y()];
  if (thread_index() == 0 && token != kNonFiniteToken)
    out.logprob = args.kept[i64(block_y()) * kVocabulary + token] - peak - log_mass;
}

}  // namespace anywarp

// The arithmetic of sampling, shared so that a seed draws the same token on every device. Written in the GPU dialect.
//
// A token is drawn as the largest of logit / temperature + Gumbel noise over the tokens that the filters keep. That
// needs no sort and no running sum, and the noise depends on the seed, the position and the token alone.
#pragma once

#ifndef AW_DEVICE
#include <cmath>
#define AW_DEVICE inline
#endif

namespace anywarp {

// The result for a row that holds a NaN or an infinity.
constexpr int kNonFiniteToken = -1;

// A slot's history holds, per token, how often the answer used it, and this bit if the prompt did.
constexpr unsigned kInPrompt = 1U << 31;

struct SamplingRow {
  float temperature;  // 0: greedy
  int top_k;          // 0: off
  float top_p;
  float min_p;
  float repetition_penalty;
  float presence_penalty;
  float frequency_penalty;
  unsigned seed_low;
  unsigned seed_high;
  int position;  // of the token being drawn
  int slot;      // of the sequence's history and last token
};

AW_DEVICE bool has_penalties(const SamplingRow& row) {
  return row.repetition_penalty != 1 || row.presence_penalty != 0 || row.frequency_penalty != 0;
}

AW_DEVICE float penalized(const SamplingRow& row, float logit, unsigned history) {
  if (history == 0) return logit;
  logit = logit > 0 ? logit / row.repetition_penalty : logit * row.repetition_penalty;
  const unsigned uses = history & ~kInPrompt;
  if (uses > 0) logit -= row.presence_penalty + row.frequency_penalty * static_cast<float>(uses);
  return fminf(fmaxf(logit, -1e38F), 1e38F);  // an extreme penalty must not make it infinite
}

struct LogitBias {
  int token;
  float bias;
};

// A bias of -infinity leaves the logit finite, so that a token can still be drawn if a mask allows no other.
AW_DEVICE float biased(float logit, float bias) { return fmaxf(logit + bias, -1e38F); }

constexpr int kMaxLogitBiases = 1024;

// Options that few rows use. Their lists follow the batch's page table, and offsets count words from its start.
struct RowExtras {
  int mask;    // a bit for each token, set if it may be drawn; -1: all may
  int biases;  // LogitBias, by rising token
  int bias_count;
  int alternatives;  // how many of the likeliest tokens to report; -1: no logprobs at all
  int scored;        // the token whose logprob is reported; -1: the one drawn
  int drafts;        // the ids of the drafts before this row, which penalties count beside the slot's history
  int draft_count;
};

// How often `token` is among a row's drafts. A negative id stands for an entry of `last_tokens`, as in an embedding.
AW_DEVICE unsigned drafted(const int* drafts, int count, const int* last_tokens, int token) {
  unsigned uses = 0;
  for (int i = 0; i < count; ++i) uses += (drafts[i] < 0 ? last_tokens[-1 - drafts[i]] : drafts[i]) == token ? 1 : 0;
  return uses;
}

AW_DEVICE bool allows(const unsigned* mask, int token) { return (mask[token / 32] >> token % 32 & 1) != 0; }

// Each output bit depends on every input bit.
AW_DEVICE unsigned scramble(unsigned x) {
  x = (x ^ x >> 16) * 0x7feb352dU;
  x = (x ^ x >> 15) * 0x846ca68bU;
  return x ^ x >> 16;
}

AW_DEVICE unsigned noise_bits(const SamplingRow& row, int token) {
  const unsigned first = scramble(scramble(row.seed_low) + static_cast<unsigned>(row.position));
  const unsigned second = scramble(first + row.seed_high + 0x9e3779b9U);
  return scramble(scramble(static_cast<unsigned>(token) ^ first) + second);
}

AW_DEVICE float gumbel_noise(const SamplingRow& row, int token) {
  const unsigned bits = noise_bits(row, token);
  // The winning draws are those near 0, where a float is most precise.
  const float uniform = fminf((static_cast<float>(bits) + 0.5F) * 0x1p-32F, 1 - 0x1p-24F);
  return -logf(-log1pf(-uniform));
}

// ---- What the GPU's passes over a row hand to each other ----

constexpr int kSampleThreads = 256;  // also the bins of a histogram, and the most slices of a row
constexpr int kCutDigits = 4;        // bytes of a logit; top-k takes passes 0 to 3, top-p passes 4 to 7

struct SliceSummary {
  float peak;
  int peak_token;  // kNonFiniteToken if the slice is not finite
  float mass;      // sum of exp((logit - peak) / temperature)
  float draw;
  int draw_token;
};

// A search for the least logit that a filter keeps. Logits are compared as order-preserving integer keys.
struct Cut {
  unsigned floor;   // smaller keys are already out
  unsigned prefix;  // the leading bytes found so far
  unsigned need;    // tokens or mass still to take from the keys with that prefix
};

struct SampleWork {
  SliceSummary slices[kSampleThreads];
  Cut cuts[2 * kCutDigits];  // as each pass started with it
  unsigned histograms[2 * kCutDigits][kSampleThreads];
};

struct SampleArguments {
  int* tokens;    // [rows]
  float* logits;  // [rows, vocabulary]; biases, penalties and masks are applied in place
  const SamplingRow* rows;
  SampleWork* work;   // [rows]
  unsigned* history;  // [slots, vocabulary]
  int* last_tokens;   // [slots]
  int pass;
  int previous_pass;  // -1: none
  const RowExtras* extras;
  const int* lists;
};

}  // namespace anywarp

// A head on its way from the projection to the cache, held by one warp.
// Constants: Element, kHeads, kKvHeads, kHeadDim, kDim (kHeadDim padded to whole tiles), kNorm, and kRotaryDim,
// kInterleaved, kGated and kWindow as in ops::AttentionHeads.
#pragma once

#include "kernels/shared/arguments.h"

namespace anywarp {

constexpr int kGroup = kHeads / kKvHeads;
constexpr int kAllHeads = kHeads + 2 * kKvHeads;  // of a token's row: queries, keys, values
constexpr int kHalf = kHeadDim / 2;
constexpr int kLanePairs = (kHalf + kWarpSize - 1) / kWarpSize;
constexpr int kPageElements = kPageTokens * kDim;

// Where the keys of a page and head begin. The values follow, kPageElements on.
AW_DEVICE Element* page_keys(const AttentionArguments& args, int page, int kv_head) {
  return static_cast<Element*>(args.cache) + (i64(page) * kKvHeads + kv_head) * (2 * kPageElements);
}

// `head` counts through the queries, keys and values of a token. A query's gates, if any, follow it.
AW_DEVICE const float* input_of(const AttentionArguments& args, int token, int head) {
  if constexpr (kGated) return args.qkv + (i64(token) * (kAllHeads + kHeads) + head + smaller(head, kHeads)) * kHeadDim;
  return args.qkv + (i64(token) * kAllHeads + head) * kHeadDim;
}

// The first position that a query there sees.
AW_DEVICE int window_start(int position) { return kWindow > 0 && position >= kWindow ? position - kWindow + 1 : 0; }

// Element i and its rotary partner, i + kHalf, stay in one lane. Where partners lie otherwise, queries and keys are
// brought into that order as they are loaded, which changes no score.
struct Head {
  static constexpr bool kReordered = kInterleaved || kRotaryDim < kHeadDim;
  static constexpr int kTurned = kRotaryDim / 2;

  float low[kLanePairs];
  float high[kLanePairs];

  AW_DEVICE void load(const float* from) {
    AW_UNROLL
    for (int j = 0; j < kLanePairs; ++j) {
      const int i = j * kWarpSize + lane();
      low[j] = i < kHalf ? from[i] : 0.0f;
      high[j] = i < kHalf ? from[i + kHalf] : 0.0f;
    }
  }

  AW_DEVICE void load(const float* from, bool is_value) {
    if constexpr (!kReordered) return load(from);
    AW_UNROLL
    for (int j = 0; j < kLanePairs; ++j) {
      const int i = j * kWarpSize + lane();
      const bool adjacent = !is_value && (kInterleaved || i >= kTurned);
      low[j] = i < kHalf ? from[adjacent ? 2 * i : i] : 0.0f;
      high[j] = i < kHalf ? from[adjacent ? 2 * i + 1 : i + (is_value ? kHalf : kTurned)] : 0.0f;
    }
  }

  AW_DEVICE void load(const AttentionArguments& args, int token, int head) {
    load(input_of(args, token, head), head >= kHeads + kKvHeads);
  }

  // Cosines and sines.
  AW_DEVICE void load_angles(const AttentionArguments& args, int token) {
    const float* from = args.angles + token * kRotaryDim;
    if constexpr (kRotaryDim == kHeadDim) return load(from);
    AW_UNROLL
    for (int j = 0; j < kLanePairs; ++j) {
      const int i = j * kWarpSize + lane();
      low[j] = i < kTurned ? from[i] : 1.0f;
      high[j] = i < kTurned ? from[i + kTurned] : 0.0f;
    }
  }

  // Normalises and rotates a query or a key, and leaves a value as it is. All warps of the block must call it.
  AW_DEVICE void prepare(const AttentionArguments& args, int head, const Head& angles) {
    float squares = 0;
    if (kNorm) {
      AW_UNROLL
      for (int j = 0; j < kLanePairs; ++j) squares += low[j] * low[j] + high[j] * high[j];
      squares = warp_reduce(squares, Sum{});
    }
    if (head >= kHeads + kKvHeads) return;
    if (kNorm) {
      Head gain;
      gain.load(head < kHeads ? args.q_gain : args.k_gain, false);
      const float factor = rsqrtf(squares / kHeadDim + args.eps);
      AW_UNROLL
      for (int j = 0; j < kLanePairs; ++j) {
        low[j] *= factor * gain.low[j];
        high[j] *= factor * gain.high[j];
      }
    }
    AW_UNROLL
    for (int j = 0; j < kLanePairs; ++j) {
      const float turned = low[j] * angles.low[j] - high[j] * angles.high[j];
      high[j] = high[j] * angles.low[j] + low[j] * angles.high[j];
      low[j] = turned;
    }
  }

  // Writes all kDim elements.
  AW_DEVICE void store(Element* to) const {
    AW_UNROLL
    for (int j = 0; j < kLanePairs; ++j) {
      const int i = j * kWarpSize + lane();
      if (i >= kHalf) continue;
      to[i] = from_float<Element>(low[j]);
      to[i + kHalf] = from_float<Element>(high[j]);
    }
    if (lane() < kDim - kHeadDim) to[kHeadDim + lane()] = Element{};
  }

  // For a key or a value.
  AW_DEVICE void store_in_cache(const AttentionArguments& args, int cache_slot, int head) const {
    const int part = (head - kHeads) / kKvHeads, kv_head = (head - kHeads) % kKvHeads;
    store(page_keys(args, cache_slot / kPageTokens, kv_head) + part * kPageElements + cache_slot % kPageTokens * kDim);
  }
};

}  // namespace anywarp

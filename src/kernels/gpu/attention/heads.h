// One head of one token, held by a warp between the QKV projection and the cache.
// Constants: those of page.h; kHeads, kHeadDim (kDim is this, padded to whole tiles), kNorm, kHadamard, kSinks; and
// kRotaryDim, kInterleaved, kGated, kWindow, kKvParts, kValueNorms and kQuerySpan as in ops::AttentionHeads.
#pragma once

#include "kernels/gpu/attention/page.h"

namespace anywarp {

constexpr int kGroup = kHeads / kKvHeads;
constexpr bool kWritesCache = kKvParts > 0;
constexpr int kAllHeads = kHeads + (kWritesCache ? 2 * kKvHeads : 0);  // of a token: queries, keys, values
constexpr int kInputHeads = kHeads + kKvParts * kKvHeads;              // that its row holds
constexpr int kHalf = kHeadDim / 2;
constexpr int kLanePairs = (kHalf + kWarpSize - 1) / kWarpSize;

// `head` counts through the queries, keys and values of a token. A query's gates, if any, follow it.
AW_DEVICE const float* input_of(const AttentionArguments& args, int token, int head) {
  if (kKvParts == 1 && head >= kInputHeads) head -= kKvHeads;
  if constexpr (kGated)
    return args.qkv + (i64(token) * (kInputHeads + kHeads) + head + smaller(head, kHeads)) * kHeadDim;
  return args.qkv + (i64(token) * kInputHeads + head) * kHeadDim;
}

// The first position that a query at `position` attends to.
AW_DEVICE int window_start(int position) { return kWindow > 0 && position >= kWindow ? position - kWindow + 1 : 0; }

// The weight of a head's sink, beside those of keys whose OnlineSoftmax has that peak.
AW_DEVICE float sink_weight(const AttentionArguments& args, int head, float peak) {
  return exp2_fast(args.sinks[head] * kLog2E - peak);
}

// Element i and its rotary partner, i + kHalf, are in the same lane. If the model pairs elements differently, queries
// and keys are both permuted into this order as they are loaded, which changes no score.
struct Head {
  static constexpr bool kReordered = kInterleaved || kRotaryDim < kHeadDim;
  static constexpr int kTurned = kRotaryDim / 2;

  float low[kLanePairs];
  float high[kLanePairs];
  int largest;         // for an 8-bit cache, after prepare(): the largest kv::magnitude_bits() in the head
  float query_factor;  // with kQuerySpan, after load_angles()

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
    if constexpr (kQuerySpan > 0)
      query_factor = 1 + args.query_growth * logf(float(1 + args.positions[token] / (kQuerySpan > 0 ? kQuerySpan : 1)));
    const float* from = args.angles + token * kRotaryDim;
    if constexpr (kRotaryDim == kHeadDim) return load(from);
    AW_UNROLL
    for (int j = 0; j < kLanePairs; ++j) {
      const int i = j * kWarpSize + lane();
      low[j] = i < kTurned ? from[i] : 1.0f;
      high[j] = i < kTurned ? from[i + kTurned] : 0.0f;
    }
  }

  // Normalises and rotates a query or a key. A value is at most normalised. All warps of the block must call it.
  AW_DEVICE void prepare(const AttentionArguments& args, int head, const Head& angles) {
    normalize_and_rotate(args, head, angles);
    if constexpr (kHadamard) hadamard_transform(head < kHeads + kKvHeads);
    if constexpr (kQuantized) {
      largest = 0;
      AW_UNROLL
      for (int j = 0; j < kLanePairs; ++j)
        largest = Larger{}(largest, Larger{}(kv::magnitude_bits(low[j]), kv::magnitude_bits(high[j])));
      largest = warp_reduce(largest, Larger{});
    }
  }

  // As kernels/shared/cache_codes.h describes. A warp that does not want it still takes part in the shuffles.
  AW_DEVICE void hadamard_transform(bool wanted) {
    constexpr int kBlock = kv::hadamard_block(kHeadDim);
    float halves[2 * kLanePairs];
    AW_UNROLL
    for (int j = 0; j < kLanePairs; ++j) {
      halves[j] = low[j] + high[j];
      halves[kLanePairs + j] = low[j] - high[j];
    }
    AW_UNROLL
    for (int step = 1; step < kBlock; step *= 2) {
      const int apart = step / kWarpSize;  // from a step of kWarpSize on, the partner is in the same lane
      AW_UNROLL
      for (int j = 0; j < 2 * kLanePairs; ++j) {
        if (apart == 0) {
          halves[j] = shuffle_xor(halves[j], step) + ((lane() & step) == 0 ? halves[j] : -halves[j]);
        } else if ((j & apart) == 0) {
          const float difference = halves[j] - halves[j + apart];
          halves[j] += halves[j + apart];
          halves[j + apart] = difference;
        }
      }
    }
    AW_UNROLL
    for (int j = 0; j < kLanePairs && wanted; ++j) {
      low[j] = halves[j] * rsqrtf(2.0f * kBlock);
      high[j] = halves[kLanePairs + j] * rsqrtf(2.0f * kBlock);
    }
  }

  AW_DEVICE void normalize_and_rotate(const AttentionArguments& args, int head, const Head& angles) {
    float squares = 0;
    if (kNorm) {
      AW_UNROLL
      for (int j = 0; j < kLanePairs; ++j) squares += low[j] * low[j] + high[j] * high[j];
      squares = warp_reduce(squares, Sum{});
    }
    if (kValueNorms && head >= kHeads + kKvHeads) scale(rsqrtf(squares / kHeadDim + args.eps));
    if (head >= kHeads + kKvHeads) return;
    if (kNorm) {
      Head gain;
      gain.load(head < kHeads || !kWritesCache ? args.q_gain : args.k_gain, false);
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
    if (kQuerySpan > 0 && head < kHeads) scale(angles.query_factor);
  }

  AW_DEVICE void scale(float factor) {
    AW_UNROLL
    for (int j = 0; j < kLanePairs; ++j) {
      low[j] *= factor;
      high[j] *= factor;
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

  static AW_DEVICE int part_of(int head) { return (head - kHeads) / kKvHeads; }

  AW_DEVICE kv::Quantizer quantizer_of(const AttentionArguments& args, int head) const {
    return {kFp8, largest, kScaleBytes, static_scale(args, part_of(head))};
  }

  // For a key or a value.
  AW_DEVICE void store_in_cache(const AttentionArguments& args, int cache_slot, int head) const {
    const Page page(args, cache_slot / kPageTokens, (head - kHeads) % kKvHeads);
    const int part = part_of(head), row = cache_slot % kPageTokens;
    if constexpr (!kQuantized) return store(page.elements(part) + row * kDim);
    const kv::Quantizer quantizer = quantizer_of(args, head);
    Code* codes = page.codes(part) + row * kDim;
    AW_UNROLL
    for (int j = 0; j < kLanePairs; ++j) {
      const int i = j * kWarpSize + lane();
      if (i >= kHalf) continue;
      codes[Page::place_of(i)] = Code(quantizer.code(low[j]));
      codes[Page::place_of(i + kHalf)] = Code(quantizer.code(high[j]));
    }
    if (lane() < kDim - kHeadDim) codes[Page::place_of(kHeadDim + lane())] = 0;
    if (lane() == 0) page.set_scale(part, row, quantizer.stored);
  }

  // Replaces a key or a value with what a later step will read from an 8-bit cache.
  AW_DEVICE void round_as_cached(const AttentionArguments& args, int head) {
    const kv::Quantizer quantizer = quantizer_of(args, head);
    AW_UNROLL
    for (int j = 0; j < kLanePairs; ++j) {
      float values[4];
      decode_word(values, quantizer.code(low[j]) | quantizer.code(high[j]) << 8, quantizer.scale);
      low[j] = values[0];
      high[j] = values[1];
    }
  }
};

}  // namespace anywarp

// Prepares a token for latent attention. The grid is tokens x (1 + heads / kBlockHeads): the first block writes the
// normalised latent and the rotated key to the cache, and the others split and rotate the queries.
// Constants: those of latent_page.h, and kHeads, kRank, kPlain, kRotary, kInterleaved, kBlockHeads.
#include "kernels/gpu/attention/latent_page.h"

namespace anywarp {

// Element i of the rotated vector, whose pairs lie half its length apart. Zero in the padding.
AW_DEVICE float rotated(const float* x, const float* angles, int i) {
  constexpr int kHalf = kRotary / 2;
  if (i >= kRotary) return 0;
  const int pair = i % kHalf;
  const float low = x[kInterleaved ? 2 * pair : pair], high = x[kInterleaved ? 2 * pair + 1 : pair + kHalf];
  const float cosine = angles[pair], sine = angles[kHalf + pair];
  return i < kHalf ? low * cosine - high * sine : high * cosine + low * sine;
}

AW_DEVICE void append(const LatentArguments& args, int token, const float* angles) {
  const float* x = args.compressed + i64(token) * (kRank + kRotary);
  float squares = 0;
  for (int i = thread_index(); i < kRank; i += kThreads) squares += x[i] * x[i];
  const float factor = rsqrtf(block_reduce<kThreads>(squares, Sum{}) / kRank + args.eps);
  const LatentRows to(args, args.cache_slots[token] / kPageTokens, args.cache_slots[token] % kPageTokens);
  AW_UNROLL
  for (int first = 0; first < kCacheRow; first += kThreads) {
    const int i = first + thread_index();
    float value = 0;
    if (i < kRank) value = x[i] * factor * args.gain[i];
    if (i >= kPaddedRank) value = rotated(x + kRank, angles, i - kPaddedRank);
    if constexpr (kQuantized) {
      const int largest = warp_reduce<1, kv::kLatentGroup>(kv::magnitude_bits(value), Larger{});
      const kv::Quantizer quantizer(kFp8, largest, 2, args.cache_scale);
      if (i < kCacheRow) to.codes()[i] = Code(quantizer.code(value));
      if (i < kCacheRow && i % kv::kLatentGroup == 0) to.scales()[i / kv::kLatentGroup] = u16(quantizer.stored);
    } else if (i < kCacheRow) {
      to.elements()[i] = from_float<Element>(value);
    }
  }
}

AW_KERNEL latent_append(const LatentArguments args) {
  begin_kernel();
  const int token = block_x();
  const float* angles = args.angles + i64(token) * kRotary;
  if (block_y() == 0) return append(args, token, angles);
  constexpr int kWidth = kPlain + kPaddedRotary;
  for (int at = thread_index(); at < kBlockHeads * kWidth; at += kThreads) {
    const int head = (block_y() - 1) * kBlockHeads + at / kWidth, i = at % kWidth;
    if (head >= kHeads) break;
    const float* query = args.queries + (i64(token) * kHeads + head) * (kPlain + kRotary);
    const i64 row = i64(head) * args.tokens + token;
    const Element value = from_float<Element>(i < kPlain ? query[i] : rotated(query + kPlain, angles, i - kPlain));
    if (args.whole_queries != nullptr) static_cast<Element*>(args.whole_queries)[row * kWidth + i] = value;
    if (args.plain_queries == nullptr) continue;
    if (i < kPlain) {
      static_cast<Element*>(args.plain_queries)[row * kPlain + i] = value;
    } else {
      static_cast<Element*>(args.rotated_queries)[row * kPaddedRotary + i - kPlain] = value;
    }
  }
}

}  // namespace anywarp

// Prepares a token for latent attention. The grid is tokens x (1 + heads / kBlockHeads): the first block writes the
// normalised latent and the rotated key to the cache, and the others split and rotate the queries. Constants: Element,
// kHeads, kRank, kPlain, kRotary, kPaddedRank, kPaddedRotary, kInterleaved, kBlockHeads.
#include "kernels/shared/arguments.h"

namespace anywarp {

// Element i of the rotated vector, whose pairs lie half its length apart. Zero in the padding.
AW_DEVICE Element rotated(const float* x, const float* angles, int i) {
  constexpr int kHalf = kRotary / 2;
  if (i >= kRotary) return Element{};
  const int pair = i % kHalf;
  const float low = x[kInterleaved ? 2 * pair : pair], high = x[kInterleaved ? 2 * pair + 1 : pair + kHalf];
  const float cosine = angles[pair], sine = angles[kHalf + pair];
  return from_float<Element>(i < kHalf ? low * cosine - high * sine : high * cosine + low * sine);
}

AW_DEVICE void append(const LatentArguments& args, int token, const float* angles) {
  const float* x = args.compressed + i64(token) * (kRank + kRotary);
  float squares = 0;
  for (int i = thread_index(); i < kRank; i += kThreads) squares += x[i] * x[i];
  const float factor = rsqrtf(block_reduce<kThreads>(squares, Sum{}) / kRank + args.eps);
  Element* to = static_cast<Element*>(args.cache) + i64(args.cache_slots[token]) * (kPaddedRank + kPaddedRotary);
  for (int i = thread_index(); i < kPaddedRank; i += kThreads)
    to[i] = from_float<Element>(i < kRank ? x[i] * factor * args.gain[i] : 0.0f);
  for (int i = thread_index(); i < kPaddedRotary; i += kThreads) to[kPaddedRank + i] = rotated(x + kRank, angles, i);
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
    if (i < kPlain) {
      static_cast<Element*>(args.plain_queries)[row * kPlain + i] = from_float<Element>(query[i]);
    } else {
      static_cast<Element*>(args.rotated_queries)[row * kPaddedRotary + i - kPlain] =
          rotated(query + kPlain, angles, i - kPlain);
    }
  }
}

}  // namespace anywarp

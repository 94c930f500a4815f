// Chooses a token's top experts, in one block. An expert's rank is the number of experts that beat it, so no sort is
// needed. Of many experts, it first takes the best of each run, and then ranks only those.
// Constants: kExperts, kChosen, kExpertGroups, kChosenGroups, kSigmoid, kNormalize, kBiased, kScaled, kRootSoftplus,
// kByToken.
#include "kernels/shared/routing.h"

namespace anywarp {

constexpr int kPerThread = (kExperts + kThreads - 1) / kThreads;
constexpr int kGroupSize = kExperts / kExpertGroups;
constexpr int kRun = 32;
constexpr int kCandidates = (kExperts + kRun - 1) / kRun * kChosen;
constexpr bool kByRuns = kExperts % kRun == 0 && 2 * kCandidates <= kExperts;

AW_DEVICE int expert_of(int i) { return i * kThreads + thread_index(); }

// Of equal values the first wins.
template <int kCount>
AW_DEVICE int place_among(const float* values, int own) {
  const float value = values[own];
  const auto beats = [&](float other, int index) { return (index < own ? other >= value : other > value) ? 1 : 0; };
  int place = 0;
  if constexpr (kCount % 16 == 0) {
    for (int first = 0; first < kCount; first += 16) {
      float others[16];
      load_run(others, values + first);
      AW_UNROLL
      for (int i = 0; i < 16; ++i) place += beats(others[i], first + i);
    }
  } else {
    for (int other = 0; other < kCount; ++other) place += beats(values[other], other);
  }
  return place;
}

AW_DEVICE void score(float (&scores)[kPerThread], const float* logits) {
  float peak = -infinity(), total = 0;
  AW_UNROLL
  for (int i = 0; i < kPerThread; ++i) {
    scores[i] = expert_of(i) < kExperts ? logits[expert_of(i)] : -infinity();
    peak = fmaxf(peak, scores[i]);
  }
  if constexpr (kRootSoftplus) {
    AW_UNROLL
    for (float& value : scores) value = sqrtf(fmaxf(value, 0.0f) + log1pf(expf(-fabsf(value))));
    return;
  }
  if (!kSigmoid) peak = block_reduce<kThreads>(peak, Max{});
  AW_UNROLL
  for (float& value : scores) total += value = kSigmoid ? 1 / (1 + expf(-value)) : expf(value - peak);
  if (kSigmoid || (kNormalize && !kBiased && !kByToken)) return;  // the chosen ones are divided by their sum later
  total = block_reduce<kThreads>(total, Sum{});
  AW_UNROLL
  for (float& value : scores) value /= total;
}

AW_DEVICE void keep_best_groups(float (&merits)[kExperts]) {
  alignas(16) AW_SHARED float of_group[kExpertGroups];
  for (int group = thread_index(); group < kExpertGroups; group += kThreads) {
    float best = -infinity(), second = -infinity();
    for (int i = 0; i < kGroupSize; ++i) {
      second = fmaxf(second, fminf(best, merits[group * kGroupSize + i]));
      best = fmaxf(best, merits[group * kGroupSize + i]);
    }
    of_group[group] = kSigmoid ? best + second : best;
  }
  barrier();
  for (int expert = thread_index(); expert < kExperts; expert += kThreads) {
    if (place_among<kExpertGroups>(of_group, expert / kGroupSize) >= kChosenGroups) merits[expert] = -infinity();
  }
  barrier();
}

// The rank of each of this thread's experts, or at least kChosen if it is not among the best.
AW_DEVICE void rank(int (&places)[kPerThread], const float* merits) {
  constexpr int kFirst = kByRuns ? kRun : kExperts;
  AW_UNROLL
  for (int i = 0; i < kPerThread; ++i) {
    const int own = expert_of(i) % kFirst;
    places[i] = expert_of(i) < kExperts ? place_among<kFirst>(merits + expert_of(i) - own, own) : kChosen;
  }
  if constexpr (kByRuns) {
    alignas(16) AW_SHARED float candidates[kCandidates];
    AW_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      if (places[i] < kChosen) candidates[expert_of(i) / kRun * kChosen + places[i]] = merits[expert_of(i)];
    }
    barrier();
    AW_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      if (places[i] < kChosen)
        places[i] = place_among<kCandidates>(candidates, expert_of(i) / kRun * kChosen + places[i]);
    }
  }
}

// How often the table names that expert for this block's token.
AW_DEVICE float times_listed(const RouteArguments& args, int expert) {
  const int* listed = args.table + i64(args.tokens[block_x()]) * kChosen;
  float times = 0;
  for (int i = 0; i < kChosen; ++i) times += listed[i] == expert ? 1.0f : 0.0f;
  return times;
}

AW_KERNEL route(const RouteArguments args) {
  begin_kernel();
  alignas(16) AW_SHARED float merits[kExperts];
  AW_SHARED float chosen[kChosen];
  float scores[kPerThread];
  score(scores, args.logits + i64(block_x()) * kExperts);
  AW_UNROLL
  for (int i = 0; i < kPerThread; ++i) {
    // fmaxf drops a NaN, so that the ranks stay distinct. The NaN still reaches the weights.
    if (expert_of(i) < kExperts)
      merits[expert_of(i)] = fminf(fmaxf(scores[i] + (kBiased ? args.bias[expert_of(i)] : 0.0f), -1e30f), 1e30f);
    if (kByToken && expert_of(i) < kExperts) scores[i] *= merits[expert_of(i)] = times_listed(args, expert_of(i));
  }
  barrier();
  if constexpr (kChosenGroups < kExpertGroups) keep_best_groups(merits);
  int places[kPerThread];
  rank(places, merits);
  AW_UNROLL
  for (int i = 0; i < kPerThread; ++i) {
    if (places[i] >= kChosen) continue;
    args.ids[block_x() * kChosen + places[i]] = expert_of(i);
    chosen[places[i]] = scores[i];
  }
  barrier();
  static_assert(kChosen <= kThreads, "a thread for each weight");
  if (thread_index() >= kChosen) return;
  float total = 1e-20f;
  for (float weight : chosen) total += weight;
  const float scale =
      kScaled ? args.scale * args.expert_scales[args.ids[block_x() * kChosen + thread_index()]] : args.scale;
  args.weights[block_x() * kChosen + thread_index()] = chosen[thread_index()] / (kNormalize ? total : 1.0f) * scale;
}

}  // namespace anywarp

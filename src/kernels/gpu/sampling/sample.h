// Sampling without a sort. Each row is cut into kSlices, one block each, and a few short passes run over them:
//   survey   penalties, and each slice's peak and mass; its steered form applies biases and masks too
//   narrow   one byte of the threshold of top-k, or of top-p, by a histogram; four passes for each filter in use
//   draw     the best of logit plus noise among the tokens kept; skipped if every row is greedy
//   commit   the winner over the slices
// Masses are summed as integers, so the result does not depend on the order in which blocks run.
#include "kernels/gpu/sampling/logit_slices.h"
#include "kernels/shared/sampling.h"

namespace anywarp {

static_assert(kThreads == kSampleThreads, "a thread per bin");

AW_DEVICE u32 key_of(float logit) {
  const u32 bits = __float_as_uint(logit == 0 ? 0.0f : logit);  // -0 and 0 are one value
  return bits >> 31 ? ~bits : bits | 0x80000000u;
}

AW_DEVICE bool filters(const SamplingRow& row, int pass) {
  return row.temperature > 0 && (pass < kCutDigits ? row.top_k > 0 : row.top_p < 1);
}

AW_DEVICE SliceSummary own_slice(const SampleWork& work) {
  return thread_index() < kSlices ? work.slices[thread_index()]
                                  : SliceSummary{-infinity(), kNoIndex, 0, -infinity(), kNoIndex};
}

// The search for the threshold, after `pass`. Every block recomputes it from that pass's histogram.
AW_DEVICE Cut cut_after(const SampleWork& work, const SamplingRow& row, int pass) {
  if (pass < 0) return {};
  Cut cut = work.cuts[pass];
  if (!filters(row, pass)) return cut;

  constexpr int kBunch = 16;
  AW_SHARED u32 bins[kThreads];
  AW_SHARED u32 bunches[kThreads / kBunch];
  AW_SHARED Cut found;
  const int bin = thread_index();
  bins[bin] = work.histograms[pass][bin];
  if (bin == 0) found = cut;  // kept if the row is not finite
  barrier();
  u32 above = 0, total = 0;
  for (int other = bin + 1; other % kBunch != 0; ++other) above += bins[other];
  if (bin % kBunch == 0) bunches[bin / kBunch] = above + bins[bin];
  barrier();
  for (int bunch = 0; bunch < kThreads / kBunch; ++bunch) {
    total += bunches[bunch];
    if (bunch > bin / kBunch) above += bunches[bunch];
  }
  if (pass % kCutDigits == 0) {
    const u32 wanted = pass == 0 ? u32(row.top_k) : u32(row.top_p * float(total)) + 1;
    cut.need = wanted < total ? wanted : total;
  }
  if (above < cut.need && cut.need <= above + bins[bin]) {
    const u32 prefix = cut.prefix << 8 | u32(bin);
    found = pass % kCutDigits == kCutDigits - 1 ? Cut{prefix, 0, 0} : Cut{cut.floor, prefix, cut.need - above};
  }
  barrier();
  return found;
}

AW_DEVICE float bias_of(const LogitBias* biases, int count, int token) {
  int first = 0;
  for (int end = count; first < end;) {
    const int middle = (first + end) / 2;
    if (biases[middle].token < token) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  return first < count && biases[first].token == token ? biases[first].bias : 0.0f;
}

AW_DEVICE float steered(const SampleArguments& args, const SamplingRow& row, int token, float logit) {
  const RowExtras extras = args.extras[block_y()];
  if (extras.mask >= 0 && !allows(reinterpret_cast<const u32*>(args.lists + extras.mask), token)) return -infinity();
  logit =
      biased(logit, bias_of(reinterpret_cast<const LogitBias*>(args.lists + extras.biases), extras.bias_count, token));
  if (!has_penalties(row)) return logit;
  return penalized(row, logit,
                   args.history[i64(row.slot) * kVocabulary + token] +
                       drafted(args.lists + extras.drafts, extras.draft_count, args.last_tokens, token));
}

template <bool kSteered>
AW_DEVICE void survey(const SampleArguments& args) {
  begin_kernel();
  const SamplingRow row = args.rows[block_y()];
  SampleWork& work = args.work[block_y()];
  float logits[kPerThread];
  load_slice(logits, args.logits);
  Candidate best = no_candidate();
  AW_UNROLL
  for (int i = 0; i < kPerThread; ++i) {
    const int token = token_of(i);
    if (token >= kVocabulary) break;
    if (!(fabsf(logits[i]) < infinity())) {
      best = {infinity(), kNonFiniteToken};
    } else if (kSteered) {
      logits[i] = steered(args, row, token, logits[i]);
      args.logits[i64(block_y()) * kVocabulary + token] = logits[i];
      if (logits[i] == -infinity()) continue;
    } else if (has_penalties(row)) {
      logits[i] = penalized(row, logits[i], args.history[i64(row.slot) * kVocabulary + token]);
      args.logits[i64(block_y()) * kVocabulary + token] = logits[i];
    }
    best = Best{}(best, {logits[i], token});
  }
  best = block_reduce<kThreads>(best, Best{});
  float mass = 0;
  if (filters(row, kCutDigits) && best.index != kNoIndex) {
    AW_UNROLL
    for (float logit : logits) mass += expf((logit - best.value) / row.temperature);
    mass = block_reduce<kThreads>(mass, Sum{});
  }
  if (thread_index() == 0) work.slices[block_x()] = {best.value, best.index, mass, 0, 0};
  for (int pass = block_x(); pass < 2 * kCutDigits; pass += kSlices) work.histograms[pass][thread_index()] = 0;
}

AW_KERNEL sample_survey(const SampleArguments args) { survey<false>(args); }
AW_KERNEL sample_survey_steered(const SampleArguments args) { survey<true>(args); }

AW_KERNEL sample_narrow(const SampleArguments args) {
  begin_kernel();
  const SamplingRow row = args.rows[block_y()];
  SampleWork& work = args.work[block_y()];
  float logits[kPerThread];
  load_slice(logits, args.logits);
  const SliceSummary slice = own_slice(work);
  const Cut cut = cut_after(work, row, args.previous_pass);
  if (block_x() == 0 && thread_index() == 0) work.cuts[args.pass] = cut;
  if (!filters(row, args.pass)) return;

  AW_SHARED u32 bins[kThreads];
  bins[thread_index()] = 0;
  const float peak = block_reduce<kThreads>(slice.peak, Max{});
  if (peak == infinity()) return;
  const bool by_mass = args.pass >= kCutDigits;
  float unit = 0;  // scales the row's total mass to 2^31
  if (by_mass) unit = 0x1p31f / block_reduce<kThreads>(slice.mass * expf((slice.peak - peak) / row.temperature), Sum{});
  const int shift = 8 * (kCutDigits - 1 - args.pass % kCutDigits);
  AW_UNROLL
  for (int i = 0; i < kPerThread; ++i) {
    const u32 key = key_of(logits[i]);
    if (token_of(i) >= kVocabulary || key < cut.floor || key >> shift >> 8 != cut.prefix) continue;
    const u32 weight = by_mass ? u32(expf((logits[i] - peak) / row.temperature) * unit + 0.5f) : 1u;
    if (weight != 0) atomicAdd(&bins[key >> shift & 0xff], weight);
  }
  barrier();
  if (bins[thread_index()] != 0) atomicAdd(&work.histograms[args.pass][thread_index()], bins[thread_index()]);
}

AW_KERNEL sample_draw(const SampleArguments args) {
  begin_kernel();
  const SamplingRow row = args.rows[block_y()];
  if (row.temperature == 0) return;
  SampleWork& work = args.work[block_y()];
  float logits[kPerThread];
  load_slice(logits, args.logits);
  const float peak =
      block_reduce<kThreads>(thread_index() < kSlices ? work.slices[thread_index()].peak : -infinity(), Max{});
  const Cut cut = cut_after(work, row, args.previous_pass);
  const float least = logf(row.min_p);
  Candidate best = no_candidate();
  AW_UNROLL
  for (int i = 0; i < kPerThread; ++i) {
    const float scaled = (logits[i] - peak) / row.temperature;
    if (token_of(i) >= kVocabulary || key_of(logits[i]) < cut.floor || scaled < least) continue;
    best = Best{}(best, {scaled + gumbel_noise(row, token_of(i)), token_of(i)});
  }
  best = block_reduce<kThreads>(best, Best{});
  if (thread_index() == 0) {
    work.slices[block_x()].draw = best.value;
    work.slices[block_x()].draw_token = best.index;
  }
}

AW_KERNEL sample_commit(const SampleArguments args) {
  begin_kernel();
  const SamplingRow row = args.rows[block_y()];
  const SliceSummary slice = own_slice(args.work[block_y()]);
  const bool drawn = row.temperature > 0 && slice.peak_token != kNonFiniteToken;
  const Candidate own = drawn ? Candidate{slice.draw, slice.draw_token} : Candidate{slice.peak, slice.peak_token};
  const int token = block_reduce<kThreads>(own, Best{}).index;
  if (thread_index() != 0) return;
  args.tokens[block_y()] = token;
  // The next step may be queued already, so even a failed row leaves a token that can be looked up.
  const bool last_of_slot = block_y() + 1 == grid_y() || args.rows[block_y() + 1].slot != row.slot;
  if (last_of_slot) args.last_tokens[row.slot] = token == kNonFiniteToken ? 0 : token;
  if (token != kNonFiniteToken && has_penalties(row)) atomicAdd(&args.history[i64(row.slot) * kVocabulary + token], 1u);
}

}  // namespace anywarp

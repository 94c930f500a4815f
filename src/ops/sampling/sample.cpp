#include "ops/sampling/sample.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ops/dispatch.h"
#include "ops/sampling/argmax.h"

namespace anywarp {
namespace ops {
namespace {

enum Pass : unsigned { kDraw = 1, kTopK = 2, kTopP = 4, kSteer = 8 };

bool steers(const RowExtras& row) { return row.mask >= 0 || row.bias_count > 0 || row.draft_count > 0; }

void sample_on_gpu(Workspace& workspace, const Tensor& tokens, const Tensor& logits, const Batch& batch,
                   const SamplerState& state) {
  const int64_t rows = logits.size(0);
  const int64_t slices = logit_slices(logits.size(1));
  SampleArguments arguments{
      .tokens = tokens.data<int>(),
      .logits = logits.data<float>(),
      .rows = batch.device_sampling.data<SamplingRow>(),
      .work = reinterpret_cast<SampleWork*>(workspace.take_bytes(rows * int64_t{sizeof(SampleWork)})),
      .history = state.history.data<unsigned>(),
      .last_tokens = state.last_tokens.data<int>(),
      .previous_pass = -1,
      .extras = batch.device_extras.data<RowExtras>(),
      .lists = batch.page_table.data<int>()};
  const auto launch = [&](std::string_view entry, int64_t blocks) {
    gpu_of(logits.device())
        ->launch(Kernel("sampling/sample", kSampleThreads, entry)
                     .constant("kVocabulary", logits.size(1))
                     .constant("kSlices", slices),
                 {blocks, rows}, arguments);
  };
  const unsigned passes = sampling_passes(batch);
  launch((passes & kSteer) != 0 ? "sample_survey_steered" : "sample_survey", slices);
  for (arguments.pass = 0; arguments.pass < 2 * kCutDigits; ++arguments.pass) {
    if ((passes & (arguments.pass < kCutDigits ? kTopK : kTopP)) == 0) continue;
    launch("sample_narrow", slices);
    arguments.previous_pass = arguments.pass;
  }
  if ((passes & kDraw) != 0) launch("sample_draw", slices);
  launch("sample_commit", 1);
}

// The smallest logit that top-k and top-p keep. `spare` is scratch, as long as the row.
float least_kept(std::span<const float> logits, float peak, const SamplingRow& row, float* spare) {
  const auto weight = [&](float logit) { return std::exp((logit - peak) / row.temperature); };
  float least = -INFINITY;
  if (row.top_k > 0 && row.top_k < std::ssize(logits)) {
    least = *(std::partial_sort_copy(logits.begin(), logits.end(), spare, spare + row.top_k, std::greater<>()) - 1);
  }
  if (row.top_p >= 1) return least;
  float* end = std::copy_if(logits.begin(), logits.end(), spare, [&](float logit) { return logit >= least; });
  double need =
      row.top_p * std::accumulate(spare, end, 0.0, [&](double sum, float logit) { return sum + weight(logit); });
  // A binary search by quickselect: keeps the half in which the cumulative probability reaches top_p.
  while (end - spare > 1) {
    float* middle = spare + (end - spare) / 2;
    std::nth_element(spare, middle, end, std::greater<>());
    const double upper =
        std::accumulate(spare, middle, 0.0, [&](double sum, float logit) { return sum + weight(logit); });
    if (upper >= need) {
      end = middle;
    } else {
      need -= upper;
      spare = middle;
    }
  }
  return *spare;
}

// What changes a row's logits before a token is drawn.
struct Steering {
  const uint32_t* history = nullptr;
  std::span<const LogitBias> biases;
  const uint32_t* mask = nullptr;
  const int32_t* drafts = nullptr;  // these three are as drafted() takes them
  int draft_count = 0;
  const int32_t* last_tokens = nullptr;
};

// Applies biases, penalties and the mask in place. False if the row has none.
bool steer(std::span<float> logits, const SamplingRow& row, const Steering& steering) {
  for (const LogitBias& entry : steering.biases) logits[entry.token] = biased(logits[entry.token], entry.bias);
  if (has_penalties(row)) {
    for (int token = 0; token < std::ssize(logits); ++token) {
      const unsigned uses = drafted(steering.drafts, steering.draft_count, steering.last_tokens, token);
      logits[token] = penalized(row, logits[token], steering.history[token] + uses);
    }
  }
  if (steering.mask != nullptr) {
    for (int token = 0; token < std::ssize(logits); ++token) {
      if (!allows(steering.mask, token)) logits[token] = -INFINITY;
    }
  }
  return !steering.biases.empty() || has_penalties(row) || steering.mask != nullptr;
}

// A bound for `count` tokens that takes no logarithm, and rules out nearly all. The noise of a uniform u is at most
// -log(u), and with z leading zeros u is at least 2^-(z + 1).
float most_noise(const SamplingRow& row, int first, int count) {
  constexpr float kAboveLn2 = 0.7F;
  unsigned bits = UINT32_MAX;
  for (int token = first; token < first + count; ++token) bits = std::min(bits, noise_bits(row, token));
  return kAboveLn2 * static_cast<float>(std::countl_zero(bits) + 1);
}

// `row` is a copy, so that the hash of its seed leaves the loop.
int32_t sample_row(Isa isa, std::span<float> logits, const SamplingRow row, const Steering& steering, float* spare) {
  cpu::Peak peak = cpu::argmax(isa, logits.data(), std::ssize(logits));
  if (!peak.finite) return kNonFiniteToken;
  if (steer(logits, row, steering)) peak = cpu::argmax(isa, logits.data(), std::ssize(logits));
  auto best = static_cast<int32_t>(peak.index);
  if (row.temperature == 0) return best;

  const float top = logits[best];
  const float least = least_kept(logits, top, row, spare);
  const float least_scaled = std::log(row.min_p);
  float best_score = gumbel_noise(row, best);
  const auto scaled = [&](float logit) { return (logit - top) / row.temperature; };
  // Whether one of those tokens may win, if none has a larger logit than `logit`.
  const auto may_win = [&](float logit, int first, int count) {
    return logit >= least && scaled(logit) >= least_scaled &&
           scaled(logit) + most_noise(row, first, count) >= best_score;
  };
  constexpr int kBlock = 128;
  for (int first = 0; first < std::ssize(logits); first += kBlock) {
    const auto count = static_cast<int>(std::min<int64_t>(kBlock, std::ssize(logits) - first));
    if (!may_win(logits[first + cpu::argmax(isa, &logits[first], count).index], first, count)) continue;
    for (int token = first; token < first + count; ++token) {
      if (!may_win(logits[token], token, 1)) continue;
      if (const float score = scaled(logits[token]) + gumbel_noise(row, token); score > best_score) {
        best_score = score;
        best = token;
      }
    }
  }
  return best;
}

void sample_on_cpu(Workspace& workspace, const Tensor& tokens, const Tensor& logits, const Batch& batch,
                   const SamplerState& state) {
  CpuDevice& device = cpu_of(logits.device());
  const int64_t vocabulary = logits.size(1);
  const Tensor spare = workspace.take(DType::kFloat32, {device.pool().size(), vocabulary});
  const auto history_of = [&](const SamplingRow& row) {
    return has_penalties(row) ? state.history.data<uint32_t>() + row.slot * vocabulary : nullptr;
  };
  device.parallel_for(logits.size(0), [&](int64_t i, int thread) {
    Steering steering{.history = history_of(batch.sampling[i])};
    if (!batch.extras.empty()) {
      const RowExtras& extras = batch.extras[i];
      const auto* lists = batch.page_table.data<uint32_t>();
      steering.biases = {reinterpret_cast<const LogitBias*>(lists + extras.biases),
                         static_cast<size_t>(extras.bias_count)};
      if (extras.mask >= 0) steering.mask = lists + extras.mask;
      steering.drafts = batch.page_table.data<int32_t>() + extras.drafts;
      steering.draft_count = extras.draft_count;
      steering.last_tokens = state.last_tokens.data<int32_t>();
    }
    tokens.data<int32_t>()[i] =
        sample_row(device.isa(), {logits.data<float>() + i * vocabulary, static_cast<size_t>(vocabulary)},
                   batch.sampling[i], steering, spare.data<float>() + thread * vocabulary);
  });
  device.execute([&] {
    for (int64_t i = 0; i < logits.size(0); ++i) {
      const SamplingRow& row = batch.sampling[i];
      const int32_t token = tokens.data<int32_t>()[i];
      state.last_tokens.data<int32_t>()[row.slot] = std::max(token, 0);
      if (token != kNonFiniteToken && has_penalties(row)) ++history_of(row)[token];
    }
  });
}

}  // namespace

int64_t logit_slices(int64_t vocabulary) {
  constexpr int kSliceTokens = 1024;
  return std::min<int64_t>(ceil_div(vocabulary, kSliceTokens), kSampleThreads / 2);
}

unsigned sampling_passes(const Batch& batch) {
  unsigned passes = std::ranges::any_of(batch.extras, steers) ? kSteer : 0U;
  for (const SamplingRow& row : batch.sampling) {
    if (row.temperature > 0) passes |= kDraw | (row.top_k > 0 ? kTopK : 0U) | (row.top_p < 1 ? kTopP : 0U);
  }
  return passes;
}

void sample(Workspace& workspace, const Tensor& tokens, const Tensor& logits, const Batch& batch,
            const SamplerState& state) {
  const int64_t rows = std::ssize(batch.sampling);
  check_operand("The logits", logits, {rows, state.history.size(1)}, tokens);
  check_dtype("The logits", logits, DType::kFloat32);
  check_operand("The result of sampling", tokens, {rows}, state.history);
  check_dtype("The result of sampling", tokens, DType::kInt32);
  const Workspace::Scope scope(workspace);
  (logits.device().is_gpu() ? sample_on_gpu : sample_on_cpu)(workspace, tokens, logits, batch, state);
}

}  // namespace ops

int32_t reference::sample(Floats logits, const SamplingRow& row, std::span<const uint32_t> history,
                          std::span<const LogitBias> biases, std::span<const uint32_t> mask) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) return kNonFiniteToken;
  for (const LogitBias& entry : biases) logits[entry.token] = biased(logits[entry.token], entry.bias);
  for (size_t token = 0; token < history.size(); ++token) logits[token] = penalized(row, logits[token], history[token]);
  for (size_t token = 0; token < logits.size() && !mask.empty(); ++token) {
    if ((mask[token / 32] & 1U << token % 32) == 0) logits[token] = -INFINITY;
  }
  if (row.temperature == 0) return argmax(logits);

  Floats kept = logits;
  std::ranges::sort(kept, std::greater<>());
  const auto scaled = [&, peak = double{kept[0]}](float logit) { return (logit - peak) / row.temperature; };
  if (row.top_k > 0 && row.top_k < std::ssize(kept))
    std::erase_if(kept, [last = kept[row.top_k - 1]](float logit) { return logit < last; });
  double total = 0;
  for (const float logit : kept) total += std::exp(scaled(logit));
  size_t last = 0;
  for (double mass = 1; last + 1 < kept.size() && (mass < row.top_p * total || row.top_p == 1);)
    mass += std::exp(scaled(kept[++last]));

  Floats scores(logits.size(), -INFINITY);
  for (int32_t token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] >= kept[last] && std::exp(scaled(logits[token])) >= row.min_p)
      scores[token] = static_cast<float>(scaled(logits[token]) + gumbel_noise(row, token));
  }
  return argmax(scores);
}

}  // namespace anywarp

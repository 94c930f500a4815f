#include "ops/sampling/logprobs.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/dispatch.h"
#include "ops/sampling/sample.h"

namespace anywarp {
namespace ops {
namespace {

void logprobs_on_gpu(Workspace& workspace, LogprobsArguments arguments, const Shape& shape,
                     const std::function<void()>& draw) {
  const int64_t slices = logit_slices(shape[1]);
  arguments.slices =
      reinterpret_cast<SliceLeaders*>(workspace.take_bytes(shape[0] * slices * int64_t{sizeof(SliceLeaders)}));
  const auto launch = [&](std::string_view entry, int64_t blocks) {
    gpu_of(workspace.device())
        ->launch(Kernel("sampling/logprobs", kBlockThreads, entry)
                     .constant("kVocabulary", shape[1])
                     .constant("kSlices", slices),
                 {blocks, shape[0]}, arguments);
  };
  launch("logprobs_survey", slices);
  draw();
  launch("logprobs_merge", 1);
}

TokenLogprobs logprobs_of_row(Isa isa, const float* logits, int vocabulary, int32_t token, int alternatives) {
  const float peak = logits[cpu::argmax(isa, logits, vocabulary).index];
  const float log_mass = std::log(cpu::exp_sum(isa, logits, vocabulary, peak));
  TokenLogprobs result{.logprob = logits[token] - peak - log_mass};
  int* const top = result.top_tokens;
  std::fill_n(top, kMaxAlternatives, -1);
  int found = 0;
  float least = -INFINITY;  // that a logit must pass to be among the alternatives
  for (int other = 0; other < vocabulary && alternatives > 0; ++other) {
    if (logits[other] <= least) continue;
    found = std::min(found + 1, alternatives);
    int rank = found - 1;
    for (; rank > 0 && logits[top[rank - 1]] < logits[other]; --rank) top[rank] = top[rank - 1];
    top[rank] = other;
    if (found == alternatives) least = logits[top[found - 1]];
  }
  for (int rank = 0; rank < found; ++rank) result.top_logprobs[rank] = logits[top[rank]] - peak - log_mass;
  return result;
}

}  // namespace

bool wants_logprobs(const Batch& batch) {
  return std::ranges::any_of(batch.extras, [](const RowExtras& row) { return row.alternatives >= 0; });
}

void logprobs(Workspace& workspace, const Tensor& out, const Tensor& logits, const Tensor& drawn, const Batch& batch,
              const std::function<void()>& draw) {
  const int64_t rows = std::ssize(batch.extras);
  const int64_t vocabulary = logits.size(1);
  check_operand("The logits", logits, {rows, vocabulary}, out);
  check_dtype("The logits", logits, DType::kFloat32);
  check_operand("The tokens drawn", drawn, {rows}, out);
  check_operand("The logprobs", out, {rows, kLogprobsWords}, out);
  const Workspace::Scope scope(workspace);
  const LogprobsArguments arguments{.out = out.data<TokenLogprobs>(),
                                    .logits = logits.data<float>(),
                                    .kept = workspace.take(DType::kFloat32, logits.shape()).data<float>(),
                                    .drawn = drawn.data<int>(),
                                    .extras = batch.device_extras.data<RowExtras>()};
  if (out.device().is_gpu()) return logprobs_on_gpu(workspace, arguments, logits.shape(), draw);

  const auto for_rows_that_ask = [&](const std::function<void(int64_t)>& task) {
    for_pieces(out.device(), rows, vocabulary, [&](int64_t first, int64_t count) {
      for (int64_t i = first; i < first + count; ++i) {
        if (batch.extras[i].alternatives >= 0) task(i);
      }
    });
  };
  for_rows_that_ask(
      [&](int64_t i) { std::copy_n(arguments.logits + i * vocabulary, vocabulary, arguments.kept + i * vocabulary); });
  draw();
  for_rows_that_ask([&](int64_t i) {
    const RowExtras& row = batch.extras[i];
    if (arguments.drawn[i] == kNonFiniteToken) return;
    arguments.out[i] =
        logprobs_of_row(cpu_of(out.device()).isa(), arguments.kept + i * vocabulary, static_cast<int>(vocabulary),
                        row.scored >= 0 ? row.scored : arguments.drawn[i], row.alternatives);
  });
}

}  // namespace ops

TokenLogprobs reference::logprobs(const Floats& logits, int32_t token, int alternatives) {
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](int id) { return logits[id]; });
  const double peak = logits[order[0]];
  double mass = 0;
  for (const float logit : logits) mass += std::exp(logit - peak);
  const auto logprob_of = [&](int id) { return static_cast<float>(logits[id] - peak - std::log(mass)); };
  TokenLogprobs result{.logprob = logprob_of(token)};
  for (int rank = 0; rank < kMaxAlternatives; ++rank) {
    const bool used = rank < alternatives && rank < std::ssize(order);
    result.top_tokens[rank] = used ? order[rank] : -1;
    result.top_logprobs[rank] = used ? logprob_of(order[rank]) : 0;
  }
  return result;
}

}  // namespace anywarp

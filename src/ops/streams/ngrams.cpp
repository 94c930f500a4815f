#include "ops/streams/ngrams.h"

#include "kernels/shared/ngrams.h"
#include "ops/team.h"

namespace anywarp::ops {
namespace {

constexpr std::string_view kNgramsFile = "streams/ngrams";

TeamLaunch launch_by_tokens(std::string_view entry, const Tensor& out) {
  check_dtype("A list of tokens", out, DType::kFloat32);
  return {kNgramsFile, entry, {ceil_div(out.size(0), kTeamColumns)}, kTeamColumns};
}

}  // namespace

void resolve_tokens(const Tensor& out, const Tensor& ids, const Tensor& last_tokens) {
  check_operand("A list of tokens", out, {ids.count(), 1}, ids);
  const ngrams::TokenArguments arguments{.out = out.data<float>(),
                                         .ids = ids.data<int>(),
                                         .last_tokens = last_tokens.data<int>(),
                                         .count = static_cast<int>(ids.count())};
  run_teams(out.device(), launch_by_tokens("ngrams_resolve", out), arguments, ngrams::resolve_tokens<cpu::Team>);
}

// Two launches, since a draft reads what the token before it writes.
void recent_tokens(const Tensor& out, const Tensor& tokens, const RowCache& history) {
  check_operand("A list of tokens", tokens, {history.batch->tokens, 1}, out);
  check_operand("The recent tokens", out, {history.batch->tokens, out.size(1)}, history.pages);
  const ngrams::TokenArguments arguments{.out = out.data<float>(),
                                         .tokens = tokens.data<float>(),
                                         .history = history.view(),
                                         .count = history.batch->tokens,
                                         .back = static_cast<int>(out.size(1))};
  run_teams(out.device(), launch_by_tokens("ngrams_keep", out), arguments, ngrams::keep_tokens<cpu::Team>);
  run_teams(out.device(), launch_by_tokens("ngrams_recall", out), arguments, ngrams::recall_tokens<cpu::Team>);
}

void add_ngram_values(const Tensor& streams, const Tensor& projected, const NgramWeights& weights,
                      const RowCache& history) {
  const int64_t tokens = history.batch->tokens;
  const int64_t count = streams.size(1);
  const int64_t width = streams.size(2);
  check_operand("The residual streams", streams, {tokens, count, width}, history.pages);
  check_operand("The n-grams' keys and value", projected, {tokens, (count + 1) * width}, streams);
  check_operand("The n-grams' convolution", weights.taps, {weights.taps.size(0), count * width}, streams);
  for (const Tensor* gain : {&weights.key_gain, &weights.query_gain, &weights.value_gain})
    check_operand("A gain of the n-grams", *gain, {count * width}, streams);
  require(history.layout.width >= count * width && !history.layout.quantized(),
          "The n-grams' convolution cannot use this cache.");
  const ngrams::InjectArguments arguments{.streams = streams.data<float>(),
                                          .projected = projected.data<float>(),
                                          .key_gain = weights.key_gain.data<float>(),
                                          .query_gain = weights.query_gain.data<float>(),
                                          .value_gain = weights.value_gain.data<float>(),
                                          .taps = weights.taps.data<float>(),
                                          .history = history.view(),
                                          .count = static_cast<int>(count),
                                          .width = static_cast<int>(width),
                                          .tap_count = static_cast<int>(weights.taps.size(0)),
                                          .dilation = weights.dilation,
                                          .eps = weights.eps};
  const DType dtype = history.layout.dtype;
  run_teams(streams.device(), {kNgramsFile, "ngrams_gate", {tokens, count}, width, dtype}, arguments,
            ngrams::add_gated_values<cpu::Team>);
  run_teams(streams.device(),
            {kNgramsFile,
             "ngrams_convolve",
             {tokens, ceil_div(count * width, kTeamColumns)},
             weights.taps.size(0) * kTeamColumns,
             dtype},
            arguments, ngrams::add_convolution<cpu::Team>);
}

}  // namespace anywarp::ops

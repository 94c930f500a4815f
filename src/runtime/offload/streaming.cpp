#include "runtime/offload/streaming.h"

#include <algorithm>
#include <cmath>

#include "core/log.h"

namespace anywarp {
namespace {

// What the CPU takes for one token and one byte of experts, when each has enough tokens to be bound by arithmetic.
double measure_cpu_seconds(Device& host, const ops::Experts& held) {
  constexpr int64_t kTokens = 32;
  constexpr int kTrials = 3;
  const int64_t chosen = std::min<int64_t>(held.count(), 8);
  const Tensor x = Tensor::empty(host, DType::kFloat32, {kTokens, held.slices[0].gate_up.cols()});
  const Tensor out = Tensor::empty(host, DType::kFloat32, x.shape());
  const ops::Routes routes{Tensor::empty(host, DType::kInt32, {kTokens, chosen}),
                           Tensor::empty(host, DType::kFloat32, {kTokens, chosen})};
  for (const Tensor* floats : {&x, &out, &routes.weights}) std::fill_n(floats->data<float>(), floats->count(), 1.0F);
  Workspace workspace(host);
  const auto compute = [&] { ops::experts(workspace, out, x, routes, held, held.first + held.count()); };
  host.dry_run(compute);
  workspace.allocate();
  double best = INFINITY;
  for (int trial = 0; trial < kTrials; ++trial) {
    for (int64_t pair = 0; pair < routes.ids.count(); ++pair)  // other experts each time, which no cache holds
      routes.ids.data<int32_t>()[pair] =
          static_cast<int32_t>(held.first + (trial * chosen + pair % chosen) % held.count());
    const Stopwatch clock;
    compute();
    best = std::min(best, clock.seconds());
  }
  return best * static_cast<double>(held.count()) / static_cast<double>(routes.ids.count() * held.bytes());
}

}  // namespace

StreamChoice stream_choice() {
  const std::string choice = environment("ANYWARP_STREAM_EXPERTS").value_or("auto");
  require(choice == "auto" || choice == "always" || choice == "never",
          "ANYWARP_STREAM_EXPERTS is '{}'. Use auto, always or never.", choice);
  return choice == "auto" ? StreamChoice::kAuto : choice == "always" ? StreamChoice::kAlways : StreamChoice::kNever;
}

std::optional<Streaming> start_streaming(PlacedModel& model, const ModelConfig& config) {
  ops::ExpertStream* const stream = model.offload ? model.offload->stream() : nullptr;
  if (stream == nullptr || stream->bytes() == 0) return std::nullopt;
  if (!stream->pin())
    log(LogLevel::kWarning,
        "The driver would not pin the experts in the host's memory, so long prompts are slower. A higher `ulimit -l` "
        "may help.");
  const Routing& routing = config.first<MoeSpec>()->routing;
  const Weights::ExpertTotals& experts = model.weights.expert_totals();
  const double token_seconds = measure_cpu_seconds(*model.host, experts.last_on_host) *
                               static_cast<double>(experts.host_bytes) * routing.chosen / routing.experts;
  const double seconds = stream->measure_seconds();
  const double even = stream_choice() == StreamChoice::kAlways ? 0 : seconds / token_seconds;
  const Streaming streaming{seconds, static_cast<int>(std::clamp<double>(even, ops::kMaxReplayTokens + 1, INT32_MAX))};
  log(LogLevel::kInfo,
      "The host's experts cross to the card in {} s, and the CPU computes {} tokens a second. Steps of {} tokens or "
      "more stream them.",
      seconds, 1 / token_seconds, streaming.least_tokens);
  model.offload->stream_from(streaming.least_tokens);
  return streaming;
}

}  // namespace anywarp

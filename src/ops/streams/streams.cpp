#include "ops/streams/streams.h"

#include "kernels/shared/streams.h"
#include "ops/team.h"

namespace anywarp::ops {
namespace {

constexpr std::string_view kStreamsFile = "streams/streams";

void check_stream_operand(const Tensor& operand, const Shape& shape, const Tensor& beside) {
  check_operand("An operand of the residual streams", operand, shape, beside);
  check_dtype("An operand of the residual streams", operand, DType::kFloat32);
}

streams::Arguments arguments_for_streams(const Tensor& streams) {
  require(streams.shape().rank() == 3 && streams.size(1) <= streams::kMaxStreams,
          "A tensor of shape {} cannot be residual streams.", streams.shape());
  check_stream_operand(streams, streams.shape(), streams);
  return {.streams = streams.data<float>(),
          .count = static_cast<int>(streams.size(1)),
          .width = static_cast<int>(streams.size(2))};
}

// A team for each run of a token's columns, and `more`.
TeamLaunch launch_by_columns(std::string_view entry, const Tensor& streams, int more = 0) {
  return {kStreamsFile,
          entry,
          {streams.size(0), ceil_div(streams.size(2), kTeamColumns) + more},
          streams.size(1) * kTeamColumns};
}

}  // namespace

void normalize_streams(const Tensor& out, const Tensor& streams, const Norm& norm) {
  streams::Arguments arguments = arguments_for_streams(streams);
  check_stream_operand(out, streams.shape(), streams);
  check_stream_operand(norm.gain, {streams.size(1) * streams.size(2)}, streams);
  arguments.out = out.data<float>();
  arguments.scales = norm.gain.data<float>();
  arguments.eps = norm.eps;
  run_teams(out.device(), {kStreamsFile, "streams_normalize", {streams.size(0), streams.size(1)}, streams.size(2)},
            arguments, streams::normalize<cpu::Team>);
}

void activate_stream_gates(const Tensor& out, const Tensor& weights, const Tensor& x, int count) {
  check_stream_operand(out, {x.size(0), x.size(1) - (weights ? count : 0)}, x);
  if (weights) check_stream_operand(weights, {x.size(0), count}, x);
  const streams::Arguments arguments{.out = out.data<float>(),
                                     .weights = weights.data<float>(),
                                     .inputs = x.data<float>(),
                                     .count = count,
                                     .width = static_cast<int>(out.size(1)),
                                     .input_width = static_cast<int>(x.size(1))};
  run_teams(out.device(), {kStreamsFile, "streams_activate", {x.size(0)}, x.size(1)}, arguments,
            streams::activate<cpu::Team>);
}

void gated_mean_of_streams(const Tensor& out, const Tensor& streams, const Tensor& gates) {
  streams::Arguments arguments = arguments_for_streams(streams);
  check_stream_operand(out, {streams.size(0), streams.size(2)}, streams);
  check_stream_operand(gates, streams.shape(), streams);
  arguments.out = out.data<float>();
  arguments.inputs = gates.data<float>();
  run_teams(out.device(), launch_by_columns("streams_gated_mean", streams), arguments, streams::gated_mean<cpu::Team>);
}

void weighted_sum_of_streams(const Tensor& out, const Tensor& weights, const Tensor& streams, const Tensor& logits,
                             const StreamWeighing& weighing) {
  streams::Arguments arguments = arguments_for_streams(streams);
  const int64_t count = arguments.count;
  const int64_t logit_count = weights ? (2 + count) * count : count;
  check_stream_operand(out, {streams.size(0), streams.size(2)}, streams);
  check_stream_operand(logits, {streams.size(0), logit_count}, streams);
  check_stream_operand(weighing.bias, {logit_count}, streams);
  check_stream_operand(weighing.scales, {weights ? 3 : 1}, streams);
  if (weights) check_stream_operand(weights, {streams.size(0), logit_count - count}, streams);
  arguments.out = out.data<float>();
  arguments.weights = weights.data<float>();
  arguments.inputs = logits.data<float>();
  arguments.bias = weighing.bias.data<float>();
  arguments.scales = weighing.scales.data<float>();
  arguments.input_width = static_cast<int>(logit_count);
  arguments.iterations = weighing.iterations;
  arguments.eps = weighing.eps;
  run_teams(out.device(), launch_by_columns("streams_weighted_sum", streams, weights ? 1 : 0), arguments,
            streams::weighted_sum<cpu::Team>);
}

void add_to_streams(const Tensor& streams, const Tensor& added, const Tensor& weights) {
  streams::Arguments arguments = arguments_for_streams(streams);
  const int64_t count = arguments.count;
  arguments.mixes = weights && weights.size(1) > count;
  check_stream_operand(added, {streams.size(0), streams.size(2)}, streams);
  if (weights) check_stream_operand(weights, {streams.size(0), (arguments.mixes ? 1 + count : 1) * count}, streams);
  arguments.weights = weights.data<float>();
  arguments.inputs = added.data<float>();
  run_teams(streams.device(), launch_by_columns("streams_add", streams), arguments, streams::add<cpu::Team>);
}

}  // namespace anywarp::ops

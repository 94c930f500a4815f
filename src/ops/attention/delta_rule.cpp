#include "ops/attention/delta_rule.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/attention/delta_rule.h"
#include "ops/dispatch.h"

namespace anywarp {
namespace ops {
namespace {

class DeltaLaunch {
 public:
  DeltaLaunch(Workspace& workspace, const DeltaHeads& heads, DType out, DType operand)
      : workspace_(workspace), gpu_(*gpu_of(workspace.device())), heads_(heads), out_(out), operand_(operand) {}

  // A draft goes on from the state of the token before it, so from the first draft on each token has its own launch.
  void single_tokens(DeltaArguments arguments, const Batch& batch) const {
    const int row_lanes = heads_.key_dim % 32 == 0 ? 8 : 4;
    const Kernel decode = kernel("attention/delta_decode", kDeltaStrip * row_lanes).type("Out", out_);
    const int together = Workspace::kCounters / heads_.value_heads;
    int& first = arguments.first_sequence;
    const auto launch = [&](int sequences) {
      gpu_.launch(decode, {heads_.value_dim / kDeltaStrip, heads_.value_heads, sequences}, arguments);
      first += sequences;
    };
    while (first < batch.first_draft) launch(std::min(together, batch.first_draft - first));
    while (first < batch.decoding) gpu_.without_early_launch([&] { launch(1); });
  }

  void prompts(DeltaArguments arguments, const Batch& batch) const {
    constexpr int kTogether = 16;  // sequences; each may need a chunk more of scratch
    const Target& target = gpu_.target();
    const int64_t room = target.dynamic_shared_bytes();
    const int warps = std::gcd(heads_.value_dim / kDeltaStrip, 4);
    const auto stage_bytes = [&](int chunk) { return chunk_bytes(chunk, int64_t{warps} * kDeltaStrip); };
    // Cards with narrow warps and little shared memory also lack the registers for a long chunk's operands.
    const bool cramped = target.has_matrix_unit(operand_) && target.warp_size <= 32 && 2 * stage_bytes(32) > room;
    const int chunk = stage_bytes(32) <= room && !cramped ? 32 : 16;
    const int stages = target.features.async_copy && 2 * stage_bytes(chunk) <= room ? 2 : 1;
    const int64_t bytes = chunk_bytes(chunk, heads_.value_dim);
    const auto chunked = [&](std::string_view file, int block_warps, int64_t shared_bytes) {
      return kernel(file, block_warps * target.warp_size)
          .matrix_unit(target.has_matrix_unit(operand_))
          .shared_memory(shared_bytes)
          .type("Element", operand_)
          .constant("kChunk", chunk)
          .constant("kChunkBytes", bytes);
    };
    const Kernel prepare =
        chunked("attention/delta_prepare", 2 * chunk / kDeltaStrip,
                chunk * (2 * pitch_bytes(heads_.key_dim) + (2 * chunk + 7) * size_of(DType::kFloat32)));
    const Kernel scan = chunked("attention/delta_scan", warps, stages * stage_bytes(chunk)).constant("kStages", stages);
    const Kernel finish = kernel("attention/delta_finish", kBlockThreads).type("Out", out_);

    arguments.chunks = workspace_.take_bytes((int64_t{batch.tokens} / chunk + kTogether) * heads_.value_heads * bytes);
    int& first = arguments.first_sequence;
    for (first = batch.decoding; first < std::ssize(batch.spans); first += kTogether) {
      const int64_t count = std::min<int64_t>(kTogether, std::ssize(batch.spans) - first);
      const int longest =
          std::ranges::max(std::span(batch.spans).subspan(first, count), {}, &SequenceSpan::token_count).token_count;
      gpu_.launch(prepare, {heads_.value_heads, ceil_div(longest, chunk), count}, arguments);
      gpu_.launch(scan, {heads_.value_dim / kDeltaStrip / warps, heads_.value_heads, count}, arguments);
      gpu_.launch(finish, {longest, 1, count}, arguments);
    }
  }

 private:
  // With the constants of kernels/gpu/attention/delta_heads.h.
  Kernel kernel(std::string_view file, int threads) const {
    return Kernel(file, threads)
        .constant("kKeyHeads", heads_.key_heads)
        .constant("kValueHeads", heads_.value_heads)
        .constant("kKeyDim", heads_.key_dim)
        .constant("kValueDim", heads_.value_dim)
        .constant("kTaps", heads_.taps)
        .flag("kTiled", heads_.tiled)
        .flag("kSigmoidGate", heads_.sigmoid_gate);
  }

  int64_t pitch_bytes(int64_t length) const { return length * size_of(operand_) + kVectorBytes; }

  // The bytes of a chunk's factors (kernels/gpu/attention/delta_chunk.h), with `values` value columns.
  int64_t chunk_bytes(int64_t chunk, int64_t values) const {
    return heads_.key_dim * pitch_bytes(2 * chunk) + chunk * (2 * pitch_bytes(chunk) + pitch_bytes(heads_.key_dim)) +
           kVectorBytes + values * chunk * size_of(operand_);
  }

  Workspace& workspace_;
  GpuDevice& gpu_;
  const DeltaHeads& heads_;
  DType out_;
  DType operand_;
};

// A draft goes on from the state of the token before it, so each starts a new run of sequences.
void delta_rule_on_cpu(CpuDevice& device, const DeltaHeads& heads, DeltaArguments arguments, const Batch& batch) {
  const auto sequences = static_cast<int>(batch.spans.size());
  for (int first = 0, end = batch.first_draft; first < sequences; first = end++) {
    if (end >= batch.decoding) end = sequences;
    cpu::run({device.isa(), device.pool()}, heads, arguments, end - first);
    arguments.sequences += end - first;
    arguments.state_rows += end - first;
  }
}

}  // namespace
}  // namespace ops

void ops::delta_rule(Workspace& workspace, const Tensor& out, const Tensor& x, const DeltaWeights& weights,
                     const DeltaHeads& heads, DType operand, const Tensor& states, const Batch& batch) {
  const auto suits = [](int dim) { return dim > 0 && dim % kDeltaStrip == 0 && dim <= kMaxHeadDim; };
  require(heads.key_heads > 0 && heads.value_heads > 0 && heads.value_heads % heads.key_heads == 0 &&
              heads.value_heads <= kMaxDeltaHeads && suits(heads.key_dim) && suits(heads.value_dim) && heads.taps > 0 &&
              heads.taps <= kMaxTaps,
          "The delta rule cannot have {} value heads of {} over {} key heads of {}, with {} taps.", heads.value_heads,
          heads.value_dim, heads.key_heads, heads.key_dim, heads.taps);
  check_float("The result of the delta rule", out, 2);
  check_operand("The result of the delta rule", out, {batch.tokens, heads.value_width()}, out);
  const auto check_input = [&](const Tensor& input, const Shape& shape) {
    check_operand("An input of the delta rule", input, shape, out);
    check_dtype("An input of the delta rule", input, DType::kFloat32);
  };
  check_input(x, {batch.tokens, heads.row_width()});
  check_input(weights.taps, {heads.taps, heads.channels()});
  check_input(weights.log_rates, {heads.value_heads});
  check_input(weights.step_bias, {heads.value_heads});
  check_input(weights.norm.gain, {heads.value_dim});
  check_input(states, {states.size(0), heads.state_floats()});

  DeltaArguments arguments{.out = out.data(),
                           .x = x.data<float>(),
                           .taps = weights.taps.data<float>(),
                           .log_rates = weights.log_rates.data<float>(),
                           .step_bias = weights.step_bias.data<float>(),
                           .gain = weights.norm.gain.data<float>(),
                           .states = states.data<float>(),
                           .sequences = batch.device_spans.data<SequenceSpan>(),
                           .state_rows = batch.state_rows.data<StateRows>(),
                           .eps = weights.norm.eps};
  if (!out.device().is_gpu()) {
    check_dtype("The result of the delta rule", out, DType::kFloat32);
    return out.device().execute([&] { delta_rule_on_cpu(cpu_of(out.device()), heads, arguments, batch); });
  }
  static_assert(kMaxDeltaHeads <= Workspace::kCounters);
  require(states.aligned(kVectorBytes), "The states of the delta rule do not start on a 16-byte boundary.");
  const Workspace::Scope scope(workspace);
  arguments.recalled = workspace.take(DType::kFloat32, out.shape()).data<float>();
  arguments.counters = workspace.counters();
  const DeltaLaunch launch(workspace, heads, out.dtype(), operand);
  launch.single_tokens(arguments, batch);
  if (batch.decoding < batch.tokens) launch.prompts(arguments, batch);
}

reference::Floats reference::delta_rule(const Floats& x, const DeltaWeights& weights, const DeltaHeads& heads) {
  using Doubles = std::vector<double>;
  const auto sigmoid = [](double value) { return 1 / (1 + std::exp(-value)); };
  const auto dot = [](const Doubles& a, const Doubles& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  const auto convolved = [&](int64_t token, int64_t first, int64_t count, bool to_unit_length) {
    Doubles mixed(count);
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t back = 0; back < std::min<int64_t>(heads.taps, token + 1); ++back)
        mixed[i] += double{weights.taps[(heads.taps - 1 - back) * heads.channels() + first + i]} *
                    x[(token - back) * heads.row_width() + first + i];
      mixed[i] *= sigmoid(mixed[i]);
    }
    const double length = to_unit_length ? std::sqrt(dot(mixed, mixed) + kDeltaLengthEps) : 1;
    for (double& value : mixed) value /= length;
    return mixed;
  };
  std::vector<Doubles> memory(heads.value_width(), Doubles(heads.key_dim));
  Floats out;
  for (int64_t token = 0; token < std::ssize(x) / heads.row_width(); ++token) {
    const float* const gates = &x[token * heads.row_width() + heads.channels()];
    for (int head = 0; head < heads.value_heads; ++head) {
      const int64_t first_key = int64_t{heads.key_head_of(head)} * heads.key_dim;
      const int64_t first_value = int64_t{head} * heads.value_dim;
      const Doubles q = convolved(token, first_key, heads.key_dim, true);
      const Doubles k = convolved(token, heads.key_width() + first_key, heads.key_dim, true);
      const Doubles v = convolved(token, 2 * heads.key_width() + first_value, heads.value_dim, false);
      const double step = double{gates[heads.value_width() + heads.value_heads + head]} + weights.step_bias[head];
      const double decay = std::exp(-std::exp(double{weights.log_rates[head]}) * std::log1p(std::exp(step)));
      Floats recalled;
      for (int i = 0; i < heads.value_dim; ++i) {
        Doubles& row = memory[first_value + i];
        const double change = sigmoid(gates[heads.value_width() + head]) * (v[i] - decay * dot(row, k));
        for (int j = 0; j < heads.key_dim; ++j) row[j] = decay * row[j] + change * k[j];
        recalled.push_back(static_cast<float>(dot(row, q) / std::sqrt(heads.key_dim)));
      }
      recalled = rms_norm(recalled, weights.gain, weights.eps);
      for (int i = 0; i < heads.value_dim; ++i) {
        const double gate = gates[first_value + i];
        out.push_back(static_cast<float>(recalled[i] * (heads.sigmoid_gate ? 1 : gate) * sigmoid(gate)));
      }
    }
  }
  return out;
}

}  // namespace anywarp

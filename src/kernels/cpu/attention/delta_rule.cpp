// Token by token, which without a matrix unit takes less arithmetic than the chunked form. A strip of a head's memory
// stays in the L1 cache while a run of tokens goes by.
#include "kernels/cpu/attention/delta_rule.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/primitives.h"

namespace anywarp::cpu {
namespace {

static_assert(kDeltaStrip == kLineFloats);

// One sequence. Its state is [value heads][strips][key_dim][kDeltaStrip], and then the last inputs of the
// convolution: [taps][channels], with position p in row p % taps.
class DeltaSequence {
 public:
  DeltaSequence(const Primitives& primitives, const DeltaHeads& heads, const DeltaArguments& arguments, int64_t index)
      : primitives_(primitives),
        heads_(heads),
        arguments_(arguments),
        span_(arguments.sequences[index]),
        from_(arguments.states + arguments.state_rows[index].from * heads.state_floats()),
        to_(arguments.states + arguments.state_rows[index].to * heads.state_floats()) {}

  void run_head(int64_t head) const {
    const int64_t size = int64_t{heads_.key_dim} * heads_.value_dim;
    float* const memory = to_ + head * size;
    if (span_.cached == 0) {
      std::fill_n(memory, size, 0.0F);
    } else if (from_ != to_) {
      std::copy_n(from_ + head * size, size, memory);
    }
    Token tokens[kRunTokens];
    for (int first = 0; first < span_.token_count; first += kRunTokens) {
      const int count = std::min(kRunTokens, span_.token_count - first);
      for (int i = 0; i < count; ++i) prepare(tokens[i], first + i, head);
      for (int64_t strip = 0; strip < heads_.value_dim; strip += kDeltaStrip) {
        for (Token& token : std::span(tokens, count))
          primitives_.delta_step({.out = token.value + strip,
                                  .memory = memory + strip * heads_.key_dim,
                                  .query = token.query,
                                  .key = token.key,
                                  .value = token.value + strip,
                                  .decay = token.decay,
                                  .strength = token.strength,
                                  .key_dim = heads_.key_dim});
      }
      for (int i = 0; i < count; ++i) finish(tokens[i].value, first + i, head);
    }
  }

  void keep_last_inputs() const {
    for (int at = span_.token_count - (heads_.taps - 1); at < span_.token_count; ++at) {
      const float* const from = input(at);
      if (from != nullptr && from != to_ + past(at)) std::copy_n(from, heads_.channels(), to_ + past(at));
    }
  }

 private:
  static constexpr int kRunTokens = 8;

  struct alignas(kLineBytes) Token {
    float query[kMaxHeadDim];
    float key[kMaxHeadDim];
    float value[kMaxHeadDim];
    float decay;
    float strength;
  };

  // `at` counts from the first token of this step. Null before the sequence's start.
  const float* input(int at) const {
    if (at >= 0) return arguments_.x + (span_.first_token + at) * heads_.row_width();
    return span_.cached + at >= 0 ? from_ + past(at) : nullptr;
  }
  int64_t past(int at) const { return heads_.memory_floats() + (span_.cached + at) % heads_.taps * heads_.channels(); }

  void convolve(float* out, int at, int64_t channel, int count) const {
    const float* inputs[kMaxTaps];
    for (int tap = 0; tap < heads_.taps; ++tap) {
      const float* const row = input(at - (heads_.taps - 1) + tap);
      inputs[tap] = row != nullptr ? row + channel : nullptr;
    }
    primitives_.convolve(out, inputs, arguments_.taps + channel, heads_.channels(), heads_.taps, count);
  }

  void prepare(Token& token, int at, int64_t head) const {
    const int dim = heads_.key_dim;
    const int64_t key_head = heads_.key_head_of(static_cast<int>(head));
    convolve(token.query, at, key_head * dim, dim);
    convolve(token.key, at, heads_.key_width() + key_head * dim, dim);
    convolve(token.value, at, 2 * heads_.key_width() + head * heads_.value_dim, heads_.value_dim);
    const auto size = static_cast<float>(dim);
    const auto inverse_rms = [&](const float* x) { return primitives_.inverse_rms(x, dim, kDeltaLengthEps / size); };
    primitives_.scale(token.query, token.query, inverse_rms(token.query) / size, nullptr, dim);
    primitives_.scale(token.key, token.key, inverse_rms(token.key) / std::sqrt(size), nullptr, dim);

    const float* const scalars = input(at) + heads_.channels() + heads_.value_width();
    const float step = scalars[heads_.value_heads + head] + arguments_.step_bias[head];
    const float softplus = std::max(step, 0.0F) + std::log1p(std::exp(-std::fabs(step)));
    token.decay = std::exp(-std::exp(arguments_.log_rates[head]) * softplus);
    token.strength = 1 / (1 + std::exp(-scalars[head]));
  }

  void finish(float* recalled, int at, int64_t head) const {
    const int dim = heads_.value_dim;
    primitives_.scale(recalled, recalled, primitives_.inverse_rms(recalled, dim, arguments_.eps), arguments_.gain, dim);
    float* const out =
        static_cast<float*>(arguments_.out) + (span_.first_token + at) * heads_.value_width() + head * dim;
    const float* const gates = input(at) + heads_.channels() + head * dim;
    if (!heads_.sigmoid_gate) return primitives_.glu(out, gates, recalled, dim, Activation::kSilu);
    for (int i = 0; i < dim; ++i) out[i] = recalled[i] / (1 + std::exp(-gates[i]));
  }

  const Primitives& primitives_;
  const DeltaHeads& heads_;
  const DeltaArguments& arguments_;
  SequenceSpan span_;
  const float* from_;
  float* to_;
};

}  // namespace

void run(const Runner& runner, const DeltaHeads& heads, const DeltaArguments& arguments, int sequences) {
  const auto sequence = [&](int64_t index) {
    return DeltaSequence(primitives_of(runner.isa), heads, arguments, index);
  };
  // In reverse order, since prefills come last in the batch and take longest.
  runner.pool.run(int64_t{sequences} * heads.value_heads, [&](int64_t task, int /*thread*/) {
    sequence(sequences - 1 - task / heads.value_heads).run_head(task % heads.value_heads);
  });
  runner.pool.run(sequences, [&](int64_t index, int /*thread*/) { sequence(index).keep_last_inputs(); });
}

}  // namespace anywarp::cpu

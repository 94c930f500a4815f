#include "ops/attention/attention.h"

#include <algorithm>
#include <cmath>

#include "ops/attention/attention_gpu.h"
#include "ops/dispatch.h"

namespace anywarp {

// A GPU orders a page's bytes differently, but has as many.
int64_t ops::AttentionHeads::page_bytes(DType dtype, CacheFormat format) const {
  return cpu::page_bytes({.kv_heads = kv_heads, .head_dim = head_dim, .cache_dtype = dtype, .cache_format = format});
}

void ops::attention(Workspace& workspace, const Tensor& out, const AttentionInputs& inputs, const AttentionHeads& heads,
                    const KvCache& cache, const Batch& batch) {
  require(heads.kv_heads > 0 && heads.heads > 0 && heads.heads % heads.kv_heads == 0 && heads.head_dim > 0 &&
              heads.head_dim % 2 == 0 && (heads.head_dim <= kMaxHeadDim || heads.head_dim == kWideHeadDim),
          "Attention cannot have {} heads over {} key heads of size {}.", heads.heads, heads.kv_heads, heads.head_dim);
  require(heads.rotary_dim > 0 && heads.rotary_dim % 2 == 0 && heads.rotary_dim <= heads.head_dim && heads.window >= 0,
          "Attention cannot rotate {} of {} elements, in a window of {}.", heads.rotary_dim, heads.head_dim,
          heads.window);
  const float scale = heads.score_scale();
  require(scale > 0 && std::isfinite(scale), "Attention cannot scale its scores by {}.", scale);
  check_cache(cache, heads.page_bytes(cache.dtype, cache.format), out);
  check_operand("The result of attention", out, {batch.tokens, heads.out_width()}, out);
  check_dtype("The result of attention", out, attention_dtype(cache));
  const auto check_input = [&](const Tensor& input, const Shape& shape) {
    check_operand("An input of attention", input, shape, out);
    check_dtype("An input of attention", input, DType::kFloat32);
  };
  check_input(inputs.qkv, {batch.tokens, heads.qkv_width()});
  check_input(inputs.angles, {batch.tokens, heads.rotary_dim});
  if (inputs.q_gain || inputs.k_gain || heads.value_norms) {
    check_input(inputs.q_gain, {heads.head_dim});
    if (heads.kv_parts > 0) check_input(inputs.k_gain, {heads.head_dim});
  }
  require(!inputs.sinks || heads.query_span == 0, "Attention cannot have both sinks and queries that grow.");
  if (inputs.sinks) check_input(inputs.sinks, {heads.heads});

  const Workspace::Scope scope(workspace);
  if (out.device().is_gpu()) return attention_on_gpu(workspace, out, inputs, heads, cache, batch);
  const cpu::Attention call{.out = out.data<float>(),
                            .qkv = inputs.qkv.data<float>(),
                            .angles = inputs.angles.data<float>(),
                            .q_gain = inputs.q_gain.data<float>(),
                            .k_gain = inputs.k_gain.data<float>(),
                            .eps = inputs.eps,
                            .scale = scale,
                            .heads = heads.heads,
                            .kv_heads = heads.kv_heads,
                            .head_dim = heads.head_dim,
                            .rotary_dim = heads.rotary_dim,
                            .interleaved = heads.interleaved,
                            .gated = heads.gated,
                            .window = heads.window,
                            .cache = cache.pages.data(),
                            .cache_dtype = cache.dtype,
                            .tokens = batch.tokens,
                            .sequences = batch.spans,
                            .page_table = batch.page_table.data<int32_t>(),
                            .cache_format = cache.format,
                            .key_scale = cache.key_scale,
                            .value_scale = cache.value_scale,
                            .hadamard = cache.hadamard(),
                            .kv_parts = heads.kv_parts,
                            .value_norms = heads.value_norms,
                            .query_span = heads.query_span,
                            .query_growth = heads.query_growth,
                            .sinks = inputs.sinks.data<float>()};
  run_on_cpu(workspace, call);
}

reference::Floats reference::attention(const Floats& q, const Floats& k, const Floats& v,
                                       const ops::AttentionHeads& heads, const Floats& sinks) {
  const int64_t dim = heads.head_dim;
  const int64_t queries = std::ssize(q) / heads.out_width();
  const int64_t positions = std::ssize(k) / (heads.kv_heads * dim);
  Floats out(q.size());
  for (int64_t row = 0; row < queries * heads.heads; ++row) {
    const int64_t kv_head = row % heads.heads / (heads.heads / heads.kv_heads);
    const auto at = [&](size_t position, int64_t i) { return (position * heads.kv_heads + kv_head) * dim + i; };
    std::vector<double> weights(positions - queries + row / heads.heads + 1);
    for (size_t position = 0; position < weights.size(); ++position) {
      for (int64_t i = 0; i < dim; ++i) weights[position] += double{q[row * dim + i]} * k[at(position, i)];
    }
    if (heads.window > 0 && std::ssize(weights) > heads.window)
      std::fill(weights.begin(), weights.end() - heads.window, -HUGE_VAL);
    const double peak = *std::max_element(weights.begin(), weights.end());
    double total = sinks.empty() ? 0 : std::exp(sinks[row % heads.heads] - peak * heads.score_scale());
    for (double& weight : weights) total += weight = std::exp((weight - peak) * heads.score_scale());
    for (int64_t i = 0; i < dim; ++i) {
      double sum = 0;
      for (size_t position = 0; position < weights.size(); ++position) sum += weights[position] * v[at(position, i)];
      out[row * dim + i] = static_cast<float>(sum / total);
    }
  }
  return out;
}

}  // namespace anywarp

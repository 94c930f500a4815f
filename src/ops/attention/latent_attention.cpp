#include "ops/attention/latent_attention.h"

#include <algorithm>

#include "kernels/shared/cache_codes.h"
#include "ops/gemm/linear_gpu.h"
#include "ops/gemm/serial_product.h"
#include "ops/rows/copy.h"

namespace anywarp::ops {
namespace {

// Applies RoPE. In `out`, rotary partners lie half its length apart.
void rotate_part(Isa isa, float* out, const float* x, const float* angles, const LatentHeads& heads) {
  const int half = heads.rotary_dim / 2;
  for (int i = 0; i < heads.rotary_dim; ++i) out[i] = x[heads.interleaved ? i % half * 2 + i / half : i];
  cpu::rotate(isa, out, out, angles, heads.rotary_dim);
}

// From [a, b, width] to [b, a, width].
Tensor swapped(const Tensor& rows, int64_t a, int64_t b) {
  return rows.reshape({a, b, rows.count() / a / b}).permute({1, 0, 2});
}

// As ordinary attention with one key head, whose value is the first part of its key.
Tensor attend_to_latents_on_cpu(Workspace& workspace, const LatentInputs& inputs, const LatentHeads& heads,
                                const KvCache& cache, const Batch& batch) {
  CpuDevice& device = cpu_of(workspace.device());
  const int64_t tokens = batch.tokens;
  const int64_t rows = heads.heads * tokens;
  const int64_t dim = heads.rank + heads.rotary_dim;
  const int64_t query_dim = heads.plain_dim + heads.rotary_dim;
  Tensor by_head = workspace.take(DType::kFloat32, {rows, heads.rank});  // absorbed queries, and later the result
  const Workspace::Scope scope(workspace);
  const Tensor plain = workspace.take(DType::kFloat32, {heads.heads, tokens, heads.plain_dim});
  copy(plain, swapped(inputs.queries, tokens, heads.heads).slice(2, 0, heads.plain_dim));
  linear_by_head(workspace, by_head, plain.reshape({rows, heads.plain_dim}), inputs.keys);

  const Tensor qkv = workspace.take(DType::kFloat32, {tokens, heads.heads + 2, dim});
  copy(qkv.slice(1, 0, heads.heads).slice(2, 0, heads.rank), swapped(by_head, heads.heads, tokens));
  for_pieces(device, tokens, heads.heads * dim, [&](int64_t first, int64_t count) {
    for (int64_t token = first; token < first + count; ++token) {
      const float* angles = inputs.angles.data<float>() + token * heads.rotary_dim;
      const float* query = inputs.queries.data<float>() + token * heads.heads * query_dim;
      float* to = qkv.data<float>() + token * (heads.heads + 2) * dim;
      for (int head = 0; head < heads.heads; ++head, to += dim, query += query_dim)
        rotate_part(device.isa(), to + heads.rank, query + heads.plain_dim, angles, heads);
      const float* compressed = inputs.compressed.data<float>() + token * dim;
      cpu::rms_norm(device.isa(), to, compressed, inputs.norm.gain.data<float>(), heads.rank, inputs.norm.eps);
      rotate_part(device.isa(), to + heads.rank, compressed + heads.rank, angles, heads);
      std::copy_n(to, heads.rank, to + dim);
    }
  });

  const Tensor by_token = workspace.take(DType::kFloat32, {rows, heads.rank});
  const cpu::Attention call{.out = by_token.data<float>(),
                            .qkv = qkv.data<float>(),
                            .scale = heads.scale,
                            .heads = heads.heads,
                            .kv_heads = 1,
                            .head_dim = static_cast<int>(dim),
                            .value_dim = heads.rank,
                            .cache = cache.pages.data(),
                            .cache_dtype = cache.dtype,
                            .tokens = tokens,
                            .sequences = batch.spans,
                            .page_table = batch.page_table.data<int32_t>(),
                            .cache_format = cache.format,
                            .key_scale = cache.key_scale,
                            .value_scale = cache.key_scale,
                            .latent = true};
  run_on_cpu(workspace, call);
  copy(by_head.reshape({heads.heads, tokens, heads.rank}), swapped(by_token, tokens, heads.heads));
  return by_head;
}

}  // namespace

int64_t LatentHeads::page_bytes(const Device& device, DType dtype, CacheFormat format) const {
  if (!device.is_gpu())
    return cpu::page_bytes({.kv_heads = 1,
                            .head_dim = rank + rotary_dim,
                            .value_dim = rank,
                            .cache_dtype = dtype,
                            .cache_format = format,
                            .latent = true});
  const int64_t row = round_up(rank, kLatentWarps * kHeadAlignment) + round_up(rotary_dim, kHeadAlignment);
  return kPageTokens *
         (format == CacheFormat::kAuto ? row * size_of(dtype) : row + 2 * ceil_div(row, kv::kLatentGroup));
}

void linear_by_head(Workspace& workspace, const Tensor& out, const Tensor& x, const Matrix& set) {
  const int64_t tokens = x.size(0) / set.count();
  check_operand("The input of a product by heads", x, {set.count() * tokens, set.cols()}, out);
  check_operand("The result of a product by heads", out, {x.size(0), set.rows()}, set.tensor());
  const Workspace::Scope scope(workspace);
  if (GpuDevice* gpu = gpu_of(out.device()))
    return linear_on_gpu(workspace,
                         {*gpu, out, set, {}, false, {.kind = kByHead, .count = set.count(), .rows = tokens}}, x);
  const SerialProducts products(workspace, {&set}, tokens);
  const int64_t parts = products.parts_for(set.count(), set);
  cpu_of(out.device()).parallel_for(set.count() * parts, [&](int64_t task, int thread) {
    const int64_t head = task / parts;
    products.multiply(out.data<float>() + head * tokens * set.rows(), set.rows(),
                      x.data<float>() + head * tokens * set.cols(), tokens, set, head, {thread, task % parts, parts});
  });
}

void apply_value_matrices(Workspace& workspace, const Tensor& out, const Tensor& latents, const Matrix& values) {
  const int64_t tokens = out.size(0);
  const Workspace::Scope scope(workspace);
  const Shape shape{latents.size(0), values.rows()};
  const Tensor by_head = tokens == 1 ? out.reshape(shape) : workspace.take(DType::kFloat32, shape);
  linear_by_head(workspace, by_head, latents, values);
  if (tokens > 1) copy(out.reshape({tokens, values.count(), values.rows()}), swapped(by_head, values.count(), tokens));
}

void latent_attention(Workspace& workspace, const Tensor& out, const LatentInputs& inputs, const LatentHeads& heads,
                      const KvCache& cache, const Batch& batch) {
  require(heads.rank % 2 == 0 && heads.rotary_dim % 2 == 0 && heads.rotary_dim > 0 &&
              heads.rank + heads.rotary_dim <= kMaxLatentDim,
          "Latent attention cannot have a rank of {} and a rotary part of {}.", heads.rank, heads.rotary_dim);
  check_cache(cache, heads.page_bytes(out.device(), cache.dtype, cache.format), out);
  const int64_t tokens = batch.tokens;
  for (const auto& [tensor, width] : {std::pair{&out, heads.heads * heads.value_dim},
                                      {&inputs.queries, heads.heads * (heads.plain_dim + heads.rotary_dim)},
                                      {&inputs.compressed, heads.rank + heads.rotary_dim},
                                      {&inputs.angles, heads.rotary_dim}}) {
    check_operand("An operand of latent attention", *tensor, {tokens, width}, out);
    check_dtype("An operand of latent attention", *tensor, DType::kFloat32);
  }
  check_operand("The gain of the latent", inputs.norm.gain, {heads.rank}, out);

  const Workspace::Scope scope(workspace);
  if (out.device().is_gpu()) return latent_attention_on_gpu(workspace, out, inputs, heads, cache, batch);
  apply_value_matrices(workspace, out, attend_to_latents_on_cpu(workspace, inputs, heads, cache, batch), inputs.values);
}

}  // namespace anywarp::ops

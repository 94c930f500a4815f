#include "ops/attention/encoder_attention.h"

#include <algorithm>

#include "kernels/cpu/attention/encoder_attention.h"
#include "kernels/shared/encoder.h"
#include "ops/attention/attention_gpu.h"
#include "ops/attention/rope.h"
#include "ops/dispatch.h"

namespace anywarp {
namespace ops {
namespace {

// The elements from one head to the next in the kernel's input: whole vectors.
int64_t encoder_head_stride(const EncoderHeads& heads) {
  return round_up(heads.head_dim, kVectorBytes / size_of(heads.dtype));
}

Kernel encoder_kernel(std::string_view file, int threads, const EncoderHeads& heads, const Tensor& bias) {
  return Kernel(file, threads)
      .type("Element", heads.dtype)
      .constant("kHeads", heads.heads)
      .constant("kHeadDim", heads.head_dim)
      .constant("kHeadStride", encoder_head_stride(heads))
      .flag("kBias", static_cast<bool>(bias));
}

// The inputs as the attention kernel can read them.
EncoderInputs prepared_on_gpu(Workspace& workspace, const EncoderInputs& inputs, const EncoderHeads& heads) {
  const int64_t stride = encoder_head_stride(heads);
  if (!inputs.angles && inputs.qkv.dtype() == heads.dtype && stride == heads.head_dim &&
      inputs.qkv.aligned(kVectorBytes) && inputs.bias.aligned(kVectorBytes))
    return inputs;
  const Tensor qkv = workspace.take(heads.dtype, {inputs.qkv.size(0), 3 * stride * heads.heads});
  gpu_of(qkv.device())
      ->launch(encoder_kernel("attention/encoder_prepare", kBlockThreads, heads, inputs.bias)
                   .type("In", inputs.qkv.dtype())
                   .constant("kRun", run_length(heads.head_dim / 2, 4, {&inputs.qkv, &inputs.bias, &inputs.angles}))
                   .flag("kRotate", static_cast<bool>(inputs.angles)),
               {qkv.size(0)},
               EncoderAttentionArguments{.out = qkv.data(),
                                         .qkv = inputs.qkv.data(),
                                         .bias = inputs.bias.data<float>(),
                                         .angles = inputs.angles.data<float>()});
  return {qkv};
}

void encoder_attention_on_gpu(GpuDevice& gpu, const Tensor& out, const EncoderInputs& inputs, const EncoderHeads& heads,
                              const FlatBatch& batch) {
  constexpr int kTileRows = 16;
  const Target& target = gpu.target();
  const int64_t dim = round_up(heads.head_dim, kTileRows);
  const auto row_bytes = [&](DType type) { return dim * size_of(type) + kVectorBytes; };
  require_shared_memory(gpu, format("Heads of size {}", heads.head_dim), heads.dtype,
                        [&](DType type) { return row_bytes(type) * 3 * kTileRows; });

  // A warp with two tiles of queries reads each key half as often, but needs more registers. A warp of 32 lanes has
  // enough only if copies to shared memory are asynchronous, and so use none.
  const bool matrix_unit = target.has_matrix_unit(heads.dtype);
  int query_tiles = matrix_unit && dim <= 128 && (target.warp_size == 64 || target.features.async_copy) ? 2 : 1;
  int keys = matrix_unit && dim <= 128 ? 64 : 32;
  int warps = 4;
  const auto queries = [&] { return int64_t{warps} * query_tiles * kTileRows; };
  const auto shared_bytes = [&] { return (queries() + int64_t{2} * keys) * row_bytes(heads.dtype); };
  // Room for a second block on each core comes first, as that hides the waits.
  for (const auto& [size, least] : {std::pair{&keys, 32}, {&query_tiles, 1}}) {
    while (*size > least && 2 * shared_bytes() > target.shared_bytes) *size /= 2;
  }
  for (const auto& [size, least] : {std::pair{&warps, 1}, {&keys, kTileRows}}) {
    while (*size > least && shared_bytes() > target.dynamic_shared_bytes()) *size /= 2;
  }

  int longest = 0;
  for (size_t i = 1; i < batch.starts.size(); ++i) longest = std::max(longest, batch.starts[i] - batch.starts[i - 1]);
  gpu.launch(encoder_kernel("attention/encoder_attention", warps * target.warp_size, heads, inputs.bias)
                 .matrix_unit(matrix_unit)
                 .shared_memory(shared_bytes())
                 .blocks_per_core(target.warp_size == 64 && dim > 128 ? 1 : 2)
                 .constant("kDim", dim)
                 .constant("kKeys", keys)
                 .constant("kQueryTiles", query_tiles),
             {ceil_div(longest, queries()), heads.heads, std::ssize(batch.starts) - 1},
             EncoderAttentionArguments{.out = out.data(),
                                       .qkv = inputs.qkv.data(),
                                       .bias = inputs.bias.data<float>(),
                                       .starts = batch.device_starts.data<int>(),
                                       .scale = heads.score_scale()});
}

void check_flat_batch(const FlatBatch& batch, const Tensor& out) {
  const std::span<const int32_t> starts = batch.starts;
  require(!starts.empty() && starts.front() == 0 && starts.back() == out.size(0) && std::ranges::is_sorted(starts),
          "The starts of the sequences must rise from 0 to the number of tokens, {}.", out.size(0));
  require(starts.size() - 1 <= FlatBatch::kMaxSequences, "A batch has {} sequences, but at most {} fit.",
          starts.size() - 1, FlatBatch::kMaxSequences);
  check_operand("The list of starts", batch.device_starts, {std::ssize(starts)}, out);
  check_dtype("The list of starts", batch.device_starts, DType::kInt32);
}

}  // namespace

void encoder_attention(Workspace& workspace, const Tensor& out, const EncoderInputs& inputs, const EncoderHeads& heads,
                       const FlatBatch& batch) {
  require(heads.heads > 0 && heads.head_dim > 0 && heads.head_dim % 2 == 0 && heads.head_dim <= kMaxHeadDim,
          "Attention needs heads of an even size up to {}, not {} of size {}.", kMaxHeadDim, heads.heads,
          heads.head_dim);
  require(is_float(heads.dtype), "Attention cannot compute in {}.", heads.dtype);
  check_float("The input of attention", inputs.qkv, 2);
  const int64_t tokens = inputs.qkv.size(0);
  check_operand("The input of attention", inputs.qkv, {tokens, 3 * heads.width()}, out);
  check_operand("The result of attention", out, {tokens, heads.width()}, out);
  check_dtype("The result of attention", out, encoder_dtype(out.device(), heads.dtype));
  for (const auto& [tensor, shape] :
       {std::pair{&inputs.bias, Shape{3 * heads.width()}}, {&inputs.angles, {tokens, heads.head_dim}}}) {
    if (!*tensor) continue;
    check_operand("The bias or the angles of attention", *tensor, shape, out);
    check_dtype("The bias or the angles of attention", *tensor, DType::kFloat32);
  }
  check_flat_batch(batch, out);
  if (tokens == 0) return;

  const Workspace::Scope scope(workspace);
  if (GpuDevice* gpu = gpu_of(out.device())) {
    require(out.aligned(kVectorBytes), "The result of attention does not start on a 16-byte boundary.");
    return encoder_attention_on_gpu(*gpu, out, prepared_on_gpu(workspace, inputs, heads), heads, batch);
  }
  run_on_cpu(workspace, cpu::EncoderAttention{.out = out.data<float>(),
                                              .qkv = widened(workspace, inputs.qkv).data<float>(),
                                              .bias = inputs.bias.data<float>(),
                                              .angles = inputs.angles.data<float>(),
                                              .scale = heads.score_scale(),
                                              .heads = heads.heads,
                                              .head_dim = heads.head_dim,
                                              .dtype = heads.dtype,
                                              .tokens = tokens,
                                              .starts = batch.starts});
}

}  // namespace ops

reference::Floats reference::encoder_attention(const Floats& qkv, const Floats& bias, const Floats& angles,
                                               const ops::EncoderHeads& heads, std::span<const int32_t> starts) {
  const int64_t width = heads.width();
  Floats parts[3];  // queries, keys and values, each [tokens, width]
  for (int64_t i = 0; i < std::ssize(qkv); ++i)
    parts[i / width % 3].push_back(qkv[i] + (bias.empty() ? 0 : bias[i % (3 * width)]));
  for (int part = 0; part < 2 && !angles.empty(); ++part)
    parts[part] = rope(parts[part], angles, heads.heads, heads.head_dim);

  Floats out(parts[0].size());
  for (int64_t query = 0; query < std::ssize(out); query += heads.head_dim) {
    const auto next = std::ranges::upper_bound(starts, query / width);
    const auto head_of = [&](int64_t token) { return token * width + query % width; };
    std::vector<double> weights;
    for (int64_t token = next[-1]; token < *next; ++token) {
      double score = 0;
      for (int i = 0; i < heads.head_dim; ++i) score += double{parts[0][query + i]} * parts[1][head_of(token) + i];
      weights.push_back(score * heads.score_scale());
    }
    const double peak = std::ranges::max(weights);
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - peak);
    for (int i = 0; i < heads.head_dim; ++i) {
      double sum = 0;
      for (int64_t key = 0; key < std::ssize(weights); ++key)
        sum += weights[key] * parts[2][head_of(next[-1] + key) + i];
      out[query + i] = static_cast<float>(sum / total);
    }
  }
  return out;
}

}  // namespace anywarp

#include "ops/attention/projection_norm.h"

#include <cmath>
#include <numeric>

#include "ops/dispatch.h"

namespace anywarp::ops {
namespace {

// With `sums` it finds this rank's terms of the mean squares: [tokens, 2]. With `scales` it applies the means.
void run_projection_norms(const Tensor& qkv, const Tensor& squares, const ProjectionNorms& norms, bool sums,
                          bool scales) {
  const int64_t query_width = norms.gains[0].count();
  if (GpuDevice* gpu = gpu_of(qkv.device())) {
    return gpu->launch(Kernel("attention/projection_norm", kBlockThreads)
                           .constant("kQueryWidth", query_width)
                           .constant("kKeyWidth", norms.gains[1].count())
                           .constant("kStride", qkv.size(1))
                           .flag("kSums", sums)
                           .flag("kScales", scales),
                       {qkv.size(0), 2},
                       ProjectionNormArguments{qkv.data<float>(),
                                               squares.data<float>(),
                                               {norms.gains[0].data<float>(), norms.gains[1].data<float>()},
                                               {norms.shares[0], norms.shares[1]},
                                               norms.eps});
  }
  for_pieces(qkv.device(), squares.count(), query_width, [&](int64_t first, int64_t count) {
    for (int64_t index = first; index < first + count; ++index) {
      const Tensor& gain = norms.gains[index % 2];
      const std::span x(qkv.data<float>() + index / 2 * qkv.size(1) + index % 2 * query_width, gain.count());
      float& mean = squares.data<float>()[index];
      if (sums) mean = std::transform_reduce(x.begin(), x.end(), x.begin(), 0.0F) * norms.shares[index % 2];
      if (!scales) continue;
      const float factor = 1 / std::sqrt(mean + norms.eps);
      const float* const gains = gain.data<float>();
      for (size_t i = 0; i < x.size(); ++i) x[i] *= factor * gains[i];
    }
  });
}

}  // namespace

void projection_norms(Workspace& workspace, const Tensor& qkv, const ProjectionNorms& norms) {
  for (const Tensor* operand : {&qkv, &norms.gains[0], &norms.gains[1]}) {
    check_operand("An operand of projection_norms", *operand, operand->shape(), qkv);
    check_dtype("An operand of projection_norms", *operand, DType::kFloat32);
  }
  require(norms.gains[0].count() + norms.gains[1].count() <= qkv.size(1), "The gains are wider than their rows.");
  const Workspace::Scope scope(workspace);
  const Tensor squares = workspace.take(DType::kFloat32, {qkv.size(0), 2});
  run_projection_norms(qkv, squares, norms, /*sums=*/true, /*scales=*/!norms.sum_over_ranks);
  if (!norms.sum_over_ranks) return;
  norms.sum_over_ranks(squares);
  run_projection_norms(qkv, squares, norms, /*sums=*/false, /*scales=*/true);
}

}  // namespace anywarp::ops

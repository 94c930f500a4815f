// The parts that a vision tower's layers and projectors share.
#pragma once

#include "models/layers/basic.h"
#include "ops/gemm/linear.h"
#include "ops/rows/gelu.h"
#include "ops/rows/layer_norm.h"

namespace anywarp {

class TowerNorm {
 public:
  TowerNorm(const BlockSite& site, std::string_view module, int64_t width)
      : norm_{site.builder.vector({site.name(module) + ".weight", width}),
              site.builder.vector({site.name(module) + ".bias", width}), site.rms_norm_eps},
        dtype_(ops::activation_dtype(site.builder.device(), site.builder.dtype())) {}

  // Of each `width` elements of x, into the workspace.
  Tensor operator()(const Step& step, const Tensor& x) const {
    const Shape shape{x.count() / norm_.gain.count(), norm_.gain.count()};
    Tensor out = step.workspace.take(dtype_, shape);
    ops::layer_norm(step.workspace, out, x.reshape(shape), norm_);
    return out;
  }

 private:
  ops::LayerNorm norm_;
  DType dtype_;
};

// down(GELU(up(x)))
class TowerMlp {
 public:
  TowerMlp(const BlockSite& site, int64_t inputs, const Part& up, const Part& down, ops::Gelu gelu)
      : up_(site, {up}, inputs),
        up_bias_(site.builder.vector({site.name(up.name) + ".bias", up.rows})),
        down_(site, {down}, up.rows, {.bias = true}),
        gelu_(gelu) {}

  Pending operator()(const Step& step, const Tensor& x) const {
    const Tensor wide = up_(step, {x}).as(x.dtype());
    ops::gelu(step.workspace, wide, wide, up_bias_, gelu_);
    return down_(step, {wide});
  }

 private:
  Linear up_;
  Tensor up_bias_;
  Linear down_;
  ops::Gelu gelu_;
};

}  // namespace anywarp

// The caches of sparse attention, whose rows are read one by one.
#pragma once

#include "models/layers/basic.h"
#include "ops/sparse/head_rows.h"

namespace anywarp {

class RowCache {
 public:
  // If `reach` is set, a token reads only so many of the latest positions.
  RowCache(Builder& builder, const ops::RowLayout& layout, int reach = 0)
      : layout_(layout), handle_(builder.cache({.width = layout.page_bytes(), .window = window_for(reach)})) {}

  ops::RowCache in(const Step& step) const { return {step.cache(handle_), layout_, &step.batch(handle_)}; }

 private:
  // Whole pages before the token's own take no more pages than the reach itself. Then short reaches share a cache
  // group, what the last page boundary needs is still held when a request ends, and a draft head may lag by a position.
  static int window_for(int reach) { return reach > 0 ? static_cast<int>(round_up(reach, kPageTokens)) + 1 : 0; }

  ops::RowLayout layout_;
  CacheHandle handle_;
};

// One head for each span of `ratio` positions, as ops::pool_spans() makes it.
class PooledCache {
 public:
  PooledCache(Builder& builder, ops::Pooling pooling, int ratio, CacheFormat format = CacheFormat::kAuto)
      : pooling_(std::move(pooling)),
        terms_(builder, {.width = pooling_.terms_width(), .dtype = builder.dtype()}, pooling_.series * ratio),
        spans_(builder, {pooling_.room, ratio, builder.dtype(), format}) {}

  // Takes the step's tokens, and returns the spans.
  ops::RowCache append(const Step& step, const Tensor& x, const Tensor& angles) const {
    ops::pool_spans(x, angles, pooling_, terms_.in(step), spans_.in(step));
    return spans_.in(step);
  }

 private:
  ops::Pooling pooling_;
  RowCache terms_;
  RowCache spans_;
};

// An RMS norm of each head, with the gain of that module.
inline ops::HeadNorm head_norm(const BlockSite& site, std::string_view module, int dim) {
  return {sparse::kRmsNorm, site.rms_norm_eps, site.builder.vector({site.name(module) + ".weight", dim})};
}

}  // namespace anywarp

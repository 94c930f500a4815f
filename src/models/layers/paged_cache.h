#pragma once

#include "models/layers/basic.h"
#include "ops/attention/attention.h"

namespace anywarp {

// An attention block's pages of keys and values.
class PagedCache {
 public:
  PagedCache(const BlockSite& site, int64_t page_bytes, int window = 0)
      : handle_(site.builder.cache({.width = page_bytes, .window = window})),
        dtype_(site.builder.dtype()),
        format_(site.builder.cache_format()),
        scales_(site.builder.cache_scales(site.prefix)) {}

  // That of the same block in an earlier layer. `owner` is its name, such as "model.layers.3.self_attn".
  PagedCache(const BlockSite& site, int layer, const std::string& owner)
      : handle_(site.builder.cache_of_layer(layer)),
        dtype_(site.builder.dtype()),
        format_(site.builder.cache_format()),
        scales_(site.builder.cache_scales(owner)) {}

  ops::KvCache in(const Step& step) const { return {step.cache(handle_), dtype_, format_, scales_.key, scales_.value}; }
  const ops::Batch& batch(const Step& step) const { return step.batch(handle_); }

 private:
  CacheHandle handle_;
  DType dtype_;
  CacheFormat format_;
  CacheScales scales_;
};

}  // namespace anywarp

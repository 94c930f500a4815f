#pragma once

#include "core/cache_format.h"
#include "ops/reference.h"
#include "tensor/tensor.h"

namespace anywarp::ops {

// One layer's paged cache. A page holds kPageTokens positions, in a layout that only the attention ops know.
//
// An 8-bit format stores a byte for each element, and scales. By default each token and head has its own scale, from
// its largest element, so nothing saturates. With static scales an element is stored as x / scale, clamped.
struct KvCache {
  Tensor pages;                   // uint8 [pages, page_bytes]. It may start with any content
  DType dtype = DType::kFloat32;  // the model's: what kAuto stores, and what a GPU multiplies in
  CacheFormat format = CacheFormat::kAuto;
  float key_scale = 0;  // a checkpoint's static k_scale, or 0. Latent attention uses it for all that it caches
  float value_scale = 0;

  bool quantized() const { return format != CacheFormat::kAuto; }
  // Whether ordinary attention spreads the outliers of keys, as kernels/shared/cache_codes.h describes.
  bool hadamard() const { return format == CacheFormat::kInt8 && key_scale == 0; }
};

// The type of attention's result. On a GPU that is an average of cached values, so it fits their type.
inline DType attention_dtype(const KvCache& cache) {
  return cache.pages.device().is_gpu() ? cache.dtype : DType::kFloat32;
}

// For the attention ops: checks that `cache` has pages of that size, on the device of `out`.
void check_cache(const KvCache& cache, int64_t page_bytes, const Tensor& out);

}  // namespace anywarp::ops

namespace anywarp::reference {

// What an 8-bit cache gives back for the rows of x: [rows, cols]. Each run of `group` columns has one scale, of
// `scale_bytes` bytes, unless there is a static scale.
Floats quantize_cached(const Floats& x, int64_t cols, int64_t group, CacheFormat format, float static_scale = 0,
                       int scale_bytes = 2);

// The transform of KvCache::hadamard(), for each head of x: [heads, head_dim]. Rotary partners lie half a head apart.
Floats hadamard(const Floats& x, int head_dim);

}  // namespace anywarp::reference

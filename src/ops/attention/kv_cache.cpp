#include "ops/attention/kv_cache.h"

#include <cmath>

#include "ops/dispatch.h"

namespace anywarp {

void ops::check_cache(const KvCache& cache, int64_t page_bytes, const Tensor& out) {
  require(is_float(cache.dtype), "Attention cannot compute in {}.", cache.dtype);
  require(!cache.quantized(), "This build has no {} cache.", cache.format);
  check_operand("The cache", cache.pages, {cache.pages.size(0), page_bytes / size_of(cache.pages.dtype())}, out);
  for (const float scale : {cache.key_scale, cache.value_scale})
    require(scale == 0 || (scale > 0 && std::isnormal(scale)), "A cache scale must be positive and finite, not {}.",
            scale);
}

}  // namespace anywarp

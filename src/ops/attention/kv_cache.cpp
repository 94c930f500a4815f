#include "ops/attention/kv_cache.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/shared/cache_codes.h"
#include "ops/dispatch.h"

namespace anywarp {

void ops::check_cache(const KvCache& cache, int64_t page_bytes, const Tensor& out) {
  require(is_float(cache.dtype), "Attention cannot compute in {}.", cache.dtype);
  check_operand("The cache", cache.pages, {cache.pages.size(0), page_bytes}, out);
  check_dtype("The cache", cache.pages, DType::kUInt8);
  for (const float scale : {cache.key_scale, cache.value_scale})
    require(scale == 0 || (scale > 0 && std::isnormal(scale)), "A cache scale must be positive and finite, not {}.",
            scale);
}

reference::Floats reference::quantize_cached(const Floats& x, int64_t cols, int64_t group, CacheFormat format,
                                             float static_scale, int scale_bytes) {
  const bool fp8 = format == CacheFormat::kFp8;
  const float limit = fp8 ? 448 : 127;
  // The distance between the floats near `value` that have so many bits after the point.
  const auto spacing = [](float value, int bits) { return std::ldexp(1.0F, std::ilogb(value) - bits); };
  Floats out(x.size());
  for (int64_t first = 0, end = 0; first < std::ssize(x); first = end) {
    end = first + std::min(group, cols - first % cols);
    float scale = 0x1p-100F;
    for (int64_t i = first; i < end; ++i) scale = std::max(scale, std::abs(x[i]) * (1 / limit));
    const float scale_step = spacing(scale, scale_bytes == 2 ? 7 : 0);
    scale = static_scale > 0 ? static_scale : std::ceil(scale / scale_step) * scale_step;
    for (int64_t i = first; i < end; ++i) {
      const float level = std::clamp(x[i] / scale, -limit, limit);
      const float step = fp8 ? spacing(std::max(std::abs(level), 0x1p-6F), 3) : 1;
      out[i] = std::nearbyint(level / step) * step * scale;
    }
  }
  return out;
}

reference::Floats reference::hadamard(const Floats& x, int head_dim) {
  const int half = head_dim / 2;
  const int block = kv::hadamard_block(head_dim);
  // An element's row and column in its Hadamard matrix.
  const auto index = [&](int i) { return static_cast<unsigned>(i / half * block + i % block); };
  Floats out;
  for (size_t head = 0; head < x.size(); head += head_dim) {
    for (int i = 0; i < head_dim; ++i) {
      double sum = 0;
      for (int j = 0; j < head_dim; ++j) {
        if (j % half / block == i % half / block)
          sum += std::popcount(index(i) & index(j)) % 2 == 0 ? x[head + j] : -x[head + j];
      }
      out.push_back(static_cast<float>(sum / std::sqrt(2 * block)));
    }
  }
  return out;
}

}  // namespace anywarp

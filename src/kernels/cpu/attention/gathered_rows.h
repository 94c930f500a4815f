// What sparse attention and its indexer share: cached rows as panels, and heads as tiles, all in float32.
#pragma once

#include <algorithm>

#include "core/math.h"
#include "kernels/cpu/primitives.h"
#include "kernels/shared/row_cache.h"

namespace anywarp::cpu {

class RowReader {
 public:
  RowReader(const Primitives& primitives, const sparse::CachedRows& cache, DType dtype)
      : primitives_(primitives), cache_(cache), dtype_(dtype) {}

  // `count` elements from `column` on. An 8-bit cache writes whole groups.
  void read(float* out, const sparse::RowPlace& row, int column, int count) const {
    if (!cache_.quantized)
      return of_type(primitives_, dtype_).widen(out, row.elements + column * size_of(dtype_), count);
    constexpr int kLines = kv::kLatentGroup / kLineFloats;
    const auto decode = cache_.fp8 ? primitives_.decode_fp8 : primitives_.decode_int8;
    for (int first = 0; first < count; first += kv::kLatentGroup) {
      float scales[kLines];
      std::fill_n(scales, kLines, bfloat16_to_float(row.scales[(column + first) / kv::kLatentGroup]));
      decode(out + first, reinterpret_cast<const std::byte*>(row.elements + column + first), kLines, scales,
             /*by_column=*/true);
    }
  }

 private:
  const Primitives& primitives_;
  const sparse::CachedRows& cache_;
  DType dtype_;
};

// Makes `key` row `row` of a strip of `depth` columns.
inline void store_in_strip(float* strip, int64_t depth, int row, const float* key) {
  store_panel_rows(reinterpret_cast<std::byte*>(strip + row / kPanelRows * depth * kPanelRows), DType::kFloat32,
                   row % kPanelRows, 1, key, depth);
}

// sums (+)= a tile of `count` rows times a strip of `cols` columns, whose panels lie `panel_floats` apart.
inline void multiply_strip(const Primitives& primitives, float* sums, bool accumulate, const float* tile, int count,
                           const float* strip, int64_t cols, int64_t panel_floats) {
  const auto* const weights = reinterpret_cast<const std::byte*>(strip);
  of_type(primitives, DType::kFloat32)
      .multiply[count - 1]({.sums = sums,
                            .accumulate = accumulate,
                            .x = reinterpret_cast<const std::byte*>(tile),
                            .strip = weights,
                            .panel_stride = panel_floats * size_of(DType::kFloat32),
                            .cols = cols,
                            .ahead = weights});
}

// Calls visit(first, count) for each tile of that many heads.
template <class Visit>
void for_tiles_of_heads(const Primitives& primitives, int heads, const Visit& visit) {
  for (int first = 0; first < heads; first += primitives.tile_tokens)
    visit(first, std::min(primitives.tile_tokens, heads - first));
}

// Makes `query` times `scale` head number `head` of `heads`, whose tiles have `depth` columns.
inline void store_in_tiles(const Primitives& primitives, float* tiles, int64_t depth, int head, int heads,
                           const float* query, int dim, float scale) {
  const int first = head / primitives.tile_tokens * primitives.tile_tokens;
  of_type(primitives, DType::kFloat32)
      .store_operand(reinterpret_cast<std::byte*>(tiles + first * depth + int64_t{head - first} * kLineFloats),
                     std::min(primitives.tile_tokens, heads - first), query, scale, nullptr, dim);
}

}  // namespace anywarp::cpu

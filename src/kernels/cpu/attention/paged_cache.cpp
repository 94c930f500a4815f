#include "kernels/cpu/attention/paged_cache.h"

#include <cstring>

namespace anywarp::cpu {

CachedHead::CachedHead(const Attention& attention, const SequenceSpan& sequence, int kv_head)
    : dtype_(attention.cache_dtype),
      head_dim_(attention.head_dim),
      value_dim_(attention.value_dim),
      value_panels_(static_cast<int>(ceil_div(value_dim_, kPanelRows))),
      key_panel_bytes_(panel_bytes(dtype_, round_up(head_dim_, kHeadAlignment))),
      value_panel_bytes_(panel_bytes(dtype_, kPageTokens)),
      page_stride_((key_panel_bytes_ * kStripPanels + value_panel_bytes_ * value_panels_) * attention.kv_heads),
      first_page_(static_cast<std::byte*>(attention.cache) + page_stride_ / attention.kv_heads * kv_head),
      pages_(attention.page_table + sequence.first_page) {}

void CachedHead::store_key(const TypePrimitives& type, int position, const float* key) const {
  alignas(kLineBytes) std::byte stored[kMaxLatentDim * sizeof(float)];
  type.narrow(stored, key, head_dim_);
  const int slot = position % kPageTokens;
  std::byte* panel = keys(position / kPageTokens) + slot / kPanelRows * key_panel_bytes_;
  store_panel_rows(panel, dtype_, slot % kPanelRows, 1, stored, head_dim_);
}

void CachedHead::store_value(const TypePrimitives& type, int position, const float* value) const {
  alignas(kLineBytes) std::byte stored[kMaxLatentDim * sizeof(float)];
  const int64_t column_bytes = kPanelRows * size_of(dtype_);
  std::memset(stored + (value_panels_ - 1) * column_bytes, 0, column_bytes);
  type.narrow(stored, value, value_dim_);
  for (int panel = 0; panel < value_panels_; ++panel)
    store_panel_column(values(position / kPageTokens) + panel * value_panel_bytes_, dtype_, position % kPageTokens,
                       stored + panel * column_bytes);
}

}  // namespace anywarp::cpu

#include "kernels/cpu/attention/paged_cache.h"

#include <algorithm>
#include <cstring>

#include "kernels/shared/cache_codes.h"

namespace anywarp::cpu {
namespace {

PageLayout stored_layout(const Attention& attention) {
  return {attention, attention.quantized() ? 1 : size_of(attention.cache_dtype)};
}

// Calls visit(group, first element, count) for each run of a key's or a value's `dim` elements that shares a scale.
// Returns the number of groups. A latent's groups start again at its rotary part.
template <class Visit>
int for_each_group(const Attention& attention, int dim, const Visit& visit) {
  int group = 0;
  for (int first = 0, count = dim; first < dim; first += count) {
    if (attention.latent)
      count = std::min(kv::kLatentGroup, (first < attention.value_dim ? attention.value_dim : dim) - first);
    visit(group++, first, count);
  }
  return group;
}

int count_groups(const Attention& attention, int dim) {
  return for_each_group(attention, dim, [](int, int, int) {});
}

int stored_scale_bytes(const Attention& attention) {
  return attention.latent || attention.head_dim >= kv::kLeastWideScaleDim ? 2 : 1;
}

}  // namespace

int64_t page_bytes(const Attention& attention) {
  const int64_t groups =
      attention.quantized() ? count_groups(attention, attention.head_dim) + count_groups(attention, attention.value_dim)
                            : 0;
  return attention.kv_heads * (stored_layout(attention).bytes() + groups * kPageTokens * stored_scale_bytes(attention));
}

PageLayout::PageLayout(const Attention& attention, int64_t element_bytes)
    : value_panels(static_cast<int>(ceil_div(attention.value_dim, kPanelRows))),
      key_panel_bytes(round_up(attention.head_dim, kHeadAlignment) * kPanelRows * element_bytes),
      value_panel_bytes(element_bytes * kPageTokens * kPanelRows) {}

CachedHead::CachedHead(const Attention& attention, const Primitives& primitives, const SequenceSpan& sequence,
                       int kv_head)
    : attention_(attention),
      primitives_(primitives),
      layout_(stored_layout(attention)),
      page_stride_(page_bytes(attention)),
      first_page_(static_cast<std::byte*>(attention.cache) + page_stride_ / attention.kv_heads * kv_head),
      pages_(attention.page_table + sequence.first_page) {}

std::byte* CachedHead::scales_of(int index, int group) const {
  return page(index) + layout_.bytes() + int64_t{group} * kPageTokens * stored_scale_bytes(attention_);
}

template <class Place>
void CachedHead::quantize(int position, int group, const float* x, int count, float static_scale, std::byte* codes,
                          const Place& place) const {
  const int bytes = stored_scale_bytes(attention_);
  int largest = 0;
  for (int i = 0; i < count; ++i) largest = std::max(largest, kv::magnitude_bits(x[i]));
  const kv::Quantizer quantizer(attention_.cache_format == CacheFormat::kFp8, largest, bytes, static_scale);
  std::memcpy(scales_of(position / kPageTokens, group) + int64_t{position % kPageTokens} * bytes, &quantizer.stored,
              bytes);
  for (int i = 0; i < count; ++i) codes[place(i)] = static_cast<std::byte>(quantizer.code(x[i]));
}

void CachedHead::store_key(int position, const float* key) const {
  const int slot = position % kPageTokens;
  std::byte* panel = page(position / kPageTokens) + slot / kPanelRows * layout_.key_panel_bytes;
  if (attention_.quantized()) {
    for_each_group(attention_, attention_.head_dim, [&](int group, int first, int count) {
      quantize(position, group, key + first, count, attention_.key_scale, panel,
               [&](int i) { return (first + i) * kPanelRows + slot % kPanelRows; });
    });
    return;
  }
  alignas(kLineBytes) std::byte stored[kMaxLatentDim * sizeof(float)];
  of_type(primitives_, attention_.cache_dtype).narrow(stored, key, attention_.head_dim);
  store_panel_rows(panel, attention_.cache_dtype, slot % kPanelRows, 1, stored, attention_.head_dim);
}

void CachedHead::store_value(int position, const float* value) const {
  const int slot = position % kPageTokens;
  std::byte* const panels = page(position / kPageTokens) + layout_.values_at();
  if (attention_.quantized()) {
    const int key_groups = count_groups(attention_, attention_.head_dim);
    for_each_group(attention_, attention_.value_dim, [&](int group, int first, int count) {
      quantize(position, key_groups + group, value + first, count, attention_.value_scale, panels, [&](int i) {
        return ((first + i) / kPanelRows * kPageTokens + slot) * kPanelRows + (first + i) % kPanelRows;
      });
    });
    return;
  }
  const DType dtype = attention_.cache_dtype;
  alignas(kLineBytes) std::byte stored[kMaxLatentDim * sizeof(float)];
  const int64_t column_bytes = kPanelRows * size_of(dtype);
  std::memset(stored + (layout_.value_panels - 1) * column_bytes, 0, column_bytes);
  of_type(primitives_, dtype).narrow(stored, value, attention_.value_dim);
  for (int panel = 0; panel < layout_.value_panels; ++panel)
    store_panel_column(panels + panel * layout_.value_panel_bytes, dtype, slot, stored + panel * column_bytes);
}

void CachedHead::load_scales(float* out, int index, int group, float static_scale) const {
  const std::byte* const stored = scales_of(index, group);
  if (stored_scale_bytes(attention_) == 2) {
    of_type(primitives_, DType::kBFloat16).widen(out, stored, kPageTokens);
  } else {
    for (int i = 0; i < kPageTokens; ++i)
      out[i] = kv::from_bits(std::to_integer<unsigned>(stored[i]) << kv::scale_shift(1));
  }
  if (static_scale > 0) primitives_.scale(out, out, static_scale, nullptr, kPageTokens);
}

// A code is a byte, so offsets in `out` are those in the page.
void CachedHead::decode(int index, float* out) const {
  const auto decode_codes =
      attention_.cache_format == CacheFormat::kFp8 ? primitives_.decode_fp8 : primitives_.decode_int8;
  const std::byte* const codes = page(index);
  float scales[kPageTokens];
  const int key_groups = for_each_group(attention_, attention_.head_dim, [&](int group, int first, int count) {
    load_scales(scales, index, group, attention_.key_scale);
    for (int64_t panel = 0; panel < kStripPanels; ++panel) {
      const int64_t at = panel * layout_.key_panel_bytes + int64_t{first} * kPanelRows;
      decode_codes(out + at, codes + at, count, scales + panel * kPanelRows, /*by_column=*/false);
    }
  });
  for_each_group(attention_, attention_.value_dim, [&](int group, int first, int count) {
    load_scales(scales, index, key_groups + group, attention_.value_scale);
    for (int64_t panel = first / kPanelRows; panel * kPanelRows < first + count; ++panel) {
      const int64_t at = layout_.values_at() + panel * layout_.value_panel_bytes;
      decode_codes(out + at, codes + at, kPageTokens, scales, /*by_column=*/true);
    }
  });
}

}  // namespace anywarp::cpu

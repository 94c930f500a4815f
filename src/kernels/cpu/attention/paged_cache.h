#pragma once

#include "core/math.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/primitives.h"

namespace anywarp::cpu {

// One KV head's part of a page. It is stored as panels (gemm/panel.h), so attention is two ordinary matmuls: the keys
// are one strip of [32 tokens, head], and the values are panels of [16 elements of the head, 32 tokens].
struct PageLayout {
  static_assert(kPageTokens == kStripRows && kHeadAlignment == kPanelRows);

  PageLayout(const Attention& attention, int64_t element_bytes);

  int64_t values_at() const { return kStripPanels * key_panel_bytes; }
  int64_t bytes() const { return values_at() + value_panels * value_panel_bytes; }

  int value_panels;
  int64_t key_panel_bytes;
  int64_t value_panel_bytes;
};

// One KV head of one sequence in the cache. In an 8-bit cache the panels hold codes, and the scales follow them:
// [groups of a key, then groups of a value][32 tokens].
class CachedHead {
 public:
  CachedHead(const Attention& attention, const Primitives& primitives, const SequenceSpan& sequence, int kv_head);

  std::byte* page(int index) const { return first_page_ + pages_[index] * page_stride_; }

  // They take [head_dim] and [value_dim] floats.
  void store_key(int position, const float* key) const;
  void store_value(int position, const float* value) const;

  // Of an 8-bit cache: writes a page to `out` as a float32 cache would hold it.
  void decode(int index, float* out) const;

 private:
  std::byte* scales_of(int index, int group) const;
  // Rounds `count` elements that share a scale. Element i's code goes to codes[place(i)].
  template <class Place>
  void quantize(int position, int group, const float* x, int count, float static_scale, std::byte* codes,
                const Place& place) const;
  void load_scales(float* out, int index, int group, float static_scale) const;

  const Attention& attention_;
  const Primitives& primitives_;
  PageLayout layout_;
  int64_t page_stride_;
  std::byte* first_page_;
  const int32_t* pages_;
};

}  // namespace anywarp::cpu

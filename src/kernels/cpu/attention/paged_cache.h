#pragma once

#include "core/math.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/primitives.h"

namespace anywarp::cpu {

// One key-value head of one sequence in the cache. Pages are stored as panels, so attention is two ordinary products:
// a page's keys are one strip of [32 tokens, head], and its values are panels of [16 elements of the head, 32 tokens].
class CachedHead {
 public:
  static_assert(kPageTokens == kStripRows && kHeadAlignment == kPanelRows);

  CachedHead(const Attention& attention, const SequenceSpan& sequence, int kv_head);

  std::byte* keys(int page) const { return first_page_ + pages_[page] * page_stride_; }
  std::byte* values(int page) const { return keys(page) + kStripPanels * key_panel_bytes_; }
  int64_t key_panel_bytes() const { return key_panel_bytes_; }
  int64_t value_panel_bytes() const { return value_panel_bytes_; }
  int value_panels() const { return value_panels_; }

  // They take [head_dim] and [value_dim] floats.
  void store_key(const TypePrimitives& type, int position, const float* key) const;
  void store_value(const TypePrimitives& type, int position, const float* value) const;

 private:
  DType dtype_;
  int head_dim_;
  int value_dim_;
  int value_panels_;
  int64_t key_panel_bytes_;
  int64_t value_panel_bytes_;
  int64_t page_stride_;
  std::byte* first_page_;
  const int32_t* pages_;
};

}  // namespace anywarp::cpu

#pragma once

#include "core/cache_format.h"
#include "core/math.h"
#include "kernels/shared/row_cache.h"
#include "ops/batch.h"

namespace anywarp::ops {

// Of a cache of plain rows; kernels/shared/row_cache.h describes its pages.
struct RowLayout {
  static constexpr int kAlignment = kv::kLatentGroup;  // of a row, and of each head in it

  static int room_for(int dim) { return static_cast<int>(round_up(dim, kAlignment)); }

  bool quantized() const { return format != CacheFormat::kAuto; }
  int64_t row_bytes() const { return quantized() ? width : width * size_of(dtype); }
  int64_t page_bytes() const {
    const int64_t scale_bytes = quantized() ? width / kv::kLatentGroup * size_of(DType::kBFloat16) : 0;
    return round_up(sparse::rows_in_page(ratio) * (row_bytes() + scale_bytes), 16);
  }

  int width = 0;  // a multiple of kAlignment
  int ratio = 1;  // positions for each row
  DType dtype = DType::kFloat32;
  CacheFormat format = CacheFormat::kAuto;
};

// Such a cache in one step. A default one stands for "absent".
struct RowCache {
  // The type of queries and results: the cache's on a GPU, whose matrix units take both, and float32 on the CPU.
  DType head_dtype() const { return pages.device().is_gpu() ? layout.dtype : DType::kFloat32; }

  sparse::CachedRows view() const {
    if (batch == nullptr) return {};
    return {.pages = pages.data<unsigned char>(),
            .sequences = batch->device_spans.data<SequenceSpan>(),
            .page_table = batch->page_table.data<int>(),
            .sequence_count = static_cast<int>(batch->spans.size()),
            .page_bytes = static_cast<int>(layout.page_bytes()),
            .row_bytes = static_cast<int>(layout.row_bytes()),
            .ratio = layout.ratio,
            .quantized = layout.quantized(),
            .fp8 = layout.format == CacheFormat::kFp8};
  }

  Tensor pages;  // uint8 [pages, page_bytes]. It may start with any content
  RowLayout layout;
  const Batch* batch = nullptr;  // of its cache group
};

}  // namespace anywarp::ops

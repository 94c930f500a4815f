#include "ops/batch.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "core/math.h"

namespace anywarp::ops {
namespace {

// Returns where the values start.
template <class T>
int append_words(std::vector<int32_t>& words, std::span<const T> values) {
  const size_t start = words.size();
  words.resize(start + values.size_bytes() / sizeof(int32_t));
  std::ranges::copy(std::as_bytes(values), reinterpret_cast<std::byte*>(words.data() + start));
  return static_cast<int>(start);
}

std::vector<RowExtras> gather_extras(std::span<const BatchItem> items, std::vector<int32_t>& lists) {
  std::vector<RowExtras> extras;
  if (std::ranges::none_of(items, &BatchItem::has_extras)) return extras;
  for (const BatchItem& item : items) {
    if (item.logit_rows == 0) continue;
    RowExtras row{.mask = item.mask.empty() ? -1 : append_words(lists, std::span(item.mask)),
                  .biases = append_words(lists, item.biases),
                  .bias_count = static_cast<int>(item.biases.size()),
                  .alternatives = item.alternatives};
    for (int i = 0; i < item.logit_rows; ++i) {
      row.scored = item.scored.empty() ? -1 : item.scored[i];
      extras.push_back(row);
    }
  }
  return extras;
}

}  // namespace

int64_t BatchBuffer::bytes_for(int64_t sequences, int64_t tokens, int64_t logit_rows, int64_t pages,
                               int64_t vocabulary) {
  return sequences * int64_t{sizeof(SequenceSpan) + sizeof(StateRows) + kMaxLogitBiases * sizeof(LogitBias)} +
         logit_rows * int64_t{sizeof(SamplingRow) + sizeof(RowExtras)} +
         (3 * tokens + logit_rows + pages + sequences * mask_words(vocabulary)) * size_of(DType::kInt32);
}

void BatchBuffer::allocate(int64_t bytes) {
  storage_->append(bytes);
  storage_->allocate();
  for (auto& staging : staging_) staging = storage_->device().allocate_staging(bytes);
}

Batch BatchBuffer::upload(std::span<const BatchItem> items) {
  Batch batch;
  std::vector<int32_t> token_ids;
  std::vector<int32_t> positions;
  std::vector<int32_t> cache_slots;
  std::vector<int32_t> logit_rows;
  std::vector<int32_t> page_table;
  std::vector<StateRows> state_rows;
  for (const BatchItem& item : items) {
    const auto count = static_cast<int>(item.tokens.size());
    require(
        count > 0 && item.logit_rows <= count && std::ssize(item.pages) >= ceil_div(item.cached + count, kPageTokens),
        "A sequence of {} + {} tokens cannot run on {} pages.", item.cached, count, item.pages.size());
    if (count == 1 && batch.decoding == std::ssize(batch.spans)) ++batch.decoding;
    batch.spans.push_back({batch.tokens, count, item.cached, static_cast<int>(page_table.size())});
    state_rows.push_back(item.state);
    batch.tokens += count;
    token_ids.insert(token_ids.end(), item.tokens.begin(), item.tokens.end());
    page_table.insert(page_table.end(), item.pages.begin(), item.pages.end());
    for (int position = item.cached; position < item.cached + count; ++position) {
      positions.push_back(position);
      cache_slots.push_back(item.pages[position / kPageTokens] * kPageTokens + position % kPageTokens);
    }
    for (int row = batch.tokens - item.logit_rows; row < batch.tokens; ++row) logit_rows.push_back(row);
    batch.sampling.insert(batch.sampling.end(), item.logit_rows, item.sampling);
  }
  batch.extras = gather_extras(items, page_table);

  Device& device = storage_->device();
  current_ = 1 - current_;
  int64_t used = 0;
  const auto put = [&](const auto& values) {
    const auto bytes = static_cast<int64_t>(std::span(values).size_bytes());
    Tensor part(storage_, used, DType::kInt32, {bytes / size_of(DType::kInt32)});
    if (!device.in_dry_run() && bytes > 0) {
      if (used + bytes > storage_->bytes()) throw Error(Status::kInternal, "A batch is larger than was planned.");
      std::memcpy(staging_[current_].get() + used, values.data(), bytes);
    }
    used += bytes;
    return part;
  };
  batch.device_spans = put(batch.spans);
  batch.token_ids = put(token_ids);
  batch.positions = put(positions);
  batch.cache_slots = put(cache_slots);
  batch.logit_rows = put(logit_rows);
  batch.state_rows = put(state_rows);
  batch.device_sampling = put(batch.sampling);
  batch.device_extras = put(batch.extras);
  batch.page_table = put(page_table);
  if (!device.in_dry_run()) device.upload(storage_->data(), staging_[current_].get(), used);
  return batch;
}

}  // namespace anywarp::ops

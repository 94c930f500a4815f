#include "ops/batch.h"

#include <algorithm>

#include "core/error.h"
#include "core/math.h"
#include "ops/rows/embedding.h"

namespace anywarp::ops {
namespace {

// Alone, a block reads about four times as fast as on a full card. So parts of four times the mean length are enough.
constexpr int kSequencesPerExtraPart = 4;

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
                  .alternatives = item.alternatives,
                  .drafts = append_words(lists, std::span(item.tokens).last(item.drafts))};
    for (int i = 0; i < item.logit_rows; ++i) {
      row.draft_count = item.penalizes_drafts() ? i : 0;
      row.scored = item.scored.empty() ? -1 : item.scored[i];
      extras.push_back(row);
    }
  }
  return extras;
}

// Empty unless an item has them.
std::vector<int32_t> gather_axis_positions(std::span<const BatchItem> items) {
  std::vector<int32_t> positions;
  if (std::ranges::all_of(items, std::ranges::empty, &BatchItem::axis_positions)) return positions;
  for (const BatchItem& item : items) {
    for (int index = 0; index < std::ssize(item.tokens) * kPositionAxes; ++index)
      positions.push_back(item.position(index / kPositionAxes, index % kPositionAxes));
  }
  return positions;
}

// Where the items' tokens lie in one cache group.
struct GroupLayout {
  std::vector<SequenceSpan> spans;
  std::vector<int32_t> cache_slots;
};

// Appends the group's tables to `page_table`.
GroupLayout lay_out_group(std::span<const BatchItem> items, int64_t group, int64_t groups,
                          std::vector<int32_t>& page_table) {
  GroupLayout layout;
  for (const BatchItem& item : items) {
    const auto count = static_cast<int>(item.tokens.size());
    const size_t length = item.pages.size() / groups;
    const std::span<const int32_t> pages = std::span(item.pages).subspan(group * length, length);
    require(count > 0 && item.logit_rows <= count && std::ssize(pages) >= ceil_div(item.cached + count, kPageTokens),
            "A sequence of {} + {} tokens cannot run on {} pages.", item.cached, count, pages.size());
    for (int draft = 0; draft <= item.drafts; ++draft)
      layout.spans.push_back({static_cast<int>(layout.cache_slots.size()) + draft, count - item.drafts,
                              item.cached + draft, static_cast<int>(page_table.size())});
    page_table.insert(page_table.end(), pages.begin(), pages.end());
    for (int position = item.cached; position < item.cached + count; ++position)
      layout.cache_slots.push_back(pages[position / kPageTokens] * kPageTokens + position % kPageTokens);
  }
  return layout;
}

}  // namespace

std::vector<KeyPart> divide_keys(std::span<const SequenceSpan> sequences) {
  constexpr int64_t kLeastKeys = 512;  // fewer take no longer than merging their results
  const auto count = static_cast<int>(sequences.size());
  const int extras = count / kSequencesPerExtraPart;
  int64_t keys = 0;
  std::vector<KeyPart> parts(count);
  for (int i = 0; i < count; ++i) {
    keys += sequences[i].cached;
    parts[i] = {.sequence = i, .count = 1};
  }
  const auto keys_of = [&](const KeyPart& part) { return sequences[part.sequence].cached / part.count; };
  for (int extra = 0; extra < extras; ++extra) {
    KeyPart& longest = *std::ranges::max_element(parts, {}, keys_of);
    if (keys_of(longest) <= std::max(3 * keys / count / 2, kLeastKeys)) break;
    ++longest.count;
  }
  for (int i = 0, before = 0; i < count; before += parts[i++].count) {
    parts[i].before = before;
    for (int index = 1; index < parts[i].count; ++index) parts.push_back({i, index, parts[i].count, before});
  }
  std::ranges::stable_sort(parts, std::greater<>(), keys_of);
  parts.resize(count + extras);
  return parts;
}

StateRows BatchItem::state_at(int token) const {
  if (token == 0 || draft_states.empty()) return state;
  return {token == 1 ? state.to : draft_states[token - 2], draft_states[token - 1]};
}

int64_t BatchBuffer::bytes_for(int64_t sequences, int64_t tokens, int64_t logit_rows, int64_t pages, int64_t vocabulary,
                               int64_t groups) {
  const int64_t spans = sequences + logit_rows;  // each draft has both
  const int64_t of_a_group = spans * int64_t{sizeof(SequenceSpan)} + (tokens + pages) * size_of(DType::kInt32);
  return groups * of_a_group + spans * int64_t{sizeof(StateRows) + 2 * sizeof(KeyPart)} +
         sequences * int64_t{kMaxLogitBiases * sizeof(LogitBias)} +
         logit_rows * int64_t{sizeof(SamplingRow) + sizeof(RowExtras)} +
         ((4 + kPositionAxes) * tokens + 2 * logit_rows + sequences * mask_words(vocabulary)) * size_of(DType::kInt32);
}

void BatchBuffer::allocate(int64_t bytes, int batches_in_flight) {
  storage_->append(bytes);
  storage_->allocate();
  staging_.resize(batches_in_flight);
  for (auto& staging : staging_) staging = storage_->device().allocate_staging(bytes);
}

std::vector<Batch> BatchBuffer::upload(std::span<const BatchItem> items, int64_t groups) {
  std::vector<int32_t> page_table;
  std::vector<GroupLayout> layouts;
  layouts.reserve(groups);
  for (int64_t group = 0; group < groups; ++group) layouts.push_back(lay_out_group(items, group, groups, page_table));

  Batch batch;
  std::vector<int32_t> token_ids;
  std::vector<int32_t> next_ids;
  std::vector<int32_t> positions;
  std::vector<int32_t> logit_rows;
  std::vector<StateRows> state_rows;
  for (const BatchItem& item : items) {
    const auto count = static_cast<int>(item.tokens.size());
    const bool decodes = item.decodes() && batch.decoding == batch.tokens;
    require(item.drafts == 0 || (decodes && item.logit_rows == count),
            "Drafts must follow one token, before any prompt.");
    if (decodes && batch.drafts == 0) ++batch.first_draft;
    batch.decoding += decodes ? count : 0;
    batch.drafts += item.drafts;
    for (int token = 0; token <= item.drafts; ++token) state_rows.push_back(item.state_at(token));
    batch.tokens += count;
    token_ids.insert(token_ids.end(), item.tokens.begin(), item.tokens.end());
    next_ids.insert(next_ids.end(), item.tokens.begin() + 1, item.tokens.end());
    next_ids.push_back(item.next_token);
    for (int token = 0; token < count; ++token) positions.push_back(item.position(token));
    for (int row = 0; row < item.logit_rows; ++row) {
      const int token = batch.tokens - item.logit_rows + row;
      next_ids[token] = last_token_of(static_cast<int>(logit_rows.size()));
      logit_rows.push_back(token);
      batch.sampling.emplace_back(item.sampling).position += row;
    }
  }
  batch.extras = gather_extras(items, page_table);

  Device& device = storage_->device();
  std::byte* const staging = staging_.empty() ? nullptr : staging_[uploads_++ % staging_.size()].get();
  int64_t used = 0;
  const auto put = [&](const auto& values) {
    const auto bytes = static_cast<int64_t>(std::span(values).size_bytes());
    Tensor part(storage_, used, DType::kInt32, {bytes / size_of(DType::kInt32)});
    device.execute([&] {
      if (used + bytes > storage_->bytes()) throw Error(Status::kInternal, "A batch is larger than was planned.");
      std::ranges::copy(std::as_bytes(std::span(values)), staging + used);
    });
    used += bytes;
    return part;
  };
  batch.token_ids = put(token_ids);
  batch.next_ids = put(next_ids);
  batch.positions = put(positions);
  if (batch.drafts > 0) batch.no_slots = put(std::vector<int32_t>(batch.tokens, -1));
  if (const std::vector<int32_t> on_axes = gather_axis_positions(items); !on_axes.empty())
    batch.axis_positions = put(on_axes).reshape({batch.tokens, kPositionAxes});
  batch.logit_rows = put(logit_rows);
  batch.state_rows = put(state_rows);
  if (batch.decoding >= kSequencesPerExtraPart && batch.decoding <= kMaxPartedSequences)
    batch.key_parts = put(divide_keys(std::span(layouts[0].spans).first(batch.decoding)));
  batch.device_sampling = put(batch.sampling);
  batch.device_extras = put(batch.extras);
  used += static_cast<int64_t>((logit_rows.size() - batch.extras.size()) * sizeof(RowExtras));  // their room, if absent
  std::vector<Batch> batches(groups, batch);
  for (int64_t group = 0; group < groups; ++group) {
    batches[group].device_spans = put(layouts[group].spans);
    batches[group].cache_slots = put(layouts[group].cache_slots);
    batches[group].spans = std::move(layouts[group].spans);
  }
  const Tensor tables = put(page_table);
  for (Batch& of_a_group : batches) of_a_group.page_table = tables;
  device.upload(storage_->data(), staging, used);
  return batches;
}

}  // namespace anywarp::ops

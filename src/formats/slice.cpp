#include "formats/slice.h"

#include <algorithm>
#include <numeric>

#include "core/math.h"
#include "formats/elements.h"

namespace anywarp {
namespace {

// Takes `wanted` of the runs laid end to end, each `scale` times as long. Calls visit(piece, how much came before).
template <class Visit>
void for_each_piece(const std::vector<Run>& runs, int64_t scale, Run wanted, const Visit& visit) {
  int64_t start = 0;
  for (const Run run : runs) {
    const int64_t first = std::max(wanted.first, start);
    const int64_t end = std::min(wanted.first + wanted.count, start + run.count * scale);
    if (first < end) visit(Run{run.first * scale + first - start, end - first}, first - wanted.first);
    start += run.count * scale;
  }
}

// Where a cut falls inside a span, the spans become shorter and their scales are repeated, which loses nothing.
int span_after(const std::vector<Run>& columns, int64_t span, int64_t whole_columns) {
  if (span >= whole_columns) return static_cast<int>(total_of(columns));
  for (const Run& run : columns) span = std::gcd(std::gcd(span, run.first), &run == &columns.back() ? 0 : run.count);
  return static_cast<int>(std::min(span, total_of(columns)));
}

// Those columns of all rows of `from` go to `to`, at that row and column.
void copy_columns(const QuantRows& from, Run columns, QuantRows& to, int64_t to_row, int64_t to_column) {
  const int64_t span = to.type.span;
  const int64_t group = to.type.group;
  for (int64_t row = 0; row < from.rows; ++row, ++to_row) {
    const int64_t source = row * from.cols + columns.first;
    const int64_t target = to_row * to.cols + to_column;
    const auto copy = [&](auto part, int64_t item_columns) {
      if (item_columns == 0 || (to.*part).empty()) return;
      std::copy_n(&(from.*part)[source / item_columns], columns.count / item_columns,
                  &(to.*part)[target / item_columns]);
    };
    copy(&QuantRows::codes, 1);
    copy(&QuantRows::chunks, kQuantChunk);
    copy(&QuantRows::sub_scales, group);
    copy(&QuantRows::sub_mins, group);
    for (int64_t done = 0; done < columns.count; done += span) {
      const int64_t from_span = row * from.spans() + (columns.first + done) / from.type.span;
      const int64_t to_span = to_row * to.spans() + (to_column + done) / span;
      to.scales[to_span] = from.scales[from_span];
      if (!to.mins.empty()) to.mins[to_span] = from.mins[from_span];
    }
  }
}

}  // namespace

int64_t total_of(const std::vector<Run>& runs) {
  return std::accumulate(runs.begin(), runs.end(), int64_t{0}, [](int64_t sum, Run run) { return sum + run.count; });
}

Slice::Slice(const Checkpoint& checkpoint, StoredTensor whole, SliceRuns cut)
    : checkpoint_(&checkpoint), whole_(std::move(whole)), own_(whole_), cut_(std::move(cut)) {
  if (!cut_.rows.empty()) own_.shape[0] = total_of(cut_.rows);
  if (cut_.columns.empty()) return;
  own_.shape[1] = total_of(cut_.columns);
  own_.column_order.clear();
  if (own_.quant) own_.quant->span = span_after(cut_.columns, own_.quant->span, whole_.shape[1]);
}

void Slice::read(int64_t first, int64_t count, void* out, DType dtype) const {
  check_elements(own_, first, count);
  const auto copy = [&](Run piece, int64_t done) {
    checkpoint_->read(whole_, piece.first, piece.count, static_cast<std::byte*>(out) + done * size_of(dtype), dtype);
  };
  const int64_t row_elements =
      std::accumulate(own_.shape.begin() + 1, own_.shape.end(), int64_t{1}, std::multiplies<>());
  if (!cut_.rows.empty()) return for_each_piece(cut_.rows, row_elements, {first, count}, copy);
  if (cut_.columns.empty()) return copy({first, count}, 0);
  for (int64_t row = first / row_elements; row < ceil_div(first + count, row_elements); ++row) {
    for_each_piece(cut_.columns, 1, {first - row * row_elements, count}, [&](Run piece, int64_t done) {
      copy({row * whole_.shape[1] + piece.first, piece.count}, done);
    });
  }
}

void Slice::read_quantized(int64_t first, int64_t count, QuantRows& out) const {
  check_rows(own_, first, count);
  if (cut_.columns.empty() && cut_.rows.size() <= 1)
    return checkpoint_->read_quantized(whole_, (cut_.rows.empty() ? 0 : cut_.rows[0].first) + first, count, out);
  out.reshape(own_.quant.value(), count, own_.shape[1]);
  QuantRows part;
  for_each_piece(cut_.rows, 1, {first, count}, [&](Run rows, int64_t done) {
    checkpoint_->read_quantized(whole_, rows.first, rows.count, part);
    copy_columns(part, {0, part.cols}, out, done, 0);
  });
  for_each_piece(cut_.columns, 1, {0, out.cols}, [&](Run columns, int64_t done) {
    const int64_t start = checkpoint_->read_quantized_columns(whole_, first, count, columns.first, columns.count, part);
    copy_columns(part, {columns.first - start, columns.count}, out, 0, done);
  });
}

}  // namespace anywarp

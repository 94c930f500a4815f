// The models' tests cover these ops in whole layers, but with short contexts and narrow heads. Here they have the real
// ones, over caches that the test writes itself.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/system.h"
#include "ops/sparse/indexer.h"
#include "ops/sparse/sparse_attention.h"
#include "support/devices.h"
#include "support/values.h"

namespace anywarp::test {
namespace {

class SparseOps : public OnEachDevice {
 protected:
  void SetUp() override {
    const std::string& label = GetParam().label;
    if (GetParam().device.starts_with("sim:") && label != "sim_gfx928" && !environment("ANYWARP_TEST_FULL"))
      GTEST_SKIP() << "only in `make test-full`";
    OnEachDevice::SetUp();
  }

  // Sequences of so many cached and new tokens. They have one history, whose pages lie backwards.
  ops::Batch batch_of(const std::vector<std::pair<int, int>>& sequences) {
    int longest = 0;
    for (const auto& [cached, count] : sequences) longest = std::max(longest, cached + count);
    pages_.resize(ceil_div(longest, kPageTokens));
    std::iota(pages_.rbegin(), pages_.rend(), 0);
    std::vector<ops::BatchItem> items;
    positions_.clear();
    for (const auto& [cached, count] : sequences) {
      items.push_back({.tokens = std::vector<int32_t>(count), .cached = cached, .pages = pages_});
      for (int i = 0; i < count; ++i) positions_.push_back(cached + i);
    }
    buffer_.emplace(device()).allocate(1 << 16);
    return buffer_.value().upload(items);
  }

  // rows: [any, layout.width]. The rest of the cache is NaN.
  ops::RowCache cache_of(const Floats& rows, const ops::RowLayout& layout, const ops::Batch& batch) {
    std::vector<std::byte> bytes(pages_.size() * layout.page_bytes(), std::byte{0xff});
    for (int64_t row = 0; row < std::ssize(rows) / layout.width; ++row) {
      const int64_t last = (row + 1) * layout.ratio - 1;
      const int64_t at =
          pages_[last / kPageTokens] * layout.page_bytes() + last % kPageTokens / layout.ratio * layout.row_bytes();
      convert(&bytes[at], layout.dtype, &rows[row * layout.width], DType::kFloat32, layout.width);
    }
    const Tensor pages = Tensor::empty(device(), DType::kUInt8, {std::ssize(pages_), layout.page_bytes()});
    pages.upload(bytes.data());
    return {pages, layout, &batch};
  }

  int length() const { return std::ranges::max(positions_) + 1; }

  static Floats part_of(const Floats& rows, int64_t first, int64_t count) {
    return {rows.begin() + first, rows.begin() + first + count};
  }

  // Small integers, so that every device finds the same scores exactly, and many are equal.
  void check_indexer(int heads, int dim, int ratio, int budget, const std::vector<std::pair<int, int>>& sequences) {
    const auto integers = [](int64_t count) {
      Floats values = random_floats(count, DType::kFloat32, 0.5F);
      for (float& value : values) value = std::round(value);
      return values;
    };
    const ops::Batch batch = batch_of(sequences);
    const int64_t tokens = batch.tokens;
    const Floats queries = integers(tokens * heads * dim);
    const Floats weights = integers(tokens * heads);
    const Floats keys = integers(int64_t{length()} / ratio * dim);
    const ops::RowCache cache = cache_of(keys, {dim, ratio, DType::kBFloat16}, batch);
    const ops::IndexerInputs inputs{to_device(device(), cache.head_dtype(), {tokens, heads, dim}, queries),
                                    to_device(device(), DType::kFloat32, {tokens, heads}, weights), cache, length()};
    const Tensor choice = poisoned(device(), DType::kInt32, {tokens, budget});
    run([&](Workspace& workspace) { ops::choose_spans(workspace, choice, inputs); });
    const std::vector<int32_t> chosen = ints_of(choice);
    for (int64_t token = 0; token < tokens; ++token) {
      const int64_t spans = (positions_[token] + 1) / ratio;
      if (spans <= budget) continue;
      EXPECT_EQ(std::vector(chosen.begin() + token * budget, chosen.begin() + (token + 1) * budget),
                reference::choose_spans(part_of(queries, token * heads * dim, int64_t{heads} * dim),
                                        part_of(weights, token * heads, heads), part_of(keys, 0, spans * dim), budget))
          << "at position " << positions_[token];
    }
  }

  // Each token chooses every second span.
  void check_attention(const ops::SparseHeads& heads, bool has_sinks) {
    constexpr DType kType = DType::kBFloat16;
    const sparse::KeyPattern& pattern = heads.pattern;
    const ops::Batch batch = batch_of({{0, 1}, {2 * pattern.budget * pattern.ratio + 70, 1}, {5, 2}});
    const int64_t tokens = batch.tokens;
    const int width = heads.row_width();
    const Floats rows = random_floats(int64_t{length()} * width, kType);
    const Floats pooled = random_floats(int64_t{length()} / pattern.ratio * width, kType);
    const Floats queries = random_floats(tokens * heads.heads * (heads.dim + heads.extra_dim), kType);
    const Floats sinks = has_sinks ? random_floats(heads.heads, DType::kFloat32, 2) : Floats();
    std::vector<int32_t> choice(tokens * pattern.budget);
    for (size_t i = 0; i < choice.size(); ++i) choice[i] = static_cast<int32_t>(i % pattern.budget * 2);

    const ops::RowCache cache = cache_of(rows, {width, 1, kType}, batch);
    const Tensor whole =
        to_device(device(), cache.head_dtype(), {tokens, heads.heads, heads.dim + heads.extra_dim}, queries);
    const ops::SparseInputs inputs{whole.slice(2, 0, heads.dim),
                                   heads.extra_dim > 0 ? whole.slice(2, heads.dim, heads.extra_dim) : Tensor(),
                                   cache,
                                   cache_of(pooled, {width, pattern.ratio, kType}, batch),
                                   to_device(device(), choice).reshape({tokens, pattern.budget}),
                                   has_sinks ? to_device(device(), DType::kFloat32, {heads.heads}, sinks) : Tensor()};
    const Tensor out = poisoned(device(), cache.head_dtype(), {tokens, heads.heads, heads.dim});
    run([&](Workspace& workspace) { ops::sparse_attention(workspace, out, inputs, heads); });

    Floats expected;
    const int64_t token_floats = std::ssize(queries) / tokens;
    for (int64_t token = 0; token < tokens; ++token) {
      const Floats own =
          reference::sparse_attention(part_of(queries, token * token_floats, token_floats),
                                      rows_seen(positions_[token], pattern, rows, pooled, width), sinks, heads);
      expected.insert(expected.end(), own.begin(), own.end());
    }
    EXPECT_TRUE(agrees(floats_of(out), expected, heads.dim, cache.head_dtype()));
  }

 private:
  static Floats rows_seen(int position, const sparse::KeyPattern& pattern, const Floats& rows, const Floats& pooled,
                          int64_t width) {
    Floats seen;
    const auto add = [&](const Floats& from, int64_t first, int64_t count) {
      seen.insert(seen.end(), from.begin() + first * width, from.begin() + (first + count) * width);
    };
    const int spans = (position + 1) / pattern.ratio;
    for (int64_t i = 0; i < std::min(spans, pattern.budget); ++i) {
      const int64_t span = spans > pattern.budget ? 2 * i : i;
      pattern.pooled ? add(pooled, span, 1) : add(rows, span * pattern.ratio, pattern.ratio);
    }
    const int recent = pattern.window > 0 ? std::min(pattern.window, position + 1) : (position + 1) % pattern.ratio;
    add(rows, position + 1 - recent, recent);
    return seen;
  }

  std::optional<ops::BatchBuffer> buffer_;
  std::vector<int32_t> pages_;
  std::vector<int> positions_;
};

INSTANTIATE_TEST_SUITE_P(On, SparseOps, testing::ValuesIn(device_cases()),
                         [](const auto& which) { return which.param.label; });

// One token, whose scores many blocks share; and more tokens than the scratch has rows for.
TEST_P(SparseOps, TheIndexerListsTheBestOfALongContext) {
  check_indexer(17, 32, 1, 2048, {{9000, 1}});
  check_indexer(17, 32, 1, 7, {{0, 1}, {4500, 1}, {4400, 2}, {0, 9}});
  check_indexer(17, 32, 1, 50, {{100, 70}});
  if (GetParam().device.starts_with("sim:") && !environment("ANYWARP_TEST_FULL")) return;
  check_indexer(64, 128, 4, 512, {{2050, 1}, {2051, 1}, {3000, 3}});
}

TEST_P(SparseOps, AttentionAtThePublishedWidths) {
  const auto heads = [](ops::SparseHeads sizes) {
    sizes.scale = 2 / std::sqrt(static_cast<float>(sizes.dim));
    return sizes;
  };
  check_attention(heads({.heads = 17, .dim = 512, .extra_dim = 64, .pattern = {.budget = 100}}), false);
  check_attention(heads({.heads = 8, .dim = 512, .pattern = {4, 21, true, 128}}), true);
  if (GetParam().device.starts_with("sim:") && !environment("ANYWARP_TEST_FULL")) return;
  check_attention(heads({.heads = 24, .kv_heads = 2, .dim = 256, .own_values = true, .pattern = {4, 20}}), false);
  if (!device().is_gpu()) check_attention(heads({.heads = 128, .dim = 512, .pattern = {.budget = 40}}), true);
}

}  // namespace
}  // namespace anywarp::test

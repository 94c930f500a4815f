// The reference forms every head's keys and values, as the model is defined, where the op absorbs them.
#include "ops/attention/latent_attention.h"

#include <cmath>
#include <numeric>

#include "ops/attention/rope.h"
#include "ops/gemm/linear.h"
#include "ops/rows/copy.h"
#include "support/devices.h"
#include "support/scattered_pages.h"

namespace anywarp::test {
namespace {

class LatentAttentionOp : public OnEachDevice {
 protected:
  // Each step names sequences, and how many tokens they add.
  void check(ops::LatentHeads heads, DType dtype, const std::vector<std::vector<std::pair<int, int>>>& steps) {
    const int dim = heads.plain_dim + heads.rotary_dim;
    heads.value_dim = dim;  // as the reference has one size for both
    heads.scale = 1 / std::sqrt(static_cast<float>(dim));
    const float size = 1 / std::sqrt(static_cast<float>(heads.rank));
    keys_ = random_floats(int64_t{heads.heads} * heads.plain_dim * heads.rank, dtype, size);
    values_ = random_floats(int64_t{heads.heads} * dim * heads.rank, dtype, size);
    gain_ = random_floats(heads.rank, DType::kFloat32, 0.3F, 1);
    const Floats transposed = reference::copy(keys_, 0, {heads.heads, heads.rank, heads.plain_dim},
                                              {int64_t{heads.plain_dim} * heads.rank, 1, heads.rank});
    const ops::Norm norm{to_device(device(), DType::kFloat32, {heads.rank}, gain_), kEps};
    ops::LatentInputs inputs{.norm = norm,
                             .keys = matrix_on(device(), dtype, heads.plain_dim, transposed, false, heads.heads),
                             .values = matrix_on(device(), dtype, heads.rank, values_, false, heads.heads)};
    const Tensor cache = poisoned(device(), dtype, {ScatteredPages::kCount, heads.page_elements(device())});
    ops::BatchBuffer buffer(device());
    buffer.allocate(1 << 16);
    std::map<int, History> histories;
    ScatteredPages pool;
    for (const auto& step : steps) {
      std::vector<ops::BatchItem> items;
      Token all;
      for (const auto& [sequence, count] : step) {
        History& history = histories[sequence];
        pool.extend(history.pages, history.length + count);
        items.push_back({.tokens = std::vector<int32_t>(count), .cached = history.length, .pages = history.pages});
        for (int i = 0; i < count; ++i) add_token(all, history, heads);
      }
      const ops::Batch batch = buffer.upload(items);
      const auto rows = [&](const Floats& values) {
        return to_device(device(), DType::kFloat32, {batch.tokens, std::ssize(values) / batch.tokens}, values);
      };
      inputs.queries = rows(all.queries);
      inputs.compressed = rows(all.compressed);
      inputs.angles = rows(all.angles);
      const Tensor out = poisoned(device(), DType::kFloat32, {batch.tokens, int64_t{heads.heads} * dim});
      run([&](Workspace& workspace) { ops::latent_attention(workspace, out, inputs, heads, cache, batch); });
      EXPECT_TRUE(agrees(floats_of(out), all.expected, out.size(1), dtype))
          << "rank " << heads.rank << ' ' << dtype << ", step " << &step - steps.data();
    }
  }

 private:
  static constexpr float kEps = 0.1F;

  struct History {
    std::vector<int32_t> pages;
    Floats keys;
    Floats values;
    int length = 0;
  };

  struct Token {
    Floats queries;
    Floats compressed;
    Floats angles;
    Floats expected;
  };

  static void extend(Floats& to, std::span<const float> more) { to.insert(to.end(), more.begin(), more.end()); }

  void add_token(Token& all, History& history, const ops::LatentHeads& heads) const {
    const int64_t dim = heads.value_dim;
    const Floats queries = random_floats(heads.heads * dim);
    const Floats compressed = random_floats(heads.rank + heads.rotary_dim);
    const int32_t position = history.length++;
    const Floats angles = reference::rotary_angles({&position, 1}, Floats(heads.rotary_dim / 2, 0.3F), 1);
    const auto rotated = [&](const Floats& from, int64_t first) {
      const Shape strides = heads.interleaved ? Shape{1, 2} : Shape{heads.rotary_dim / 2, 1};
      return reference::rope(reference::copy(from, first, {2, heads.rotary_dim / 2}, strides), angles, 1,
                             heads.rotary_dim);
    };
    const Floats latent = reference::rms_norm({compressed.begin(), compressed.begin() + heads.rank}, gain_, kEps);
    const Floats keys = reference::linear(latent, keys_, heads.rank);
    Floats whole_queries;
    for (int64_t head = 0; head < heads.heads; ++head) {
      extend(history.keys, std::span(keys).subspan(head * heads.plain_dim, heads.plain_dim));
      extend(history.keys, rotated(compressed, heads.rank));
      extend(whole_queries, std::span(queries).subspan(head * dim, heads.plain_dim));
      extend(whole_queries, rotated(queries, head * dim + heads.plain_dim));
    }
    extend(history.values, reference::linear(latent, values_, heads.rank));
    extend(all.expected, reference::attention(whole_queries, history.keys, history.values,
                                              {heads.heads, heads.heads, heads.value_dim}));
    extend(all.queries, queries);
    extend(all.compressed, compressed);
    extend(all.angles, angles);
  }

  Floats keys_;
  Floats values_;
  Floats gain_;
};
INSTANTIATE_TEST_SUITE_P(On, LatentAttentionOp, testing::ValuesIn(device_cases()),
                         [](const auto& which) { return which.param.label; });

TEST_P(LatentAttentionOp, MixedBatchesAtTheRealRankAndAtAwkwardSizes) {
  const std::vector<std::vector<std::pair<int, int>>> steps = {
      {{0, 1}, {1, 31}, {2, 34}}, {{0, 1}, {1, 1}, {2, 1}}, {{1, 1}, {0, 5}}, {{2, 1}}};
  const bool simulated = GetParam().device.starts_with("sim:");
  if (simulated && !environment("ANYWARP_TEST_FULL") && GetParam().device != "sim:sm_90")
    GTEST_SKIP() << "only in `make test-full`";
  check({.heads = 2, .rank = 512, .plain_dim = 16, .rotary_dim = 64}, DType::kBFloat16, steps);
  if (simulated) return;
  for (const DType dtype : dtypes())
    check({.heads = 19, .rank = 42, .plain_dim = 7, .rotary_dim = 10, .interleaved = false}, dtype, steps);
}

}  // namespace
}  // namespace anywarp::test

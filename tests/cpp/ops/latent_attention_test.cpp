// The reference forms every head's keys and values, as the model is defined, where the op mostly absorbs them.
#include "ops/attention/latent_attention.h"

#include <cmath>
#include <numeric>

#include "device/gpu/gpu_device.h"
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
  void check(ops::LatentHeads heads, DType dtype, const std::vector<std::vector<std::pair<int, int>>>& steps,
             ops::KvCache cache = {}) {
    const int dim = heads.plain_dim + heads.rotary_dim;
    if (heads.value_dim == 0) heads.value_dim = dim;
    heads.scale = 1 / std::sqrt(static_cast<float>(dim));
    const float size = 1 / std::sqrt(static_cast<float>(heads.rank));
    keys_ = random_floats(int64_t{heads.heads} * heads.plain_dim * heads.rank, dtype, size);
    values_ = random_floats(int64_t{heads.heads} * heads.value_dim * heads.rank, dtype, size);
    gain_ = random_floats(heads.rank, DType::kFloat32, 0.3F, 1);
    const Floats transposed = reference::copy(keys_, 0, {heads.heads, heads.rank, heads.plain_dim},
                                              {int64_t{heads.plain_dim} * heads.rank, 1, heads.rank});
    const ops::Norm norm{to_device(device(), DType::kFloat32, {heads.rank}, gain_), kEps};
    ops::LatentInputs inputs{.norm = norm,
                             .keys = matrix_on(device(), dtype, heads.plain_dim, transposed, false, heads.heads),
                             .values = matrix_on(device(), dtype, heads.rank, values_, false, heads.heads),
                             .expansion_bytes = 300 << 10};  // two heads of a prompt of 150
    cache.pages =
        poisoned(device(), DType::kUInt8, {ScatteredPages::kCount, heads.page_bytes(device(), dtype, cache.format)});
    cache.dtype = dtype;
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
        for (int i = 0; i < count; ++i) add_token(all, history, heads, cache);
      }
      const ops::Batch batch = buffer.upload(items);
      const auto rows = [&](const Floats& values) {
        return to_device(device(), DType::kFloat32, {batch.tokens, std::ssize(values) / batch.tokens}, values);
      };
      inputs.queries = rows(all.queries);
      inputs.compressed = rows(all.compressed);
      inputs.angles = rows(all.angles);
      const Tensor out = poisoned(device(), DType::kFloat32, {batch.tokens, int64_t{heads.heads} * heads.value_dim});
      run([&](Workspace& workspace) { ops::latent_attention(workspace, out, inputs, heads, cache, batch); });
      // A rare element of an 8-bit cache rounds to the next code, so there the bound is for a whole step.
      EXPECT_TRUE(agrees(floats_of(out), all.expected, cache.quantized() ? out.count() : out.size(1), dtype))
          << "rank " << heads.rank << ' ' << dtype << ' ' << cache.format << ", step " << &step - steps.data();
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

  void add_token(Token& all, History& history, const ops::LatentHeads& heads, const ops::KvCache& cache) const {
    const int dim = heads.plain_dim + heads.rotary_dim;
    const Floats queries = random_floats(int64_t{heads.heads} * dim);
    const Floats compressed = random_floats(heads.rank + heads.rotary_dim);
    const int32_t position = history.length++;
    const Floats angles = reference::rotary_angles({&position, 1}, Floats(heads.rotary_dim / 2, 0.3F), 1);
    const auto rotated = [&](const Floats& from, int64_t first) {
      const Shape strides = heads.interleaved ? Shape{1, 2} : Shape{heads.rotary_dim / 2, 1};
      return reference::rope(reference::copy(from, first, {2, heads.rotary_dim / 2}, strides), angles, 1,
                             heads.rotary_dim);
    };
    const auto as_cached = [&](const Floats& x) {
      return cache.quantized() ? reference::quantize_cached(x, std::ssize(x), 32, cache.format, cache.key_scale) : x;
    };
    const Floats latent =
        as_cached(reference::rms_norm({compressed.begin(), compressed.begin() + heads.rank}, gain_, kEps));
    const Floats keys = reference::linear(latent, keys_, heads.rank);
    Floats whole_queries;
    for (int64_t head = 0; head < heads.heads; ++head) {
      extend(history.keys, std::span(keys).subspan(head * heads.plain_dim, heads.plain_dim));
      extend(history.keys, as_cached(rotated(compressed, heads.rank)));
      extend(whole_queries, std::span(queries).subspan(head * dim, heads.plain_dim));
      extend(whole_queries, rotated(queries, head * dim + heads.plain_dim));
    }
    // The reference has one size for keys and values, so the values are padded.
    const Floats values = reference::linear(latent, values_, heads.rank);
    for (int64_t head = 0; head < heads.heads; ++head) {
      extend(history.values, std::span(values).subspan(head * heads.value_dim, heads.value_dim));
      extend(history.values, Floats(dim - heads.value_dim));
    }
    const Floats padded =
        reference::attention(whole_queries, history.keys, history.values, {heads.heads, heads.heads, dim});
    extend(all.expected, reference::copy(padded, 0, {heads.heads, heads.value_dim}, {dim, 1}));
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

// Alone, beside short sequences, and going on from the middle of a page. The last step has no room for even one head.
TEST_P(LatentAttentionOp, LongPromptsFormTheirKeysAndValues) {
  const bool thorough = !GetParam().device.starts_with("sim:") || environment("ANYWARP_TEST_FULL");
  if (!thorough && GetParam().label != "sim_gfx928" && GetParam().label != "emulated_gfx1100")
    GTEST_SKIP() << "only in `make test-full`";
  const ops::LatentHeads heads{.heads = 3, .rank = 128, .plain_dim = 128, .rotary_dim = 64, .value_dim = 128};
  check(heads, DType::kBFloat16, {{{0, 150}}, {{2, 1}, {0, 131}, {1, 9}}});
  if (!thorough) return;
  check({.heads = 2, .rank = 512, .plain_dim = 192, .rotary_dim = 64, .value_dim = 256}, DType::kFloat16,
        {{{0, 129}, {1, 140}}, {{0, 200}}}, {.format = CacheFormat::kInt8});
}

TEST_P(LatentAttentionOp, EightBitCaches) {
  const std::vector<std::vector<std::pair<int, int>>> steps = {{{0, 1}, {1, 35}}, {{0, 1}, {1, 1}}};
  if (GetParam().device.starts_with("sim:") && !environment("ANYWARP_TEST_FULL") && GetParam().label != "sim_sm_90" &&
      GetParam().label != "sim_gfx928")
    GTEST_SKIP() << "only in `make test-full`";
  const ops::LatentHeads real{.heads = 2, .rank = 512, .plain_dim = 16, .rotary_dim = 64};
  const ops::LatentHeads awkward{.heads = 19, .rank = 42, .plain_dim = 7, .rotary_dim = 10, .interleaved = false};
  check(real, DType::kFloat16, steps, {.format = CacheFormat::kInt8});
  check(awkward, DType::kFloat16, steps, {.format = CacheFormat::kFp8});
  check(awkward, DType::kFloat16, steps, {.format = CacheFormat::kFp8, .key_scale = 0.0043F});
  for (const ops::LatentHeads& heads : {real, awkward})
    EXPECT_LE(100 * heads.page_bytes(device(), DType::kFloat16, CacheFormat::kInt8),
              56 * heads.page_bytes(device(), DType::kFloat16, CacheFormat::kAuto));
}

// DeepSeek's latents. Moore Threads' mp_21 has 28 KiB.
TEST(LatentAttention, TooLittleSharedMemoryGetsAdviceThatWorks) {
  const auto attend = [](int shared_kib, DType dtype) {
    GpuDevice gpu("card", "", {.warp_size = 32, .cores = 8, .shared_bytes = shared_kib << 10}, {}, nullptr);
    Workspace workspace(gpu);
    gpu.dry_run([&] {
      const auto floats = [&](const Shape& shape) { return workspace.take(DType::kFloat32, shape); };
      const ops::LatentHeads heads{.heads = 1, .rank = 512, .plain_dim = 128, .rotary_dim = 64, .value_dim = 128};
      const auto storage = std::make_shared<Storage>(gpu);
      const ops::Norm norm{floats({512})};
      const ops::LatentInputs inputs{floats({1, 192}),           floats({1, 576}),          floats({1, 64}), norm,
                                     {storage, dtype, 512, 128}, {storage, dtype, 128, 512}};
      const ops::KvCache cache{workspace.take(DType::kUInt8, {1, heads.page_bytes(gpu, dtype, CacheFormat::kAuto)}),
                               dtype};
      const ops::BatchItem item{.tokens = {0}, .pages = {0}};
      ops::latent_attention(workspace, floats({1, 128}), inputs, heads, cache,
                            ops::BatchBuffer(gpu).upload({&item, 1}));
    });
  };
  EXPECT_TRUE(refuses(Status::kUnsupported, "--device cpu", [&] { attend(28, DType::kBFloat16); }));
  EXPECT_TRUE(refuses(Status::kUnsupported, "--device cpu", [&] { attend(28, DType::kFloat32); }));
  EXPECT_TRUE(refuses(Status::kUnsupported, "16-bit --dtype", [&] { attend(64, DType::kFloat32); }));
  EXPECT_NO_THROW(attend(64, DType::kBFloat16));
}

}  // namespace
}  // namespace anywarp::test

#include "ops/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/system.h"
#include "ops/attention/rope.h"
#include "ops/rows/copy.h"
#include "ops/rows/rms_norm.h"
#include "support/devices.h"
#include "support/scattered_pages.h"

namespace anywarp::test {
namespace {

// What the reference needs to know of a sequence.
struct Context {
  std::vector<int32_t> pages;
  Floats keys;  // in the type of the cache
  Floats values;
  int length = 0;
};

using Steps = std::vector<std::vector<std::pair<int, int>>>;  // each step: sequences, and how many tokens they add

void append(Floats& to, const Floats& more) { to.insert(to.end(), more.begin(), more.end()); }

// Turns the rotary part of each head of x: [tokens, heads, head_dim], and leaves every element in its place.
Floats rotated(Floats x, const Floats& angles, const ops::AttentionHeads& heads) {
  const int64_t half = heads.rotary_dim / 2;
  const int64_t token_heads = std::ssize(x) / heads.head_dim / (std::ssize(angles) / heads.rotary_dim);
  for (int64_t head = 0; head < std::ssize(x) / heads.head_dim; ++head) {
    const float* const cosines = &angles[head / token_heads * heads.rotary_dim];
    for (int64_t i = 0; i < half; ++i) {
      float& low = x[head * heads.head_dim + (heads.interleaved ? 2 * i : i)];
      float& high = (&low)[heads.interleaved ? 1 : half];
      std::tie(low, high) =
          std::pair(low * cosines[i] - high * cosines[half + i], high * cosines[i] + low * cosines[half + i]);
    }
  }
  return x;
}

class AttentionOp : public OnEachDevice {
 protected:
  // The cache starts as NaN, and its pages are handed out in no order. Page 0 stays NaN. It, or -1, takes the place of
  // the pages that a window has left behind.
  void check(const ops::AttentionHeads& heads, bool norms, DType dtype, const Steps& steps) {
    const int dim = heads.head_dim;
    const Tensor cache = poisoned(device(), dtype, {ScatteredPages::kCount, heads.page_elements()});
    const Floats q_gain = random_floats(dim, DType::kFloat32, 0.3F, 1);
    const Floats k_gain = random_floats(dim, DType::kFloat32, 0.3F, 1);
    const Floats frequencies = random_floats(heads.rotary_dim / 2, DType::kFloat32, 0.1F, 0.3F);
    const int query_heads = heads.gated ? 2 * heads.heads : heads.heads;
    ops::AttentionInputs inputs{.eps = 0.1F};
    if (norms) {
      inputs.q_gain = to_device(device(), DType::kFloat32, {dim}, q_gain);
      inputs.k_gain = to_device(device(), DType::kFloat32, {dim}, k_gain);
    }
    ops::BatchBuffer buffer(device());
    buffer.allocate(1 << 16);
    std::map<int, Context> contexts;
    ScatteredPages pool;

    for (const auto& step : steps) {
      std::vector<ops::BatchItem> items;
      Floats qkv;
      Floats angles;
      Floats expected;
      for (const auto& [sequence, count] : step) {
        Context& context = contexts[sequence];
        pool.extend(context.pages, context.length + count);
        if (heads.window > 0)
          std::fill_n(context.pages.begin(), std::max(context.length - heads.window + 1, 0) / kPageTokens,
                      -(sequence + count) % 2);
        items.push_back({.tokens = std::vector<int32_t>(count), .cached = context.length, .pages = context.pages});
        std::vector<int32_t> positions(count);
        std::iota(positions.begin(), positions.end(), context.length);
        context.length += count;

        const Floats raw = random_floats(count * heads.qkv_width(), DType::kFloat32, 1.2F);
        const Floats turns = reference::rotary_angles(positions, frequencies, 1);
        const auto part = [&, count = count](int64_t first_head, int how_many) {
          const int64_t stride = heads.gated && first_head < query_heads ? 2 * dim : dim;
          return reference::copy(raw, first_head * dim, {count, how_many, dim}, {heads.qkv_width(), stride, 1});
        };
        const auto prepared = [&](int first_head, int how_many, const Floats& gain) {
          const Floats x = part(first_head, how_many);
          return rotated(norms ? reference::rms_norm(x, gain, inputs.eps) : x, turns, heads);
        };
        append(context.keys, rounded(prepared(query_heads, heads.kv_heads, k_gain), dtype));
        append(context.values, rounded(part(query_heads + heads.kv_heads, heads.kv_heads), dtype));
        Floats results = reference::attention(prepared(0, heads.heads, q_gain), context.keys, context.values, heads);
        const Floats gates = heads.gated ? part(1, heads.heads) : Floats();
        for (size_t i = 0; i < gates.size(); ++i) results[i] /= 1 + std::exp(-gates[i]);
        append(expected, results);
        append(qkv, raw);
        append(angles, turns);
      }

      const ops::Batch batch = buffer.upload(items);
      inputs.qkv = to_device(device(), DType::kFloat32, {batch.tokens, heads.qkv_width()}, qkv);
      inputs.angles = to_device(device(), DType::kFloat32, {batch.tokens, heads.rotary_dim}, angles);
      const Tensor out = poisoned(device(), ops::attention_dtype(cache), {batch.tokens, heads.out_width()});
      run([&](Workspace& workspace) { ops::attention(workspace, out, inputs, heads, cache, batch); });
      EXPECT_TRUE(agrees(floats_of(out), expected, heads.out_width(), dtype))
          << heads.heads << '/' << heads.kv_heads << " x " << dim << ' ' << dtype << ", step " << &step - steps.data();
    }
  }
};
INSTANTIATE_TEST_SUITE_P(On, AttentionOp, testing::ValuesIn(device_cases()),
                         [](const auto& which) { return which.param.label; });

TEST_P(AttentionOp, MixedBatchesAtAwkwardSizes) {
  const Steps steps = {{{0, 1}, {1, 31}, {2, 63}},  // a first token alone, and prompts that end just short of a page
                       {{0, 1}, {1, 1}, {2, 1}},    // single tokens fill the pages
                       {{1, 1}, {2, 1}, {0, 70}, {3, 2}},  // and start new ones, beside a prompt that continues
                       {{3, 3}, {0, 1}}};                  // a single token that does not lead
  for (const auto& [heads, norms] : std::vector<std::pair<ops::AttentionHeads, bool>>{{{3, 3, 10}, true},
                                                                                      {{7, 1, 128}, false},
                                                                                      {{6, 2, 40}, true},
                                                                                      {{20, 1, 16}, false},
                                                                                      {{2, 1, 256}, true},
                                                                                      {{4, 2, 64}, false}}) {
    for (const DType dtype : dtypes()) check(heads, norms, dtype, steps);
  }
}

TEST_P(AttentionOp, LongContextsAreSplitAndMerged) {
  const Steps steps = {{{0, 127}, {1, 900}}, {{0, 1}}, {{0, 1}}, {{1, 1}}, {{1, 1}, {0, 1}}, {{1, 122}}, {{1, 1}}};
  for (const ops::AttentionHeads heads : {ops::AttentionHeads{2, 1, 22}, {2, 2, 16}, {6, 6, 8}}) {
    for (const DType dtype : dtypes()) check(heads, false, dtype, steps);
  }
}

TEST_P(AttentionOp, MoreSplitsThanOneBatchOfTheMerge) {
  check({2, 1, 16}, false, DType::kFloat16, {{{0, 1700}}, {{0, 1}}, {{0, 1}}});
}

// The window's start falls inside a page, on its edge, and so far on that whole blocks of keys are skipped.
TEST_P(AttentionOp, WindowsGatesAndPartialRotation) {
  const Steps steps = {{{0, 1}, {1, 70}, {2, 300}}, {{0, 1}, {1, 1}, {2, 1}}, {{1, 1}, {2, 200}, {0, 45}}, {{2, 1}}};
  using Heads = ops::AttentionHeads;
  const Heads gated{.heads = 4, .kv_heads = 2, .head_dim = 40, .rotary_dim = 10, .gated = true, .window = 40};
  const Heads paired{.heads = 3, .kv_heads = 1, .head_dim = 32, .rotary_dim = 16, .interleaved = true, .window = 270};
  for (const DType dtype : dtypes()) check(gated, true, dtype, steps);
  if (GetParam().device.starts_with("sim") && !environment("ANYWARP_TEST_FULL")) return;  // whole models have the rest
  for (const Heads& heads : {paired,
                             {.heads = 2, .kv_heads = 1, .head_dim = 16, .window = 1},
                             {.heads = 4, .kv_heads = 1, .head_dim = 256, .rotary_dim = 64, .gated = true}}) {
    for (const DType dtype : dtypes()) check(heads, heads.gated, dtype, steps);
  }
}

// Gemma 3's heads. Most simulated cards have only 64 KiB of shared memory.
TEST_P(AttentionOp, WideHeadsWithNormsAWindowAndTheirOwnScale) {
  const ops::AttentionHeads heads{.heads = 2, .kv_heads = 1, .head_dim = 256, .window = 20, .scale = 0.11F};
  for (const DType dtype : dtypes()) check(heads, true, dtype, {{{0, 60}}, {{0, 1}}, {{0, 37}}, {{0, 1}}});
}

TEST(Reference, Attention) {
  // The second query scores its two keys 0 and log 3, so it weighs their values 1 to 3.
  const Floats q = {9, 9, 9, 9, 2 * std::log(3.0F), 0, 0, 0};
  const Floats out = reference::attention(q, {0, 0, 0, 0, 1, 0, 0, 0}, {4, 0, 0, 8, 0, 4, 0, 8}, {1, 1, 4});
  EXPECT_TRUE(agrees(out, {4, 0, 0, 8, 1, 3, 0, 8}, 4, DType::kFloat32));
  const ops::AttentionHeads sharper{.heads = 1, .kv_heads = 1, .head_dim = 4, .scale = 1};
  EXPECT_NEAR(reference::attention(q, {0, 0, 0, 0, 1, 0, 0, 0}, {4, 0, 0, 8, 0, 4, 0, 8}, sharper)[5], 3.6, 1e-5);
  const Floats values = {4, 0, 0, 8, 0, 4, 0, 8};
  EXPECT_EQ(reference::attention(q, Floats(8), values, {.heads = 1, .kv_heads = 1, .head_dim = 4, .window = 1}),
            values);
}

}  // namespace
}  // namespace anywarp::test

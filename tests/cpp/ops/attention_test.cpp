#include "ops/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/system.h"
#include "ops/attention/rope.h"
#include "ops/dispatch.h"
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

// The relative L2 distance, or 0 if both are zero.
double distance(const Floats& actual, const Floats& expected) {
  double squares = 0;
  double size = 1e-300;
  for (size_t i = 0; i < expected.size(); ++i) {
    squares += std::pow(double{actual[i]} - expected[i], 2);
    size += std::pow(double{expected[i]}, 2);
  }
  return std::sqrt(squares / size);
}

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

// Puts the rotary partners of each head, and then its other pairs of neighbours, half a head apart.
Floats in_halves(const Floats& x, const ops::AttentionHeads& heads) {
  const int64_t half = heads.head_dim / 2;
  Floats out(x.size());
  for (size_t head = 0; head < x.size(); head += heads.head_dim) {
    for (int64_t i = 0; i < half; ++i) {
      const bool neighbours = heads.interleaved || 2 * i >= heads.rotary_dim;
      out[head + i] = x[head + (neighbours ? 2 * i : i)];
      out[head + half + i] = x[head + (neighbours ? 2 * i + 1 : i + heads.rotary_dim / 2)];
    }
  }
  return out;
}

class AttentionOp : public OnEachDevice {
 protected:
  // The cache starts as NaN, and its pages are handed out in no order. Page 0 stays NaN. It, or -1, takes the place of
  // the pages that a window has left behind.
  void check(const ops::AttentionHeads& heads, bool norms, DType dtype, const Steps& steps, ops::KvCache cache = {}) {
    const int dim = heads.head_dim;
    cache.pages = poisoned(device(), DType::kUInt8, {ScatteredPages::kCount, heads.page_bytes(dtype, cache.format)});
    cache.dtype = dtype;
    const auto as_cached = [&](const Floats& x, float scale) {
      if (!cache.quantized()) return rounded(x, dtype);
      return reference::quantize_cached(x, dim, dim, cache.format, scale, dim > 16 ? 2 : 1);
    };
    const Floats q_gain = random_floats(dim, DType::kFloat32, 0.3F, 1);
    const Floats k_gain = random_floats(dim, DType::kFloat32, 0.3F, 1);
    const Floats frequencies = random_floats(heads.rotary_dim / 2, DType::kFloat32, 0.1F, 0.3F);
    const int query_heads = heads.gated ? 2 * heads.heads : heads.heads;
    ops::AttentionInputs inputs{.eps = 0.1F};
    if (norms) {
      inputs.q_gain = to_device(device(), DType::kFloat32, {dim}, q_gain);
      inputs.k_gain = to_device(device(), DType::kFloat32, {dim}, k_gain);
    }
    const Floats sinks = has_sinks_ ? random_floats(heads.heads, DType::kFloat32, 2, 2) : Floats();
    if (has_sinks_) inputs.sinks = to_device(device(), DType::kFloat32, {heads.heads}, sinks);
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
          const Floats turned = rotated(norms ? reference::rms_norm(x, gain, inputs.eps) : x, turns, heads);
          return cache.hadamard() ? reference::hadamard(in_halves(turned, heads), dim) : turned;
        };
        append(context.keys, as_cached(prepared(query_heads, heads.kv_heads, k_gain), cache.key_scale));
        Floats values = part(query_heads + (heads.kv_parts - 1) * heads.kv_heads, heads.kv_heads);
        if (heads.value_norms) values = reference::rms_norm(values, Floats(dim, 1), inputs.eps);
        append(context.values, as_cached(values, cache.value_scale));
        Floats queries = prepared(0, heads.heads, q_gain);
        for (size_t i = 0; heads.query_span > 0 && i < queries.size(); ++i) {
          const int spans = positions[i / heads.out_width()] / heads.query_span;
          queries[i] *= 1 + heads.query_growth * std::log(static_cast<float>(1 + spans));
        }
        Floats results = reference::attention(queries, context.keys, context.values, heads, sinks);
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
      // A rare key rounds to the next code. A whole step stays within float16's bound, a quarter of int8's own error.
      const DType bound = cache.quantized() && dtype == DType::kFloat32 ? DType::kFloat16 : dtype;
      EXPECT_TRUE(agrees(floats_of(out), expected, cache.quantized() ? out.count() : heads.out_width(), bound))
          << heads.heads << '/' << heads.kv_heads << " x " << dim << ' ' << dtype << ' ' << cache.format << ", step "
          << &step - steps.data();
      if (!reads_again_) continue;

      ops::AttentionHeads readers = heads;
      readers.kv_parts = 0;
      const Shape shape{batch.tokens, readers.qkv_width()};
      ops::AttentionInputs queries = inputs;
      queries.qkv = to_device(device(), DType::kFloat32, shape, reference::copy(qkv, 0, shape, {heads.qkv_width(), 1}));
      queries.k_gain = {};
      const Tensor again = poisoned(device(), out.dtype(), out.shape());
      run([&](Workspace& workspace) { ops::attention(workspace, again, queries, readers, cache, batch); });
      EXPECT_TRUE(agrees(floats_of(again), floats_of(out), heads.out_width(), bound)) << dim << ' ' << dtype;
    }
  }

  bool has_sinks_ = false;
  bool reads_again_ = false;  // each step is followed by a call that has only its queries

  // One head of 64, unrotated, for a prompt and then a single token. qkv: [tokens, 3, 64].
  Floats attend(const Floats& qkv, CacheFormat format) {
    const ops::AttentionHeads heads{1, 1, 64};
    const auto tokens = static_cast<int>(std::ssize(qkv) / heads.qkv_width());
    const ops::KvCache cache{poisoned(device(), DType::kUInt8, {2, heads.page_bytes(DType::kFloat32, format)}),
                             DType::kFloat32, format};
    const Tensor input = to_device(device(), DType::kFloat32, {tokens, heads.qkv_width()}, qkv);
    const Tensor angles = to_device(device(), DType::kFloat32, {tokens, 64},
                                    reference::rotary_angles(std::vector<int32_t>(tokens), Floats(32), 1));
    const Tensor out = poisoned(device(), DType::kFloat32, {tokens, 64});
    ops::BatchBuffer buffer(device());
    buffer.allocate(1 << 16);
    for (const auto& [first, count] : {std::pair{0, tokens - 1}, {tokens - 1, 1}}) {
      const ops::BatchItem item{.tokens = std::vector<int32_t>(count), .cached = first, .pages = {1, 0}};
      const ops::Batch batch = buffer.upload({&item, 1});
      const Tensor rows = out.rows(first, count);
      const ops::AttentionInputs inputs{input.rows(first, count), angles.rows(first, count)};
      run([&](Workspace& workspace) { ops::attention(workspace, rows, inputs, heads, cache, batch); });
    }
    return floats_of(out);
  }

  // Each case costs a simulator compilations, so some tests take only one profile of each warp size.
  bool skips_extras() const {
    return GetParam().device.starts_with("sim:") && !environment("ANYWARP_TEST_FULL") &&
           GetParam().label != "sim_sm_90" && GetParam().label != "sim_gfx928";
  }
};
INSTANTIATE_TEST_SUITE_P(On, AttentionOp, testing::ValuesIn(device_cases()),
                         [](const auto& which) { return which.param.label; });

TEST_P(AttentionOp, MixedBatchesAtAwkwardSizes) {
  const Steps steps = {{{0, 1}, {1, 31}, {2, 63}},  // a first token alone, and prompts that end just short of a page
                       {{0, 1}, {1, 1}, {2, 1}},    // single tokens fill the pages
                       {{1, 1}, {2, 1}, {0, 70}, {3, 2}},  // and start new ones, beside a prompt that continues
                       {{3, 3}, {0, 1}}};                  // a single token that does not lead
  for (const auto& [heads, norms] : own_share<std::pair<ops::AttentionHeads, bool>>({{{3, 3, 10}, true},
                                                                                     {{7, 1, 128}, false},
                                                                                     {{6, 2, 40}, true},
                                                                                     {{20, 1, 16}, false},
                                                                                     {{2, 1, 256}, true},
                                                                                     {{4, 2, 64}, false}})) {
    for (const DType dtype : dtypes()) check(heads, norms, dtype, steps);
  }
}

TEST_P(AttentionOp, LongContextsAreSplitAndMerged) {
  const Steps steps = {{{0, 127}, {1, 900}}, {{0, 1}}, {{0, 1}}, {{1, 1}}, {{1, 1}, {0, 1}}, {{1, 122}}, {{1, 1}}};
  for (const ops::AttentionHeads heads : own_share<ops::AttentionHeads>({{2, 1, 22}, {2, 2, 16}, {6, 6, 8}})) {
    for (const DType dtype : dtypes()) check(heads, false, dtype, steps);
  }
}

TEST_P(AttentionOp, MoreSplitsThanOneBatchOfTheMerge) {
  check({2, 1, 16}, false, DType::kFloat16, {{{0, 1700}}, {{0, 1}}, {{0, 1}}});
}

// The window's start falls inside a page, on its edge, and so far on that whole blocks of keys are skipped.
// With many key heads, each part is a single split.
TEST_P(AttentionOp, TheLongestSequencesOfABatchAreDividedIntoParts) {
  if (skips_extras()) GTEST_SKIP() << "only in `make test-full`";
  const Steps::value_type all = {{0, 1}, {1, 1}, {2, 1}, {3, 1}, {4, 1}, {5, 1}, {6, 1}, {7, 1}};
  const Steps steps = {{{0, 3}, {1, 895}, {2, 40}, {3, 600}}, all, all, {{0, 1}, {2, 1}, {4, 1}, {5, 1}, {6, 9}}};
  for (const ops::AttentionHeads heads : own_share<ops::AttentionHeads>({{2, 1, 22}, {6, 6, 8}}))
    check(heads, false, dtypes()[0], steps);
}

TEST_P(AttentionOp, ACrowdWithMoreBlocksThanTheCardHolds) {
  if (GetParam().device.starts_with("sim:") && GetParam().label != "sim_sm_90") GTEST_SKIP() << "as any other batch";
  const int kv_heads = GetParam().device.empty() ? 16 : 1;
  Steps steps = {{{0, 800}}, {{0, 1}}};
  for (int sequence = 1; sequence < 40; ++sequence) {
    steps[0].emplace_back(sequence, 2 + sequence % 29);
    steps[1].emplace_back(sequence, 1);
  }
  check({2 * kv_heads, kv_heads, 128}, true, DType::kBFloat16, steps);
}

TEST(KeyParts, EachHasAPlaceOfItsOwnAndNoneIsFarLongerThanTheMean) {
  for (int turn = 0; turn < 200; ++turn) {
    std::vector<SequenceSpan> sequences(random_int(4, kMaxPartedSequences));
    double mean = 0;
    for (SequenceSpan& sequence : sequences) {
      sequence.cached = random_int(600, 1 << (random_int(0, 20) == 0 ? 18 : 10));
      mean += sequence.cached / static_cast<double>(sequences.size());
    }
    std::vector<KeyPart> parts = ops::divide_keys(sequences);
    EXPECT_EQ(parts.size(), sequences.size() + sequences.size() / 4);
    std::erase_if(parts, [](const KeyPart& part) { return part.count == 0; });
    std::ranges::sort(parts, {}, [](const KeyPart& part) { return std::pair(part.sequence, part.index); });
    for (int place = 0; const KeyPart& part : parts) {
      EXPECT_EQ(part.before + part.index, place++);
      EXPECT_EQ(std::ranges::count(parts, part.sequence, &KeyPart::sequence), part.count);
      EXPECT_LE(sequences[part.sequence].cached, 4 * mean * part.count);
    }
    EXPECT_EQ(std::ranges::count(parts, 0, &KeyPart::index), std::ssize(sequences));
  }
}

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

class AttentionByGroups : public AttentionOp {};
INSTANTIATE_TEST_SUITE_P(On, AttentionByGroups,
                         testing::Values(DeviceCase{"card", "", ""}, DeviceCase{"sim_sm_90", "sim:sm_90", ""}),
                         [](const auto& which) { return which.param.label; });

// One block of keys, an even and an odd number of them, and prompts that go on from the middle of a block.
TEST_P(AttentionByGroups, AgreesOverSeveralBlocksOfKeys) {
  if (!ops::gpu_of(device())->target().features.bulk_copy) GTEST_SKIP() << "needs a card with bulk copies";
  check({2, 1, 128}, false, DType::kBFloat16, {{{0, 5}, {1, 150}}, {{0, 1}, {1, 131}}});
  if (!GetParam().device.empty() && !environment("ANYWARP_TEST_FULL")) return;
  has_sinks_ = true;
  check({.heads = 4, .kv_heads = 2, .head_dim = 56, .gated = true, .window = 140}, true, DType::kFloat16,
        {{{0, 128}, {1, 600}}, {{1, 200}, {0, 129}}});
  for (const int dim : {192, 256}) check({2, 1, dim}, false, DType::kBFloat16, {{{0, 70}, {1, 200}}, {{1, 131}}});
}

// Gemma 3's heads. Most simulated cards have only 64 KiB of shared memory.
TEST_P(AttentionOp, WideHeadsWithNormsAWindowAndTheirOwnScale) {
  const ops::AttentionHeads heads{.heads = 2, .kv_heads = 1, .head_dim = 256, .window = 20, .scale = 0.11F};
  for (const DType dtype : dtypes()) check(heads, true, dtype, {{{0, 60}}, {{0, 1}}, {{0, 37}}, {{0, 1}}});
}

// The long sequence's keys are split among blocks, and its sink must still count once.
TEST_P(AttentionOp, SinksAndQueriesThatGrowWithThePosition) {
  if (skips_extras()) GTEST_SKIP() << "only in `make test-full`";
  const Steps steps = {{{0, 1}, {1, 300}}, {{0, 1}, {1, 1}}, {{0, 9}}};
  const ops::AttentionHeads growing{.heads = 6, .kv_heads = 2, .head_dim = 24, .query_span = 37, .query_growth = 0.3F};
  check(growing, false, DType::kBFloat16, steps);
  has_sinks_ = true;
  for (const DType dtype : dtypes()) check({6, 2, 24}, false, dtype, steps);
}

// Gemma 4's global layers, and those that read another layer's cache. In float32 they need 100 KiB of shared memory.
TEST_P(AttentionOp, HeadsOf512WhoseKeysAreTheirValues) {
  if (skips_extras()) GTEST_SKIP() << "only in `make test-full`";
  const ops::AttentionHeads heads{
      .heads = 3, .kv_heads = 1, .head_dim = 512, .scale = 0.05F, .kv_parts = 1, .value_norms = true};
  const Steps steps = {{{0, 1}, {1, 95}}, {{0, 1}, {1, 1}}, {{1, 1}, {0, 35}}};
  const bool covers_all = !GetParam().device.starts_with("sim:") || environment("ANYWARP_TEST_FULL");
  reads_again_ = covers_all;
  check(heads, true, DType::kBFloat16, steps);
  has_sinks_ = true;
  if (covers_all) check(heads, true, DType::kFloat16, steps, {.format = CacheFormat::kInt8});
}

// The first token is decoded alone, so its result is its own value: as rounded by the cache, though it is not read
// from there.
TEST_P(AttentionOp, EightBitCaches) {
  const Steps steps = {{{0, 1}, {1, 31}, {2, 135}}, {{0, 1}, {1, 1}, {2, 1}}, {{1, 1}, {2, 1}, {0, 40}}, {{2, 1}}};
  using Heads = ops::AttentionHeads;
  check({3, 1, 128}, false, DType::kFloat16, steps, {.format = CacheFormat::kInt8});
  const Heads awkward{.heads = 4, .kv_heads = 2, .head_dim = 40, .rotary_dim = 10, .gated = true, .window = 40};
  check(awkward, true, DType::kBFloat16, steps, {.format = CacheFormat::kFp8});
  if (skips_extras()) return;
  for (const CacheFormat format : {CacheFormat::kInt8, CacheFormat::kFp8}) {
    for (const Heads& heads :
         {awkward, {20, 1, 10}, {.heads = 2, .kv_heads = 1, .head_dim = 256, .interleaved = true, .window = 70}}) {
      for (const DType dtype : dtypes()) check(heads, heads.window > 0, dtype, steps, {.format = format});
    }
  }
}

// These scales make a tenth of the values saturate, and most of the keys subnormal in FP8.
TEST_P(AttentionOp, EightBitCachesWithStaticScales) {
  if (skips_extras()) GTEST_SKIP() << "only in `make test-full`";
  const Steps steps = {{{0, 1}, {1, 600}}, {{0, 1}, {1, 1}}, {{1, 1}}};
  check({2, 2, 64}, false, DType::kFloat16, steps,
        {.format = CacheFormat::kFp8, .key_scale = 77.7F, .value_scale = 0.0043F});
  check({2, 2, 64}, false, DType::kFloat16, steps,
        {.format = CacheFormat::kInt8, .key_scale = 0.11F, .value_scale = 0.0153F});
}

TEST_P(AttentionOp, EightBitCachesKeepAnyMagnitudeAndShowANan) {
  if (skips_extras()) GTEST_SKIP() << "only in `make test-full`";
  constexpr int64_t kRow = 3 * 64;
  for (const auto& [format, bound] : {std::pair{CacheFormat::kInt8, 0.012}, {CacheFormat::kFp8, 0.05}}) {
    for (const float size : {0.0F, 1e-25F, 1e25F}) {
      Floats qkv = random_floats(5 * kRow);
      for (size_t i = 0; i < qkv.size(); ++i) qkv[i] *= i % kRow >= 128 ? size : 1;
      EXPECT_LE(distance(attend(qkv, format), attend(qkv, CacheFormat::kAuto)), bound) << format << ' ' << size;
    }
    for (const int64_t at : {2 * kRow + 70, 2 * kRow + 150, 4 * kRow + 70, 4 * kRow + 150}) {
      Floats qkv = random_floats(5 * kRow);
      qkv[at] = NAN;
      const Floats out = attend(qkv, format);
      EXPECT_FALSE(std::all_of(out.end() - 64, out.end(), [](float x) { return std::isfinite(x); }))
          << format << ' ' << at;
    }
  }
}

// As in Qwen2.5, whose key bias is huge in a few channels. Without the Hadamard transform the error is about 0.25.
TEST_P(AttentionOp, Int8KeysSurviveAnOutlierChannel) {
  if (skips_extras()) GTEST_SKIP() << "only in `make test-full`";
  Floats qkv = random_floats(60 * 3 * 64);
  for (size_t at = 64 + 31; at < qkv.size(); at += 3 * 64) qkv[at] += 150;
  EXPECT_LT(distance(attend(qkv, CacheFormat::kInt8), attend(qkv, CacheFormat::kAuto)), 0.06);
}

TEST(KvCache, EightBitsTakeAtMost56PercentOf16) {
  for (const CacheFormat format : {CacheFormat::kInt8, CacheFormat::kFp8}) {
    for (int dim = 2; dim <= kMaxHeadDim; dim += 2) {
      const ops::AttentionHeads heads{6, 3, dim};
      EXPECT_LE(100 * heads.page_bytes(DType::kFloat16, format),
                56 * heads.page_bytes(DType::kFloat16, CacheFormat::kAuto))
          << dim;
    }
  }
  EXPECT_EQ(parse_cache_format("fp8_e4m3"), CacheFormat::kFp8);
  EXPECT_EQ(parse_cache_format("int8"), CacheFormat::kInt8);
  EXPECT_EQ(parse_cache_format("fp8_e5m2"), std::nullopt);
}

TEST(Reference, EightBitCaches) {
  // In e4m3 the step is 2 from 16 on and 2^-9 below 2^-6, and 448 is the largest. Ties go to the even code.
  EXPECT_EQ(reference::quantize_cached({17, 19, -1000, 0x1.8p-9F, 0x1p-10F, 0.3F}, 6, 6, CacheFormat::kFp8, 1),
            (Floats{16, 20, -448, 0x1p-8F, 0, 0.3125F}));
  // The scales are 100 / 127 and 1 / 127, rounded up to powers of two.
  EXPECT_EQ(reference::quantize_cached({100, 2.5F, 1, 0.01F}, 4, 2, CacheFormat::kInt8, 0, 1),
            (Floats{100, 2, 1, 0x1p-6F}));
  EXPECT_EQ(reference::hadamard({1, 2, 3, 4}, 4), (Floats{5, -1, -2, 0}));
}

TEST(Reference, Attention) {
  // The second query scores its two keys 0 and log 3, so it weighs their values 1 to 3.
  const Floats q = {9, 9, 9, 9, 2 * std::log(3.0F), 0, 0, 0};
  const Floats out = reference::attention(q, {0, 0, 0, 0, 1, 0, 0, 0}, {4, 0, 0, 8, 0, 4, 0, 8}, {1, 1, 4});
  EXPECT_TRUE(agrees(out, {4, 0, 0, 8, 1, 3, 0, 8}, 4, DType::kFloat32));
  const ops::AttentionHeads sharper{.heads = 1, .kv_heads = 1, .head_dim = 4, .scale = 1};
  EXPECT_NEAR(reference::attention(q, {0, 0, 0, 0, 1, 0, 0, 0}, {4, 0, 0, 8, 0, 4, 0, 8}, sharper)[5], 3.6, 1e-5);
  const Floats values = {4, 0, 0, 8, 0, 4, 0, 8};
  // A sink of log 4 takes as much as both keys.
  EXPECT_NEAR(reference::attention(q, {0, 0, 0, 0, 1, 0, 0, 0}, values, {1, 1, 4}, {std::log(4.0F)})[5], 1.5, 1e-5);
  EXPECT_EQ(reference::attention(q, Floats(8), values, {.heads = 1, .kv_heads = 1, .head_dim = 4, .window = 1}),
            values);
}

}  // namespace
}  // namespace anywarp::test

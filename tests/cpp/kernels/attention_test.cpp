#include <algorithm>
#include <numeric>

#include "core/format.h"
#include "core/math.h"
#include "fixture.h"

namespace anywarp::cpu {
namespace {

struct Case {
  int heads;
  int kv_heads;
  int head_dim;
  bool head_norms;
  int threads;
  float sharpness = 4;  // scales the scores, so that a few keys matter and a wrong one shows
};

// How many tokens each sequence adds in each call.
using Steps = std::vector<std::vector<int>>;

// One sequence's keys and values in double precision: [kv_heads][positions][head_dim].
struct History {
  std::vector<std::vector<std::vector<double>>> keys;
  std::vector<std::vector<std::vector<double>>> values;
};

std::vector<double> as_cached(std::vector<double> x, DType dtype) {
  for (double& value : x) value = rounded(value, dtype);
  return x;
}

// Adds a token to `history`, and its heads' results to `out`.
void reference(const Attention& call, int64_t token, History& history, std::vector<double>& out) {
  const int dim = call.head_dim;
  const float* angles = call.angles + token * dim;
  const auto head_of = [&](int64_t head, const float* gain) {
    return normalised(call.qkv + (token * (call.heads + 2 * call.kv_heads) + head) * dim, gain, dim, call.eps);
  };
  history.keys.resize(call.kv_heads);
  history.values.resize(call.kv_heads);
  for (int head = 0; head < call.kv_heads; ++head) {
    history.keys[head].push_back(as_cached(rotated(head_of(call.heads + head, call.k_gain), angles), call.cache_dtype));
    history.values[head].push_back(as_cached(head_of(call.heads + call.kv_heads + head, nullptr), call.cache_dtype));
  }
  for (int head = 0; head < call.heads; ++head) {
    const int kv_head = head / (call.heads / call.kv_heads);
    const std::vector<double> query = rotated(head_of(head, call.q_gain), angles);
    std::vector<double> weights;
    for (const std::vector<double>& key : history.keys[kv_head])
      weights.push_back(call.scale * std::inner_product(key.begin(), key.end(), query.begin(), 0.0));
    const double peak = *std::max_element(weights.begin(), weights.end());
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - peak);
    std::vector<double> result(dim);
    for (size_t position = 0; position < weights.size(); ++position)
      for (int i = 0; i < dim; ++i) result[i] += weights[position] / total * history.values[kv_head][position][i];
    out.insert(out.end(), result.begin(), result.end());
  }
}

class CpuAttention : public KernelTest {
 protected:
  std::vector<float> random_angles(int64_t tokens, int dim) {
    std::vector<float> angles = random(tokens * dim, 3);
    for (float* row = angles.data(); row < angles.data() + angles.size(); row += dim) {
      for (int i = 0; i < dim / 2; ++i) {
        row[dim / 2 + i] = std::sin(row[i]);
        row[i] = std::cos(row[i]);
      }
    }
    return angles;
  }

  // Runs the steps over a poisoned cache whose pages are shuffled.
  void check(const Case& setup, const Steps& steps, DType dtype) {
    SCOPED_TRACE(format("{} heads over {} of size {}, {}", setup.heads, setup.kv_heads, setup.head_dim, dtype));
    const int dim = setup.head_dim;
    std::vector<SequenceSpan> spans;
    std::vector<int32_t> page_table;
    for (size_t sequence = 0; sequence < steps[0].size(); ++sequence) {
      int length = 0;
      for (const std::vector<int>& step : steps) length += step[sequence];
      spans.push_back({0, 0, 0, static_cast<int>(page_table.size())});
      page_table.resize(page_table.size() + ceil_div(length, kPageTokens));
    }
    std::iota(page_table.begin(), page_table.end(), 0);
    std::shuffle(page_table.begin(), page_table.end(), generator_);
    const Memory cache(std::ssize(page_table) * setup.kv_heads * 2 * kPageTokens * round_up(dim, kHeadAlignment) *
                       size_of(dtype));
    const std::vector<float> q_gain = random(dim, 0.2, 0.6);
    const std::vector<float> k_gain = random(dim, 0.2, 0.6);
    std::vector<History> histories(spans.size());

    for (const std::vector<int>& step : steps) {
      int tokens = 0;
      for (size_t i = 0; i < spans.size(); tokens += step[i++])
        spans[i] = {tokens, step[i], spans[i].cached + spans[i].token_count, spans[i].first_page};
      const std::vector<float> qkv = random(int64_t{tokens} * (setup.heads + 2 * setup.kv_heads) * dim);
      const std::vector<float> angles = random_angles(tokens, dim);
      std::vector<float> out(int64_t{tokens} * setup.heads * dim, kNan);
      const Attention call{.out = out.data(),
                           .qkv = qkv.data(),
                           .angles = angles.data(),
                           .q_gain = setup.head_norms ? q_gain.data() : nullptr,
                           .k_gain = setup.head_norms ? k_gain.data() : nullptr,
                           .eps = 0.01F,
                           .scale = setup.sharpness / std::sqrt(static_cast<float>(dim)),
                           .heads = setup.heads,
                           .kv_heads = setup.kv_heads,
                           .head_dim = dim,
                           .cache = cache.data(),
                           .cache_dtype = dtype,
                           .tokens = tokens,
                           .sequences = spans,
                           .page_table = page_table.data()};
      std::vector<double> expected;
      for (size_t i = 0; i < spans.size(); ++i)
        for (int token = 0; token < step[i]; ++token)
          reference(call, spans[i].first_token + token, histories[i], expected);
      run_on(setup.threads, call);
      // A key may round to the other side in float32 than in the reference.
      const double tolerance = dtype == DType::kFloat32 ? 1e-6 : dtype == DType::kFloat16 ? 1e-4 : 2.5e-3;
      ASSERT_TRUE(close(out, expected, tolerance * setup.sharpness));
    }
  }

  void check(const Case& setup, const Steps& steps) {
    for (const DType dtype : kFloatTypes) check(setup, steps, dtype);
  }
};

TEST_P(CpuAttention, MatchesAtAwkwardHeadSizes) {
  for (const int dim : {2, 14, 16, 34, 80, 128, 254, 256}) check({2, 1, dim, dim % 4 == 2, 1}, {{33}, {1}, {1}});
}

TEST_P(CpuAttention, MatchesForAnyGroupOfHeads) {
  for (const int group : {1, 3, 7, 13, 50}) check({2 * group, 2, 6, true, 2}, {{5, 1}, {1, 1}});
}

TEST_P(CpuAttention, MatchesWhenPromptsAndSingleTokensMix) {
  check({6, 2, 20, false, 3}, {{31, 1, 0, 64}, {1, 40, 3, 1}, {1, 1, 30, 0}, {1, 1, 1, 1}});
}

TEST_P(CpuAttention, MatchesAcrossBlocksOfKeys) { check({1, 1, 8, false, 1}, {{250}, {290}, {1}}); }

// The second step's first queries see nothing of its last split.
TEST_P(CpuAttention, MatchesWhenKeysAreSplitAmongThreads) {
  check({2, 2, 10, false, 9}, {{90, 3}, {47, 1}, {160, 0}, {1, 1}});
  check({10, 2, 4, true, 5}, {{130}, {1}, {11}});
}

TEST_P(CpuAttention, SurvivesScoresWhoseExponentialOverflows) {
  check({2, 1, 8, false, 4, 400}, {{300}, {1}}, DType::kFloat32);
}

INSTANTIATE_TEST_SUITE_P(, CpuAttention, testing::ValuesIn(targets()), testing::PrintToStringParamName());

}  // namespace
}  // namespace anywarp::cpu

#include "ops/sampling/sample.h"

#include <algorithm>
#include <cmath>

#include "support/devices.h"

namespace anywarp::test {
namespace {

using Tokens = std::vector<int32_t>;

SamplingRow settings(float temperature, int top_k = 0, float top_p = 1, float min_p = 0) {
  return {.temperature = temperature, .top_k = top_k, .top_p = top_p, .min_p = min_p, .repetition_penalty = 1};
}

// From one token, which leaves whole slices empty and top-k short, to most.
std::vector<uint32_t> random_mask(int vocabulary) {
  std::vector<uint32_t> mask(ops::mask_words(vocabulary));
  for (int count = std::array{1, 4, 2 * vocabulary}[random_int(0, 2)]; count > 0; --count) {
    const int token = random_int(0, vocabulary - 1);
    mask[token / 32] |= 1U << token % 32;
  }
  return mask;
}

std::vector<LogitBias> random_biases(int vocabulary) {
  std::vector<LogitBias> biases;
  const int stride = random_int(3, vocabulary);
  for (int token = random_int(0, 2); token < vocabulary; token += random_int(3, stride))
    biases.push_back({token, static_cast<float>(random_int(-12, 12))});
  return biases;
}

class SampleOp : public OnEachDevice {
 protected:
  // Row i uses slot i, and the extras of items[i]. Checks that the state follows the tokens.
  Tokens sample(const Floats& logits, std::vector<SamplingRow> rows, Tokens history = {},
                std::vector<ops::BatchItem> items = {}) {
    const int64_t count = std::ssize(rows);
    const int64_t vocabulary = std::ssize(logits) / count;
    history.resize(logits.size());
    items.resize(count);
    for (int slot = 0; slot < count; ++slot) {
      rows[slot].slot = slot;
      items[slot].tokens = items[slot].pages = {0};
      items[slot].logit_rows = 1;
      items[slot].sampling = rows[slot];
    }
    ops::BatchBuffer buffer(device());
    buffer.allocate(ops::BatchBuffer::bytes_for(count, count, count, count, vocabulary));
    const ops::Batch batch = buffer.upload(items);
    const ops::SamplerState state{to_device(device(), history).reshape({count, vocabulary}),
                                  poisoned(device(), DType::kInt32, {count})};
    const Tensor input = to_device(device(), DType::kFloat32, {count, vocabulary}, logits);
    const Tensor out = poisoned(device(), DType::kInt32, {count});
    run([&](Workspace& workspace) { ops::sample(workspace, out, input, batch, state); });

    Tokens tokens = ints_of(out);
    const Tokens last_tokens = ints_of(state.last_tokens);
    for (int slot = 0; slot < count; ++slot) {
      EXPECT_EQ(last_tokens[slot], std::max(tokens[slot], 0));
      if (tokens[slot] >= 0 && has_penalties(rows[slot])) ++history.at(slot * vocabulary + tokens[slot]);
    }
    EXPECT_EQ(ints_of(state.history), history);
    return tokens;
  }

  void check_against_reference(int64_t vocabulary, const std::vector<SamplingRow>& kinds, int repeats,
                               bool steered = false) {
    std::vector<ops::BatchItem> items(kinds.size() * repeats);
    std::vector<std::vector<LogitBias>> biases(items.size());
    std::vector<SamplingRow> rows;
    Floats logits;
    Tokens history;
    Tokens expected;
    for (size_t i = 0; i < kinds.size() * repeats; ++i) {
      SamplingRow& row = rows.emplace_back(kinds[i % kinds.size()]);
      row.seed_low = random_int(0, 1 << 30);
      row.seed_high = random_int(0, 3);
      row.position = random_int(0, 9999);
      // In bfloat16 many logits tie.
      const Floats own = random_floats(vocabulary, i % 2 == 0 ? DType::kFloat32 : DType::kBFloat16, 2.5F,
                                       static_cast<float>(random_int(-9, 9)));
      std::vector<uint32_t> used(vocabulary);
      for (uint32_t& uses : used) uses = random_int(0, 1) * (random_int(0, 1) * kInPrompt + random_int(0, 2));
      if (steered && random_int(0, 2) > 0) items[i].mask = random_mask(static_cast<int>(vocabulary));
      if (steered && random_int(0, 2) > 0) items[i].biases = biases[i] = random_biases(static_cast<int>(vocabulary));
      expected.push_back(reference::sample(own, row, used, items[i].biases, items[i].mask));
      logits.insert(logits.end(), own.begin(), own.end());
      history.insert(history.end(), used.begin(), used.end());
    }
    EXPECT_EQ(sample(logits, rows, history, items), expected) << vocabulary;
  }
};
INSTANTIATE_TEST_SUITE_P(On, SampleOp, testing::ValuesIn(device_cases()),
                         [](const auto& which) { return which.param.label; });

TEST_P(SampleOp, MixedRowsDrawTheTokensOfTheReference) {
  SamplingRow penalised = settings(0.9F, 30);
  penalised.repetition_penalty = 1.7F;
  penalised.presence_penalty = 0.8F;
  penalised.frequency_penalty = -0.6F;
  SamplingRow greedy_penalised = penalised;
  greedy_penalised.temperature = 0;
  const std::vector<SamplingRow> kinds = {settings(0),
                                          settings(1),
                                          settings(9, 3),
                                          settings(3, 0, 0.3F),
                                          settings(5, 20, 0.5F),
                                          settings(4, 0, 1, 0.6F),
                                          settings(2, 40, 0.9F, 0.3F),
                                          penalised,
                                          greedy_penalised};
  check_against_reference(50, kinds, 10);
  check_against_reference(2500, kinds, 6);
  check_against_reference(50, kinds, 6, true);
  check_against_reference(2500, kinds, 6, true);
}

TEST_P(SampleOp, EachFilterAlone) {
  for (const SamplingRow& kind : {settings(0), settings(1), settings(9, 5), settings(2, 0, 0.4F)})
    check_against_reference(2500, {kind}, 8);
}

// Where all tokens are about as likely, the noise alone decides, and the CPU must not pass over its winner.
TEST_P(SampleOp, AFlatDistribution) { check_against_reference(2500, {settings(30), settings(1000)}, 12); }

TEST_P(SampleOp, ARealVocabulary) {
  check_against_reference(151936, {settings(0), settings(0.6F, 0, 0.95F), settings(0.7F, 20, 0.8F)}, 1);
}

TEST_P(SampleOp, ExtremeLegalSettings) {
  SamplingRow crushed = settings(1);
  crushed.repetition_penalty = 1e-45F;
  const std::vector<SamplingRow> rows = {settings(1e-6F), settings(3e38F, 1), settings(1, 0, 1e-30F),
                                         settings(1, 0, 1, 1), crushed};
  Floats logits(rows.size() * 50, -3e38F);
  Tokens history(logits.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    logits[row * 50 + 7] = 3e38F;
    history[row * 50 + 7] = 1;
  }
  EXPECT_EQ(sample(logits, rows, history), Tokens(rows.size(), 7));
}

TEST_P(SampleOp, NoSettingDrawsAMaskedToken) {
  const std::vector<SamplingRow> rows = {settings(0), settings(3e38F), settings(3e38F, 9, 0.999F), settings(1e-6F)};
  Floats logits(rows.size() * 50, 3e38F);
  for (size_t row = 0; row < rows.size(); ++row) logits[row * 50 + 33] = -3e38F;
  const LogitBias tempting[] = {{7, 100}, {33, -100}};
  EXPECT_EQ(sample(logits, rows, {}, std::vector<ops::BatchItem>(rows.size(), {.mask = {0, 2}, .biases = tempting})),
            Tokens(rows.size(), 33));
}

// The ban covers whole slices of a GPU's row, the best token, and a token with a penalty.
TEST_P(SampleOp, ABiasOfMinusInfinityBansATokenUnlessTheMaskAllowsNoOther) {
  constexpr int kVocabulary = 2500;
  std::vector<SamplingRow> rows = {
      settings(0), settings(1), settings(1e-6F), settings(9, 2400), settings(9, 0, 0.99F), settings(2, 5, 0.9F, 0.1F),
      settings(1), settings(0)};
  rows[6].repetition_penalty = rows[7].repetition_penalty = 0.5F;
  std::vector<LogitBias> bans(kMaxLogitBiases);
  for (int token = 0; token < kMaxLogitBiases; ++token) bans[token] = {token, -INFINITY};
  Floats logits = random_floats(std::ssize(rows) * kVocabulary);
  Tokens history(logits.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    logits[row * kVocabulary + 7] = 1000;
    logits[row * kVocabulary + 2000] = 500;
    history[row * kVocabulary + 7] = 1;
  }
  ops::BatchItem item{.biases = bans};
  EXPECT_EQ(sample(logits, rows, history, std::vector(rows.size(), item)), Tokens(rows.size(), 2000));
  item.mask.resize(ops::mask_words(kVocabulary));
  item.mask[0] = 1U << 7;
  EXPECT_EQ(sample(logits, rows, history, std::vector(rows.size(), item)), Tokens(rows.size(), 7));
}

// As in speculative decoding. Each item stands for one row of a sequence.
TEST_P(SampleOp, RowsOfOneSlotDrawAtTheirOwnPositionsAndTheLastIsRemembered) {
  constexpr int kVocabulary = 2500;
  constexpr int kRows = 9;
  const Floats one = random_floats(kVocabulary);
  std::vector<ops::BatchItem> items;
  Floats logits;
  Tokens expected;
  for (int i = 0; i < kRows; ++i) {
    SamplingRow row = settings(1);
    row.slot = i < 5 ? 1 : 0;
    row.position = 40 + i;
    items.push_back({.tokens = {0}, .pages = {0}, .logit_rows = 1, .sampling = row});
    logits.insert(logits.end(), one.begin(), one.end());
    expected.push_back(reference::sample(one, row));
  }
  ASSERT_NE(expected[0], expected[4]);
  ops::BatchBuffer buffer(device());
  buffer.allocate(1 << 16);
  const ops::Batch batch = buffer.upload(items);
  const ops::SamplerState state{poisoned(device(), DType::kInt32, {2, kVocabulary}),
                                poisoned(device(), DType::kInt32, {2})};
  const Tensor input = to_device(device(), DType::kFloat32, {kRows, kVocabulary}, logits);
  const Tensor out = poisoned(device(), DType::kInt32, {kRows});
  run([&](Workspace& workspace) { ops::sample(workspace, out, input, batch, state); });
  EXPECT_EQ(ints_of(out), expected);
  EXPECT_EQ(ints_of(state.last_tokens), (Tokens{expected[8], expected[4]}));
}

TEST_P(SampleOp, OnlyTheRowsThatAreNotFiniteFail) {
  const std::vector<SamplingRow> rows = {settings(0), settings(1, 5, 0.5F), settings(1), settings(1, 1)};
  Floats logits = random_floats(10000);
  logits[2499] = NAN;
  logits[2500] = INFINITY;
  logits[6000] = -INFINITY;
  logits[7500 + 1234] = 99;
  EXPECT_EQ(sample(logits, rows), (Tokens{kNonFiniteToken, kNonFiniteToken, kNonFiniteToken, 1234}));
  ops::BatchItem masked{.mask = std::vector<uint32_t>(ops::mask_words(2500))};
  masked.mask[0] = 4;
  EXPECT_EQ(sample(logits, rows, {}, std::vector(4, masked)),
            (Tokens{kNonFiniteToken, kNonFiniteToken, kNonFiniteToken, 2}));
}

TEST(Reference, SamplingFollowsTheDistribution) {
  constexpr int kDraws = 20000;
  const Floats logits = {std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  const std::vector<std::pair<SamplingRow, Floats>> cases = {
      {settings(1), {1, 4, 2, 3}},
      {settings(0.5F), {1, 16, 4, 9}},
      {settings(1, 3), {0, 4, 2, 3}},
      {settings(1, 0, 0.65F), {0, 4, 0, 3}},
      {settings(1, 2, 0.55F), {0, 1, 0, 0}},  // 4/7 of the top two
      {settings(1, 0, 1, 0.3F), {0, 4, 2, 3}}};
  for (auto [row, weights] : cases) {
    for (const bool by_seed : {true, false}) {
      Floats shares(4);
      for (int draw = 0; draw < kDraws; ++draw) {
        row.seed_low = by_seed ? draw : 0;
        row.position = by_seed ? 0 : draw;
        shares[reference::sample(logits, row)] += 1.0F / kDraws;
      }
      const float total = weights[0] + weights[1] + weights[2] + weights[3];
      for (int token = 0; token < 4; ++token)
        EXPECT_NEAR(shares[token], weights[token] / total, weights[token] > 0 ? 0.012 : 0);
    }
  }
}

TEST(Reference, Penalties) {
  const SamplingRow row{.repetition_penalty = 2, .presence_penalty = 0.5F, .frequency_penalty = 0.25F};
  EXPECT_EQ(penalized(row, 4, 0), 4);
  EXPECT_EQ(penalized(row, 4, kInPrompt), 2);
  EXPECT_EQ(penalized(row, -4, kInPrompt), -8);
  EXPECT_EQ(penalized(row, 4, kInPrompt + 2), 1);
}

}  // namespace
}  // namespace anywarp::test

#include "tools/doctor/doctor.h"

#include <algorithm>
#include <cmath>

#include "device/gpu/pci.h"
#include "support/tiny_model.h"
#include "support/values.h"
#include "tools/doctor/model_checks.h"

namespace anywarp::test {
namespace {

std::vector<std::string> failing(const std::vector<doctor::Check>& checks) {
  std::vector<std::string> names;
  for (const doctor::Check& check : checks) {
    if (!check.passed()) names.push_back(check.name);
  }
  return names;
}

TEST(Doctor, OneBadRowIsNotDilutedByGoodOnes) {
  EXPECT_EQ(doctor::worst_row_error(Floats{300, 400, 3, 4}, Floats{300, 400, 3, 4}, 2), 0);
  EXPECT_DOUBLE_EQ(doctor::worst_row_error(Floats{300, 400, 3, 3}, Floats{300, 400, 3, 4}, 2), 0.2);
  EXPECT_EQ(doctor::worst_row_error(Floats{NAN, 4}, Floats{3, 4}, 2), INFINITY);
}

TEST(Doctor, NamesTheLayerThatDisagrees) {
  const TinyModel model;
  const LoadOptions options{.device = "cpu", .dtype = "float32", .random_weights = true};
  const doctor::Trace expected = doctor::trace_model(model.config(), options);
  doctor::Trace got = doctor::trace_model(model.config(), options, &expected);
  EXPECT_EQ(failing(doctor::compare_traces(got, expected)), std::vector<std::string>());
  got.steps[1][2].values[5] += 1;  // in the step of one token, after the second layer
  EXPECT_EQ(failing(doctor::compare_traces(got, expected)), std::vector<std::string>{"layer 1"});
}

TEST(Doctor, RoundingToInt8IsNoFaultOfAQuantizedModel) {
  const TinyModel model;
  const doctor::Trace expected =
      doctor::trace_model(model.config(), {.device = "cpu", .dtype = "float32", .random_weights = true});
  doctor::Trace got = expected;
  for (float& logit : got.steps[0].back().values) logit *= 1.1F;  // as far off as a trained layer with outliers is
  EXPECT_EQ(failing(doctor::compare_traces(got, expected)), std::vector<std::string>{"output"});
  got.quantized = true;
  EXPECT_EQ(failing(doctor::compare_traces(got, expected)), std::vector<std::string>());
}

TEST(Doctor, AFaultDoesNotSpreadToLaterLayers) {
  const TinyModel model;
  const LoadOptions options{.device = "cpu", .dtype = "float32", .random_weights = true};
  const doctor::Trace expected = doctor::trace_model(model.config(), options);
  std::string config = read_file(model.config()).value_or("");
  write_file_atomically(model.config(),
                        config.insert(1, R"("rope_theta": 3,)"));  // every layer now differs, and nothing else
  EXPECT_EQ(failing(doctor::compare_traces(doctor::trace_model(model.config(), options, &expected), expected)),
            (std::vector<std::string>{"layer 0", "layer 1"}));
}

TEST(Doctor, AFlippedRouteIsForgivenButNotAFaultyRouter) {
  const TinyModel model;
  write_file_atomically(model.config(), R"({"model_type": "qwen3_moe", "vocab_size": 64, "hidden_size": 32,
      "intermediate_size": 32, "moe_intermediate_size": 32, "num_experts": 8, "num_experts_per_tok": 1,
      "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16,
      "max_position_embeddings": 128})");
  const LoadOptions options{.device = "cpu", .dtype = "float32", .random_weights = true};
  const doctor::Trace own = doctor::trace_model(model.config(), options);
  const auto failing_with_flips = [&](size_t tokens) {
    doctor::Trace guide = own;
    for (int32_t& id : std::span(guide.steps[0][1].route_ids).first(tokens)) id ^= 1;
    const doctor::Trace got = doctor::trace_model(model.config(), options, &guide);
    EXPECT_EQ(got.steps[0][1].rerouted, tokens);
    EXPECT_NE(got.steps[0][1].values, own.steps[0][1].values) << "the guide's experts should have run";
    return failing(doctor::compare_traces(got, got));
  };
  EXPECT_EQ(failing_with_flips(5), std::vector<std::string>());
  EXPECT_EQ(failing_with_flips(70), std::vector<std::string>{"layer 0"});
}

TEST(Doctor, FindsCardsOnTheBusWithoutTheirDriver) {
  const TemporaryFolder root;
  for (const auto& [bus, kind] : {std::pair{"0000:3b:00.0", "0x0b4000\n"}, {"0000:01:00.0", "0x020000\n"}}) {
    const fs::path folder = root.path() / "sys/bus/pci/devices" / bus;
    fs::create_directories(folder);
    write_file_atomically(folder / "class", kind);
    write_file_atomically(folder / "vendor", "0x1d94\n");
    write_file_atomically(folder / "device", "0x6210\n");
  }
  const std::vector<PciCard> cards = pci_cards(root.path());
  ASSERT_EQ(cards.size(), 1);
  EXPECT_EQ(cards[0].id + cards[0].kernel_driver, "1d94:6210");
  EXPECT_EQ(pci_card_at("0000:3B:00.0", root.path()).id, "1d94:6210");
}

}  // namespace
}  // namespace anywarp::test

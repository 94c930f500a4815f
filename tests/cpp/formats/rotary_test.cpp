#include "fixture.h"

namespace anywarp {
namespace {

class Rotary : public ModelFilesTest {
 protected:
  RotarySpec rotary_with(std::string_view members) const { return attention_of(config_with(members)).rotary; }
};

struct Expected {
  const char* members;
  std::vector<float> inverse_frequencies;
  float magnitude;
};

// inv_freq and attention_scaling of LlamaRotaryEmbedding(LlamaConfig(head_dim=12, **members)) in transformers 5.
TEST_F(Rotary, MatchesTransformers) {
  const Expected cases[] = {
      {R"("rope_scaling": null)", {1, 0.215443447, 0.046415884, 0.00999999978, 0.00215443433, 0.000464158948}, 1},
      {R"("rope_theta": 1000000)", {1, 0.099999994, 0.00999999885, 0.00100000005, 9.99999684e-05, 1.00000034e-05}, 1},
      {R"("rope_scaling": {"type": "linear", "factor": 2.5})",
       {0.400000006, 0.0861773789, 0.0185663532, 0.00399999972, 0.000861773733, 0.000185663579},
       1},
      {R"("rope_theta": 500000, "rope_scaling": {"rope_type": "llama3", "factor": 32,
          "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192})",
       {1, 0.112246193, 0.0125992084, 0.000429556705, 4.96062694e-06, 5.5681187e-07},
       1},
      {R"("rope_parameters": {"rope_type": "yarn", "rope_theta": 1000000, "factor": 4,
          "original_max_position_embeddings": 32768})",
       {1, 0.099999994, 0.00999999885, 0.000625000044, 2.49999921e-05, 2.50000085e-06},
       1.13862944},
      {R"("rope_scaling": {"type": "yarn", "factor": 40, "mscale": 1, "mscale_all_dim": 0.707,
          "beta_fast": 16, "beta_slow": 2, "truncate": false})",
       {1, 0.215443447, 0.0451980084, 0.00254010526, 5.38608547e-05, 1.16039737e-05},
       1.0857264},
      {R"("rope_scaling": {"type": "yarn", "factor": null, "attention_factor": 1.25,
          "original_max_position_embeddings": 512})",
       {1, 0.161582574, 0.0232079402, 0.00249999994, 0.000538608583, 0.000116039737},
       1.25},
  };
  for (const Expected& expected : cases) {
    SCOPED_TRACE(expected.members);
    const RotarySpec rotary = rotary_with(format(R"("head_dim": 12, {})", expected.members));
    ASSERT_EQ(rotary.inverse_frequencies.size(), 6);
    for (int pair = 0; pair < 6; ++pair)
      EXPECT_FLOAT_EQ(rotary.inverse_frequencies[pair], expected.inverse_frequencies[pair]);
    EXPECT_FLOAT_EQ(rotary.magnitude, expected.magnitude);
  }
}

TEST_F(Rotary, EveryLayoutMeansTheSame) {
  const RotarySpec old = rotary_with(R"("rope_theta": 5e5, "rope_scaling": {"type": "yarn", "factor": 4})");
  EXPECT_EQ(old.description, "theta 500000, yarn scaling by 4 from 2048 positions, magnitude 1.13863");
  for (const char* members : {
           R"("rope_theta": 5e5, "rope_scaling": {"rope_type": "yarn", "factor": 4})",
           R"("rope_theta": 7, "rope_parameters": {"rope_type": "yarn", "factor": 4, "rope_theta": 5e5})",
           R"("rope_parameters": {"full_attention": {"rope_type": "yarn", "factor": 4, "rope_theta": 5e5}})",
           // As after a user follows a model card that was written for the old layout.
           R"("rope_parameters": {"rope_theta": 5e5}, "rope_scaling": {"type": "yarn", "factor": 4})",
       })
    EXPECT_EQ(rotary_with(members).inverse_frequencies, old.inverse_frequencies) << members;
}

// As vLLM and YaRN's authors read these keys.
TEST_F(Rotary, AttnFactorMultipliesTheUsualMagnitude) {
  const auto magnitude = [&](std::string_view more) {
    return rotary_with(format(R"("rope_scaling": {"type": "yarn", "factor": 8, {}})", more)).magnitude;
  };
  EXPECT_FLOAT_EQ(magnitude(R"("attn_factor": 0.5)"), 0.5F * 1.20794415F);
  EXPECT_FLOAT_EQ(magnitude(R"("attn_factor": 0.5, "apply_yarn_scaling": false)"), 0.5F);
  EXPECT_FLOAT_EQ(magnitude(R"("attn_factor": 0.5, "attention_factor": 2)"), 2);
}

TEST_F(Rotary, ScalingLengthensTheContext) {
  const auto reach = [&](const char* scaling) {
    return config_with(format(R"("rope_scaling": {})", scaling)).max_positions;
  };
  EXPECT_EQ(reach(R"({"type": "linear", "factor": 2})"), 4096);
  EXPECT_EQ(reach(R"({"type": "yarn", "factor": 4, "original_max_position_embeddings": 1024})"), 4096);
  EXPECT_EQ(reach(R"({"type": "yarn", "factor": 4, "original_max_position_embeddings": 64})"), 2048);
  EXPECT_EQ(reach(R"({"type": "linear", "factor": 1000000})"), kMaxPositions);
}

}  // namespace
}  // namespace anywarp

#include "fixture.h"

namespace anywarp {
namespace {

class ConfigJson : public ModelFilesTest {
 protected:
  ModelConfig read(std::string_view text) const { return read_config_json(write("config.json", text)); }
};

TEST_F(ConfigJson, ReadsEverySetting) {
  const ModelConfig model = config_with(R"("vocab_size": 101, "hidden_size": 48.0, "intermediate_size": 70,
      "num_hidden_layers": 3, "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 10, "rms_norm_eps": 1e-5,
      "max_position_embeddings": 99, "attention_bias": true, "mlp_bias": true, "tie_word_embeddings": true,
      "torch_dtype": "float16", "quantization_config": null, "comment": "NaN \" [ Infinity")");
  const AttentionSpec& attention = attention_of(model);
  const MlpSpec& mlp = *model.first<MlpSpec>();
  EXPECT_EQ(std::vector({model.vocab_size, model.hidden_size, mlp.width, model.num_layers(), attention.heads,
                         attention.kv_heads, attention.head_dim, model.max_positions}),
            std::vector({101, 48, 70, 3, 6, 2, 10, 99}));
  EXPECT_EQ(model.rms_norm_eps, 1e-5F);
  EXPECT_TRUE(attention.qkv_bias && attention.output_bias && mlp.bias && model.tie_word_embeddings);
  EXPECT_EQ(model.dtype, DType::kFloat16);
  EXPECT_EQ(config_with(R"("dtype": "bfloat16")").dtype, DType::kBFloat16);
}

TEST_F(ConfigJson, AbsentKeysTakeTheFamilysDefaults) {
  const auto sizes = [&](std::string_view members, std::string_view type) {
    const ModelConfig model = config_with(members, type);
    return std::vector(
        {model.vocab_size, attention_of(model).kv_heads, attention_of(model).head_dim, model.max_positions});
  };
  EXPECT_EQ(sizes(R"("num_attention_heads": 64)", "llama"), std::vector({32000, 64, 64, 2048}));
  EXPECT_EQ(sizes(R"("num_attention_heads": 64)", "qwen2"), std::vector({151936, 32, 64, 32768}));
  EXPECT_EQ(sizes(R"("num_attention_heads": 64)", "qwen3"), std::vector({151936, 32, 128, 32768}));
  EXPECT_EQ(sizes(R"("num_attention_heads": 64, "num_key_value_heads": null)", "qwen2")[1], 64);
  EXPECT_EQ(config_with("").generation.eos_token_ids, std::vector({2}));
  EXPECT_TRUE(config_with(R"("eos_token_id": null)").generation.eos_token_ids.empty());
}

TEST_F(ConfigJson, RefusesOtherMathsByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("hidden_act": "gelu")", R"(hidden_act is "gelu")"},
      {R"("quantization_config": {"quant_method": "hqq"})", R"(quantization_config.quant_method is "hqq")"},
      {R"("quantization_config": {"bits": 4})", "Supported there: gptq, awq"},
      {R"("head_dim": 7)", "heads of size 7"},
      {R"("head_dim": 258)", "heads of size 258"},
      {R"("hidden_size": 16)", "heads of size 0"},
      {R"("is_causal": false)", "is_causal is false"},
      {R"("per_layer_config": {"0": {"head_dim": 8}})", "differ between layers"},
      {R"("final_logit_softcapping": 30)", "final_logit_softcapping is 30"},
      {R"("scale_emb": 12)", "scale_emb is 12"},
      {R"("quantization": {"bits": 4})", "MLX"},
      {R"("rope_parameters": {"llama_4_scaling_beta": 0.1})", "llama_4_scaling_beta is 0.1"},
      {R"("rope_scaling": {"type": "yarn", "factor": 2, "extrapolation_factor": 0.5})", "extrapolation_factor"},
      {R"("layer_types": ["full_attention", "sliding_attention"])", R"(layer_types[1] is "sliding_attention")"},
      {R"("use_sliding_window": true, "sliding_window": 32768, "layer_types": ["linear_attention"])",
       "linear_attention"},
      {R"("partial_rotary_factor": 0.5)", "partial_rotary_factor is 0.5"},
      {R"("rope_parameters": {"partial_rotary_factor": 0.5})", "partial_rotary_factor is 0.5"},
      {R"("rope_scaling": {"type": "dynamic", "factor": 2})", R"(rope_scaling.type is "dynamic")"},
      {R"("rope_parameters": {"short_mscale": 1.2})", "short_mscale is 1.2"},
      {R"("rope_parameters": {"full_attention": null})", "without rotation"},
  };
  for (const auto& bad : cases)
    EXPECT_TRUE(fails([&] { config_with(bad.first, "qwen2"); }, Status::kUnsupported, bad.second));
}

TEST_F(ConfigJson, RefusesAnotherFamilyBeforeItsSettings) {
  EXPECT_TRUE(fails([&] { config_with(R"("hidden_size": [1])", "mamba"); }, Status::kUnsupported,
                    R"(model_type is "mamba". The supported model types are bert, chatglm, deepseek_v2,)"));
}

TEST_F(ConfigJson, EachFamilyHasItsOwnRuleForWindows) {
  const std::tuple<const char*, std::string, std::vector<int>> cases[] = {
      {"qwen2", R"("use_sliding_window": false, "sliding_window": 4)", {0, 0, 0}},
      {"qwen2", R"("use_sliding_window": true, "sliding_window": null)", {0, 0, 0}},
      {"qwen2", R"("use_sliding_window": true)", {0, 0, 0}},
      {"qwen2", R"("use_sliding_window": true, "max_window_layers": 0, "sliding_window": 32768)", {0, 0, 0}},
      {"qwen3", R"("use_sliding_window": true, "max_window_layers": 1)", {0, 4096, 4096}},
      {"qwen2_moe", R"("use_sliding_window": true, "sliding_window": 9)", {9, 0, 9}},
      {"qwen3_moe", R"("use_sliding_window": true, "sliding_window": 9)", {9, 9, 9}},
      {"mistral", R"("layer_types": ["full_attention", "sliding_attention", "full_attention"])", {0, 4096, 0}},
      {"llama", R"("sliding_window": 9)", {0, 0, 0}},
  };
  for (const auto& [type, members, expected] : cases) {
    std::vector<int> windows;
    for (const LayerSpec& layer : config_with(members + R"(, "num_hidden_layers": 3)", type).layers)
      windows.push_back(std::get<AttentionSpec>(layer.attention).window);
    EXPECT_EQ(windows, expected) << type << members;
  }
}

TEST_F(ConfigJson, DualChunkAttentionLimitsTheContextToOneChunk) {
  EXPECT_EQ(config_with(R"("dual_chunk_attention_config": {"chunk_size": 512})", "qwen2").max_positions, 512);
}

TEST_F(ConfigJson, RefusesTheSideFilesOfOtherQuantisers) {
  write("hf_quant_config.json", R"({"quantization": {"quant_algo": null, "kv_cache_quant_algo": "FP8"}})");
  EXPECT_NO_THROW(config_with(""));
  write("hf_quant_config.json", R"({"quantization": {"quant_algo": "W4A8_AWQ"}})");
  for (const char* members : {"", R"("quantization_config": {"quant_method": "fp8"})"})
    EXPECT_TRUE(fails([&] { config_with(members); }, Status::kUnsupported, R"(quant_algo is "W4A8_AWQ")"));
  fs::rename(root() / "hf_quant_config.json", root() / "quant_model_description.json");
  EXPECT_TRUE(fails([&] { config_with(""); }, Status::kUnsupported, "ModelSlim"));
}

TEST_F(ConfigJson, NamesTheKeyOfABadValue) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("hidden_size": "4096")", R"(hidden_size is "4096", but it must be a whole number)"},
      {R"("hidden_size": 64.5)", "hidden_size is 64.5"},
      {R"("num_attention_heads": 0)", "num_attention_heads is 0"},
      {R"("num_hidden_layers": -1)", "num_hidden_layers is -1"},
      {R"("vocab_size": 18446744073709551615)", "vocab_size is 18446744073709551615"},
      {R"("intermediate_size": 4294967297)", "intermediate_size is 4294967297"},
      {R"("num_key_value_heads": 5)", "a divisor of the 32 attention heads"},
      {R"("tie_word_embeddings": "false")", "true or false"},
      {R"("rms_norm_eps": -1)", "rms_norm_eps is -1"},
      {R"("eos_token_id": [1, "2"])", "eos_token_id[1]"},
      {R"("rope_theta": 0)", "rope_theta is 0"},
      {R"("rope_scaling": "yarn")", "must be an object"},
      {R"("rope_scaling": {"type": "linear"})", "rope_scaling.factor is missing"},
      {R"("rope_scaling": {"type": "llama3", "factor": 8})", "low_freq_factor is missing"},
      {R"("rope_theta": NaN)", "has NaN on line 1"},
      {"\n\"rope_theta\": -Infinity", "has Infinity on line 2"},
      {R"("rope_theta": 1e999)", "not valid JSON"},
  };
  for (const auto& bad : cases) EXPECT_TRUE(fails([&] { config_with(bad.first); }, Status::kBadModel, bad.second));
}

TEST_F(ConfigJson, ExplainsAFileThatIsNoConfig) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "not valid JSON"},
      {R"({"model_type": "lla)", "not valid JSON"},
      {"{\"model_type\": \"\xff\"}", "not valid JSON"},
      {std::string("{}\0x", 4), "zero byte"},
      {"[]", "does not hold a JSON object"},
      {"{}", "model_type is missing"},
      {std::string(1000000, '['), "nested more than 64 levels"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
  };
  for (const auto& bad : cases) EXPECT_TRUE(fails([&] { read(bad.first); }, Status::kBadModel, bad.second));
  fs::resize_file(root() / "config.json", int64_t{3} << 30);
  EXPECT_TRUE(fails([&] { read_config_json(root() / "config.json"); }, Status::kBadModel, "3.0 GiB long"));
}

TEST_F(ConfigJson, IgnoresAByteOrderMarkAndCarriageReturns) {
  EXPECT_EQ(read("\xef\xbb\xbf{\r\n\"model_type\": \"llama\",\r\n\"vocab_size\": 7\r\n}\r\n").vocab_size, 7);
}

TEST_F(ConfigJson, UnitesTheEndTokensOfBothFiles) {
  write("generation_config.json", R"({"eos_token_id": [7, 5, 32000]})");
  EXPECT_EQ(config_with(R"("eos_token_id": 5)").generation.eos_token_ids, std::vector({5, 7}));
}

TEST_F(ConfigJson, ATemperatureCountsUnlessDoSampleIsFalse) {
  constexpr float kAbsent = -1;
  const auto settings = [&](std::string_view text) {
    write("generation_config.json", text);
    const SamplingDefaults read = config_with("").generation.sampling;
    return std::vector({read.temperature.value_or(kAbsent), static_cast<float>(read.top_k.value_or(kAbsent)),
                        read.top_p.value_or(kAbsent), read.min_p.value_or(kAbsent),
                        read.repetition_penalty.value_or(kAbsent)});
  };
  EXPECT_EQ(settings("{}"), std::vector<float>(5, kAbsent));
  EXPECT_EQ(settings(R"({"temperature": 0.7})"), std::vector<float>({0.7F, kAbsent, kAbsent, kAbsent, kAbsent}));
  EXPECT_EQ(settings(R"({"top_p": 0.5})"), std::vector<float>({1, kAbsent, 0.5, kAbsent, kAbsent}));
  EXPECT_EQ(settings(R"({"temperature": 0.7, "do_sample": false})")[0], 0);
  EXPECT_EQ(settings(R"({"do_sample": true})"), std::vector<float>({1, 50, kAbsent, kAbsent, kAbsent}));
  EXPECT_EQ(settings(R"({"do_sample": true, "temperature": 0.5, "top_k": 20, "top_p": 0.75, "min_p": 0.25,
                         "repetition_penalty": 1.5})"),
            std::vector<float>({0.5, 20, 0.75, 0.25, 1.5}));
  EXPECT_TRUE(fails([&] { settings(R"({"top_p": 2})"); }, Status::kBadModel, "generation_config.json, top_p is 2"));
}

}  // namespace
}  // namespace anywarp

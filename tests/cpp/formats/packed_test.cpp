// The values that each layout unpacks to are checked against NumPy, in tests/python/test_unpacking.py.
#include <atomic>
#include <numeric>
#include <random>
#include <thread>

#include "fixture.h"
#include "formats/checkpoint.h"
#include "formats/packed/strip_cache.h"

namespace anywarp {
namespace {

class Packed : public ModelFilesTest {
 protected:
  static constexpr int64_t kLines = 37;
  static constexpr int64_t kLineBytes = 3 * packed::StripCache::kStripBytes + 400;

  // A tensor "w" of random bytes.
  TensorIndex random_lines() {
    std::mt19937 random(1);
    while (std::ssize(lines_) < kLines * kLineBytes) lines_ += static_cast<char>(random());
    const std::string header =
        format(R"({"w":{"dtype":"I32","shape":[{},{}],"data_offsets":[0,{}]}})", kLines, kLineBytes / 4, lines_.size());
    return {root(), {.paths = {write("model.safetensors", safetensors(header, lines_))}}};
  }

  bool reads_right(packed::StripCache& cache, const IndexedTensor& tensor, int64_t first, int64_t count) const {
    std::string wanted;
    for (int64_t line = 0; line < kLines; ++line) wanted += lines_.substr(line * kLineBytes + first, count);
    const std::vector<uint8_t> got = cache.read(tensor, first, count);
    return std::string(got.begin(), got.end()) == wanted;
  }

 private:
  std::string lines_;
};

TEST_F(Packed, ThreadsShareStripsAndLeaveNoneBehind) {
  TensorIndex tensors = random_lines();
  const IndexedTensor& tensor = tensors.take("w");
  packed::StripCache cache;
  constexpr int64_t kPiece = 48;  // some straddle two strips
  std::atomic<int64_t> next = 0;
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int64_t first = next.fetch_add(kPiece); first < kLineBytes; first = next.fetch_add(kPiece))
        EXPECT_TRUE(reads_right(cache, tensor, first, std::min(kPiece, kLineBytes - first))) << first;
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(cache.bytes_held(), 0);
}

TEST_F(Packed, StripsStayWithinTheirLimit) {
  TensorIndex tensors = random_lines();
  constexpr int64_t kLimit = 2 * kLines * packed::StripCache::kStripBytes;
  packed::StripCache cache(kLimit);
  for (int64_t turn = 0; turn < 12; ++turn) {
    EXPECT_TRUE(reads_right(cache, tensors.take("w"), turn % 4 * packed::StripCache::kStripBytes + turn * 16, 16));
    EXPECT_GT(cache.bytes_held(), 0);
    EXPECT_LE(cache.bytes_held(), kLimit);
  }
}

TEST_F(Packed, RefusesOtherSchemesFromTheConfigAlone) {
  const std::string compressed = R"("quant_method": "compressed-tensors", )";
  const std::string group = compressed + R"("config_groups": {"g": {"weights": )";
  const std::pair<std::string, std::string> cases[] = {
      {R"("quant_method": "bitsandbytes")", R"(quant_method is "bitsandbytes". Supported there: gptq, awq, fp8)"},
      {R"("quant_method": "gptq", "bits": 3)", "bits is 3. Supported there: 4 or 8 bits"},
      {R"("quant_method": "gptq", "bits": 4, "checkpoint_format": "marlin")", R"(checkpoint_format is "marlin")"},
      {R"("quant_method": "gptq", "bits": 4, "is_marlin_format": true)", "is_marlin_format is true"},
      {R"("quant_method": "awq", "bits": 4, "version": "GEMV")", R"(version is "GEMV")"},
      {R"("quant_method": "awq", "bits": 4, "zero_point": false)", "zero_point is false"},
      {R"("quant_method": "fp8", "fmt": "e5m2")", R"(fmt is "e5m2")"},
      {compressed + R"("format": "mxfp6-pack-quantized")", R"(format is "mxfp6-pack-quantized")"},
      {R"("quant_method": "modelopt", "quant_algo": "NVFP4_AWQ")", R"(quant_algo is "NVFP4_AWQ")"},
      {R"("quant_algo": "MIXED_PRECISION", "quantized_layers": {"a": {"quant_algo": "W4A16_AWQ"}})", "W4A16_AWQ"},
      {R"("quant_method": "slimquant_w4a8", "mixed_precision": {"experts": {"format": "x"}})", R"(format is "x")"},
      {compressed + R"("sparsity_config": {"format": "sparse-24-bitmask"})", "sparse-24-bitmask"},
      {compressed + R"("transform_config": {"config_groups": {}})", "no transforms"},
      {group + R"({"type": "float", "num_bits": 6}}})", "num_bits is 6"},
      {group + R"({"num_bits": 4, "strategy": "token"}}})", R"(strategy is "token")"},
  };
  for (const auto& refused : cases)
    EXPECT_TRUE(fails([&] { config_with(R"("quantization_config": {)" + refused.first + "}"); }, Status::kUnsupported,
                      refused.second));
}

TEST_F(Packed, OnlyAModelThatAsksForItGetsOneScaleForAToken) {
  for (const auto& [activations, expected] : {std::pair{R"({"num_bits": 8, "type": "int", "strategy": "token"})", true},
                                              {R"({"num_bits": 8, "strategy": "tensor"})", true},
                                              {R"({"num_bits": 8, "strategy": "group"})", false},
                                              {R"({"num_bits": 8, "symmetric": false})", false},
                                              {R"({"num_bits": 8, "type": "float"})", false},
                                              {"null", false}}) {
    const fs::path config = write_config(format(
        R"("quantization_config": {"quant_method": "compressed-tensors", "format": "int-quantized", )"
        R"("config_groups": {"g": {"targets": ["Linear"], "weights": {"num_bits": 8}, "input_activations": {}}}})",
        activations));
    EXPECT_EQ(random_model(config).checkpoint->expect("a.weight", {1, 32}).quant.value().int8_tokens, expected)
        << activations;
  }
}

TEST_F(Packed, OnlyAModelThatAsksForItGetsFp8Tokens) {
  const std::string group =
      R"("compressed-tensors", "format": "float-quantized", "config_groups": {"g": {"targets": ["Linear"], )"
      R"("weights": {"num_bits": 8, "type": "float"}, "input_activations": )";
  for (const auto& [method, expected] : {std::pair<std::string, bool>{R"("fp8", "activation_scheme": "dynamic")", true},
                                         {R"("fp8")", false},
                                         {R"("modelopt", "quant_algo": "FP8")", true},
                                         {R"("modelopt", "quant_algo": "FP8_PB_WO")", false},
                                         {group + R"({"num_bits": 8, "type": "float"}}})", true},
                                         {group + "null}}", false}}) {
    const fs::path config = write_config(R"("quantization_config": {"quant_method": )" + method + "}");
    EXPECT_EQ(random_model(config).checkpoint->expect("a.weight", {1, 32}).quant.value().fp8_tokens, expected)
        << method;
  }
}

TEST_F(Packed, RandomWeightsKeepTheTypesOfAFolder) {
  const fs::path config = write_config(R"("quantization_config": {"quant_method": "fp8"})");
  write("model.safetensors", safetensors(R"({"a.weight":{"dtype":"F8_E4M3","shape":[1,32],"data_offsets":[0,32]},)"
                                         R"("a.weight_scale":{"dtype":"F32","shape":[],"data_offsets":[32,36]}})",
                                         std::string(36, '\0')));
  EXPECT_EQ(random_model(root()).checkpoint->expect("a.weight", {1, 32}).quant, quant::fp8(32));
  EXPECT_FALSE(random_model(config, {}, /*plain=*/true).checkpoint->expect("a.weight", {1, 32}).quant);
}

TEST_F(Packed, RandomWeightsHaveTheTypesOfALoneConfig) {
  const std::string groups = R"("quant_method": "compressed-tensors", "format": "int-quantized", "config_groups": {)"
                             R"("a": {"targets": ["Linear"], "weights": {"num_bits": 8}})";
  const std::pair<std::string, std::string> cases[] = {
      {groups + R"(}, "ignore": ["lm_head"])", "INT8 INT8 - - -"},
      {groups + R"(, "b": {"targets": ["re:.*experts\\.\\d+\\.up_proj$"], "weights": {"num_bits": 4}}})",
       "INT8 INT4 - INT8 -"},
      {R"("quant_method": "fp8", "modules_to_not_convert": ["model.layers.*.self_attn"])", "- FP8 - - -"},
      {R"("quant_method": "gptq", "bits": 4, "group_size": 128, "dynamic": {"-:.*attn.*": {}})", "- INT4 - - -"},
      {R"("quant_method": "mxfp4")", "- MXFP4 - - -"},
      {R"("quant_method": "slimquant_w4a8")", "INT8 INT4 - - -"},
      {R"("quant_algo": "NVFP4", "ignore": ["model.language_model.layers.1.self*"])", "- NVFP4 - NVFP4 -"},
      {R"("quant_algo": "MIXED_PRECISION", "quantized_layers": {"model.layers.1.mlp.experts": {"quant_algo": "FP8"}})",
       "- FP8 - - -"}};
  constexpr int64_t kRows = 16;
  constexpr int64_t kCols = 256;
  for (const auto& [settings, expected] : cases) {
    const Model model = random_model(write_config(R"("quantization_config": {)" + settings + "}"));
    std::vector<std::string_view> types;
    for (const char* module : {"model.layers.1.self_attn.q_proj", "model.layers.1.mlp.experts.7.up_proj",
                               "model.layers.1.mlp.gate", "lm_head", "model.embed_tokens"}) {
      const StoredTensor tensor = model.checkpoint->expect(format("{}.weight", module), {kRows, kCols});
      types.push_back(tensor.quant ? tensor.quant->name : "-");
      std::vector<float> values(kRows * kCols);
      model.checkpoint->read(tensor, 0, std::ssize(values), values.data(), DType::kFloat32);
      const float gain = std::inner_product(values.begin(), values.end(), values.begin(), 0.0F) / kRows;
      EXPECT_TRUE(gain > 0.4 && gain < 2.5) << settings << module << gain;
    }
    EXPECT_EQ(join(types, " "), expected) << settings;
  }
  const fs::path broken = write_config(R"("quantization_config": {"quant_method": "fp8", "ignore": ["re:[a"]})");
  const Model model = random_model(broken.parent_path());  // a folder without weights is a lone config too
  EXPECT_TRUE(fails(
      [&] {
        model.checkpoint->expect("a.weight", {1, 32});
      },
      Status::kUnsupported, "regular expression"));
}

}  // namespace
}  // namespace anywarp

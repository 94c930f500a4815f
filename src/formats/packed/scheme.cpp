#include "formats/packed/scheme.h"

#include <algorithm>

#include "formats/json.h"
#include "formats/limits.h"
#include "formats/model_folder.h"

namespace anywarp::packed {
namespace {

constexpr std::string_view kRemedy = "Use another quantisation of the model, or its bfloat16 or float16 version.";

std::string lower_case(std::string text) {
  for (char& c : text)
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  return text;
}

Error refusal(const Json& value, std::string_view supported) {
  return value.unsupported(format("Supported there: {}. {}", supported, kRemedy));
}

// The value in lower case, or the first of `supported` if there is none.
std::string one_of(const Json& value, std::initializer_list<std::string_view> supported) {
  std::string name = value ? lower_case(value.string()) : std::string(*supported.begin());
  if (std::ranges::count(supported, name) == 0) throw refusal(value, join(supported));
  return name;
}

void check_bits(const Json& bits, std::initializer_list<int64_t> supported) {
  if (std::ranges::count(supported, bits.integer(0, 64)) == 0) throw refusal(bits, join(supported, " or ") + " bits");
}

Json either(const Json& settings, const char* key, const char* older_key) {
  return settings[settings[key] || !settings[older_key] ? key : older_key];
}

int64_t read_group_columns(const Json& size) { return std::max<int64_t>(size.integer_or(0, -1, kMaxWidth), 0); }

std::array<int64_t, 2> read_block(const Json& block) {
  const std::vector<Json> sides = block.items();
  if (sides.size() != 2) throw block.invalid("a list of two sizes");
  return {sides[0].integer(1, kMaxWidth), sides[1].integer(1, kMaxWidth)};
}

std::optional<Json> file_beside(const fs::path& config_file, const char* name) {
  return Json::load_config(config_file.parent_path() / name);
}

Scheme read_gptq(const Json& settings, const fs::path& config_file) {
  check_bits(settings["bits"], {4, 8});
  if (const Json marlin = settings["is_marlin_format"]; marlin.boolean_or(false)) throw refusal(marlin, "false");
  if (const Json rotation = settings["rotation"]) throw refusal(rotation, "null");
  // Older versions of transformers drop the format when they copy the settings into config.json.
  Json layout = either(settings, "checkpoint_format", "format");
  if (!layout)
    if (const std::optional<Json> own = file_beside(config_file, "quantize_config.json"))
      layout = either(*own, "checkpoint_format", "format");
  return {.method = Method::kGptq,
          .group_columns = read_group_columns(settings["group_size"]),
          .zero_points_less_one = one_of(layout, {"gptq", "gptq_v2"}) == "gptq",
          .needs_g_idx = settings["desc_act"].boolean_or(false)};
}

Scheme read_awq(const Json& settings) {
  check_bits(either(settings, "bits", "w_bit"), {4});
  for (const char* key : {"version", "format", "checkpoint_format"}) one_of(settings[key], {"gemm"});
  if (const Json backend = settings["backend"]; backend && backend.string() == "llm-awq")
    throw refusal(backend, "autoawq");
  if (const Json zero_point = settings["zero_point"]; !zero_point.boolean_or(true)) throw refusal(zero_point, "true");
  return {.method = Method::kAwq, .group_columns = read_group_columns(either(settings, "group_size", "q_group_size"))};
}

Scheme read_fp8(const Json& settings) {
  one_of(settings["fmt"], {"e4m3"});
  Scheme scheme{.method = Method::kFp8};
  if (const Json block = settings["weight_block_size"]) scheme.block = read_block(block);
  return scheme;
}

Scheme read_compressed_tensors(const Json& settings) {
  const auto check_format = [](const Json& name) {
    one_of(name, {"pack-quantized", "float-quantized", "naive-quantized", "mixed-precision", "dense"});
  };
  check_format(settings["format"]);
  one_of(settings["sparsity_config"]["format"], {"dense"});
  if (const Json transforms = settings["transform_config"]; !transforms.keys().empty())
    throw refusal(transforms, "no transforms");

  Scheme scheme{.method = Method::kCompressedTensors, .needs_zero_points = true};
  if (const Json cache = settings["kv_cache_scheme"]) {
    const bool is_float = cache["type"] && cache["type"].string() == "float";
    scheme.cache_format = is_float ? CacheFormat::kFp8 : CacheFormat::kInt8;
    if (!cache["symmetric"].boolean_or(true) || cache["num_bits"].count_or(8, 64) != 8) scheme.cache_format.reset();
  }
  const Json groups = settings["config_groups"];
  for (const std::string& name : groups.keys()) {
    const Json weights = groups[name]["weights"];
    if (!weights) continue;
    check_format(groups[name]["format"]);
    if (one_of(weights["type"], {"int", "float"}) == "int") {
      check_bits(weights["num_bits"], {4, 8});
      if (weights["symmetric"].boolean_or(true)) scheme.needs_zero_points = false;
    } else {
      check_bits(weights["num_bits"], {8});
    }
    if (one_of(weights["strategy"], {"tensor", "channel", "group", "block"}) != "block") continue;
    const Json block = weights["block_structure"];
    if (scheme.block && scheme.block != read_block(block)) throw refusal(block, "one block size for the whole model");
    scheme.block = read_block(block);
  }
  return scheme;
}

Scheme read_settings(const Json& settings, const std::string& method, const fs::path& config_file) {
  if (method == "gptq") return read_gptq(settings, config_file);
  if (method == "awq") return read_awq(settings);
  return method == "fp8" ? read_fp8(settings) : read_compressed_tensors(settings);
}

// These tools leave quantization_config out of config.json, or as the source model had it.
void refuse_other_tools(const Json& config, const fs::path& config_file) {
  if (const std::optional<Json> settings = file_beside(config_file, "hf_quant_config.json")) {
    if (const Json algorithm = (*settings)["quantization"].or_else(*settings)["quant_algo"])
      throw algorithm.unsupported(format("The formats of NVIDIA's ModelOpt are not supported. {}", kRemedy));
  }
  if (const fs::path file = config_file.parent_path() / "quant_model_description.json"; is_present(file))
    throw Error(Status::kUnsupported,
                "{} shows that ModelSlim quantised the model, whose formats are not supported. {}", file.string(),
                kRemedy);
  if (const Json settings = config["quantization"]; settings && !config["quantization_config"])
    throw settings.unsupported(format("The formats of MLX are not supported. {}", kRemedy));
}

}  // namespace

Scheme read_scheme(const fs::path& config_file) {
  constexpr std::string_view kMethods = "a quant_method of gptq, awq, fp8 or compressed-tensors";
  const Json config = Json::load(config_file, kMaxConfigBytes);
  refuse_other_tools(config, config_file);
  if (const Json settings = either(config, "quantization_config", "compression_config")
                                .or_else(config["text_config"]["quantization_config"])) {
    if (!settings["quant_method"]) throw refusal(settings, kMethods);
    return read_settings(settings, one_of(settings["quant_method"], {"gptq", "awq", "fp8", "compressed-tensors"}),
                         config_file);
  }
  // Early AutoGPTQ and AutoAWQ left config.json as it was.
  if (const std::optional<Json> settings = file_beside(config_file, "quantize_config.json"))
    return read_settings(*settings, one_of((*settings)["quant_method"], {"gptq", "awq"}), config_file);
  if (const std::optional<Json> settings = file_beside(config_file, "quant_config.json"))
    return read_settings(*settings, one_of((*settings)["quant_method"], {"awq", "gptq"}), config_file);
  return {};
}

}  // namespace anywarp::packed

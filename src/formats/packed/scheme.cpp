#include "formats/packed/scheme.h"

#include <algorithm>

#include "formats/json.h"
#include "formats/limits.h"
#include "formats/model_folder.h"
#include "formats/packed/matrix.h"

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

// For the methods whose only setting is a block's size.
Scheme read_blocks(Method method, const Json& settings) {
  Scheme scheme{.method = method, .int8_tokens = method == Method::kInt8 || method == Method::kSlimQuant};
  scheme.fp8_tokens = method == Method::kFp8 && settings["activation_scheme"];
  if (const Json block = settings["weight_block_size"]) scheme.block = read_block(block);
  return scheme;
}

// One scale for a whole tensor is coarser than one for each token, so it counts too.
bool are_int8_tokens(const Json& activations) {
  const Json type = activations["type"];
  const Json strategy = activations["strategy"];
  return activations["num_bits"].equals(8) && (!type || type.string() == "int") &&
         activations["symmetric"].boolean_or(true) &&
         (!strategy || strategy.string() == "token" || strategy.string() == "tensor");
}

Scheme read_compressed_tensors(const Json& settings) {
  const auto check_format = [](const Json& name) {
    one_of(name, {"pack-quantized", "int-quantized", "float-quantized", "naive-quantized", "nvfp4-pack-quantized",
                  "mxfp4-pack-quantized", "mxfp8-quantized", "mixed-precision", "dense"});
  };
  check_format(settings["format"]);
  one_of(settings["sparsity_config"]["format"], {"dense"});
  if (const Json transforms = settings["transform_config"]; !transforms.keys().empty())
    throw refusal(transforms, "no transforms");

  Scheme scheme{
      .method = Method::kCompressedTensors, .needs_zero_points = true, .int8_tokens = true, .fp8_tokens = true};
  int most_bits = 0;  // of integers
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
    check_bits(weights["num_bits"], {4, 8});
    if (one_of(weights["type"], {"int", "float"}) == "int") {
      const bool symmetric = weights["symmetric"].boolean_or(true);
      scheme.needs_zero_points = scheme.needs_zero_points && !symmetric;
      scheme.some_have_zero_points = scheme.some_have_zero_points || !symmetric;
      scheme.int8_tokens = scheme.int8_tokens && are_int8_tokens(groups[name]["input_activations"]);
      most_bits = std::max(most_bits, weights["num_bits"].size(8));
    } else if (weights["num_bits"].equals(8)) {
      const Json activations = groups[name]["input_activations"];
      scheme.fp8_tokens = scheme.fp8_tokens && activations["num_bits"].equals(8) && activations["type"] &&
                          activations["type"].string() == "float";
    }
    if (one_of(weights["strategy"], {"tensor", "channel", "group", "tensor_group", "block"}) != "block") continue;
    const Json block = weights["block_structure"];
    if (scheme.block && scheme.block != read_block(block)) throw refusal(block, "one block size for the whole model");
    scheme.block = read_block(block);
  }
  if (most_bits > 0) scheme.byte_code_bits = most_bits;
  return scheme;
}

// It leaves the source model's quantization_config in place, and the matrices that it did not touch in that format.
Scheme read_modelopt(const Json& settings, const Json& in_config) {
  Scheme scheme = read_blocks(Method::kModelOpt, in_config);
  const auto check = [&](const Json& layer) {
    const Json algorithm = layer["quant_algo"];
    if (!algorithm || algorithm.string() == "MIXED_PRECISION") return;
    const QuantType type = type_of_algorithm(algorithm);
    if (algorithm.string() == "FP8_PB_WO") scheme.block = {type.span, type.span};
    if (algorithm.string() == "FP8" || algorithm.string() == "FP8_PER_CHANNEL_PER_TOKEN") scheme.fp8_tokens = true;
  };
  check(settings);
  const Json layers = settings["quantized_layers"];
  for (const std::string& name : layers.keys()) check(layers[name]);

  // Its scales may be for a cache of 4 bits. Early versions name the cache's format, and later ones describe it.
  const Json cache = settings["kv_cache_quant_algo"].or_else(settings["kv_cache_scheme"]);
  if (cache &&
      (cache.is_string() ? cache.string() != "FP8" : !cache["num_bits"].equals(8) || cache["type"].string() != "float"))
    scheme.cache_format.reset();
  return scheme;
}

Method method_of(const Json& name) {
  constexpr std::pair<std::string_view, Method> kMethods[] = {{"gptq", Method::kGptq},
                                                              {"awq", Method::kAwq},
                                                              {"fp8", Method::kFp8},
                                                              {"compressed-tensors", Method::kCompressedTensors},
                                                              {"modelopt", Method::kModelOpt},
                                                              {"modelopt_fp4", Method::kModelOpt},
                                                              {"mxfp4", Method::kMxfp4},
                                                              {"w8a8_int8", Method::kInt8},
                                                              {"blockwise_int8", Method::kInt8},
                                                              {"slimquant_w4a8", Method::kSlimQuant}};
  std::vector<std::string_view> names;
  for (const auto& [known, method] : kMethods) {
    if (name && lower_case(name.string()) == known) return method;
    names.push_back(known);
  }
  throw refusal(name, join(names));
}

Json settings_in(const Json& config) {
  return either(config, "quantization_config", "compression_config")
      .or_else(either(config["text_config"], "quantization_config", "compression_config"));
}

// These tools leave quantization_config out of config.json, or as the source model had it.
void refuse_other_tools(const Json& config, const fs::path& config_file) {
  if (const fs::path file = config_file.parent_path() / "quant_model_description.json"; is_present(file))
    throw Error(Status::kUnsupported,
                "{} shows that ModelSlim quantised the model, whose formats are not supported. {}", file.string(),
                kRemedy);
  if (const Json settings = config["quantization"]; settings && !config["quantization_config"])
    throw settings.unsupported(format("The formats of MLX are not supported. {}", kRemedy));
}

std::optional<Settings> find_settings(const Json& config, const fs::path& config_file) {
  refuse_other_tools(config, config_file);
  const Json settings = settings_in(config);
  if (const std::optional<Json> file = file_beside(config_file, "hf_quant_config.json")) {
    const Json own = (*file)["quantization"].or_else(*file);
    if (own["quant_algo"] || !settings) return {{Method::kModelOpt, own}};
  }
  if (settings) {
    const Json method = settings["quant_method"];
    const Method known = !method && settings["quant_algo"] ? Method::kModelOpt : method_of(method);
    const Json experts = config["expert_dtype"];
    return {{known, known == Method::kModelOpt ? settings["quantization"].or_else(settings) : settings,
             experts && experts.string() == "fp4"}};
  }
  // Early AutoGPTQ and AutoAWQ left config.json as it was.
  const auto early = [](const Json& own, std::initializer_list<std::string_view> methods) {
    return Settings{one_of(own["quant_method"], methods) == "gptq" ? Method::kGptq : Method::kAwq, own};
  };
  if (const std::optional<Json> own = file_beside(config_file, "quantize_config.json"))
    return early(*own, {"gptq", "awq"});
  if (const std::optional<Json> own = file_beside(config_file, "quant_config.json"))
    return early(*own, {"awq", "gptq"});
  return std::nullopt;
}

}  // namespace

QuantType type_of_algorithm(const Json& algorithm) {
  constexpr std::pair<std::string_view, QuantType> kAlgorithms[] = {
      {"FP8", quant::fp8(0)},
      {"FP8_PER_CHANNEL_PER_TOKEN", quant::fp8(0)},
      {"FP8_PB_WO", quant::fp8(128)},
      {"MXFP8", quant::fp8(32)},
      {"NVFP4", quant::kNvfp4},
      {"W4A16_NVFP4", quant::kNvfp4},
      {"MXFP4", quant::kMxfp4},
      {"W4A16_MXFP4", quant::kMxfp4},
      {"W4A8_MXFP4_FP8", quant::kMxfp4},
      {"W8A16", symmetric_integers(8, 0, DType::kFloat32)}};
  std::vector<std::string_view> names;
  for (const auto& [name, type] : kAlgorithms) {
    if (lower_case(algorithm.string()) == lower_case(std::string(name))) return type;
    names.push_back(name);
  }
  throw refusal(algorithm, join(names));
}

std::optional<Settings> find_settings(const fs::path& config_file) {
  return find_settings(Json::load(config_file, kMaxConfigBytes), config_file);
}

Scheme read_scheme(const fs::path& config_file) {
  const Json config = Json::load(config_file, kMaxConfigBytes);
  const std::optional<Settings> found = find_settings(config, config_file);
  if (!found) return {};
  const Json& settings = found->keys;
  switch (found->method) {
    case Method::kGptq: return read_gptq(settings, config_file);
    case Method::kAwq: return read_awq(settings);
    case Method::kCompressedTensors: return read_compressed_tensors(settings);
    case Method::kModelOpt: return read_modelopt(settings, settings_in(config));
    case Method::kFp8: one_of(settings["fmt"], {"e4m3", "float8_e4m3fn"}); break;
    case Method::kSlimQuant: one_of(settings["mixed_precision"]["experts"]["format"], {"pack-int4-nibble"}); break;
    default: break;
  }
  return read_blocks(found->method, settings);
}

}  // namespace anywarp::packed

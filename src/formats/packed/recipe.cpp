#include "formats/packed/recipe.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <regex>

#include "formats/expert_names.h"
#include "formats/packed/matrix.h"
#include "formats/packed/scheme.h"
#include "formats/tensor_index.h"

namespace anywarp::packed {
namespace {

using Matcher = std::function<bool(const std::string& module)>;

struct Rule {
  Matcher matches;
  std::optional<QuantType> type;  // a span of 0 is a whole row
};
using Rules = std::vector<Rule>;  // the first that matches holds

// Whole words of a module's name, with * for any text.
Matcher words(const std::string& pattern) {
  return [glob = format("*.{}.*", plain_tensor_name(pattern))](const std::string& module) {
    return fnmatch(glob.c_str(), ('.' + module + '.').c_str(), 0) == 0;
  };
}

// It matches from the start, as Python's re.match does. The text model of one that also sees images has longer names.
Matcher expression(const std::string& pattern, const Json& source) {
  constexpr size_t kLongest = 1024;  // the compiler of expressions is recursive
  constexpr std::string_view kRemedy = "Give the model's own folder, or remove that pattern.";
  if (pattern.size() > kLongest)
    throw source.unsupported(format("Random weights take patterns of up to {} bytes. {}", kLongest, kRemedy));
  try {
    return [compiled = std::regex(pattern)](const std::string& module) {
      return std::ranges::any_of(
          std::array{module, "language_model." + module,
                     "model.language_model" + module.substr(std::min(module.find('.'), module.size()))},
          [&](const std::string& name) {
            return std::regex_search(name, compiled, std::regex_constants::match_continuous);
          });
    };
  } catch (const std::regex_error&) {
    throw source.unsupported(format("That is not an ECMAScript regular expression. {}", kRemedy));
  }
}

void add_rules(const Json& patterns, const std::optional<QuantType>& type, Rules& rules) {
  for (const Json& item : patterns.items()) {
    const std::string& pattern = item.string();
    rules.push_back({pattern.starts_with("re:") ? expression(pattern.substr(3), item) : words(pattern), type});
  }
}

int span_of(const Json& group_size) { return std::max(static_cast<int>(group_size.integer_or(0, -1, kMaxWidth)), 0); }

QuantType type_of_group(const Json& group, const Json& settings, int block_columns) {
  const Json weights = group["weights"];
  const int bits = weights["num_bits"].size(8);
  const int span = weights["block_structure"] ? block_columns : span_of(weights["group_size"]);
  if (weights["type"] && weights["type"].string() == "float")
    return bits == 8 ? quant::fp8(span) : span == quant::kNvfp4.group ? quant::kNvfp4 : quant::kMxfp4;
  const Json layout = group["format"].or_else(settings["format"]);
  const bool packed = !layout || layout.string() == "pack-quantized";
  return (packed || !weights["symmetric"].boolean_or(true) ? quant::integers : symmetric_integers)(bits, span,
                                                                                                   DType::kBFloat16);
}

// A group that names modules wins over one for a whole class. Returns the type of the class Linear.
std::optional<QuantType> add_groups(const Json& settings, int block_columns, Rules& rules) {
  std::optional<QuantType> usual;
  const Json groups = settings["config_groups"];
  for (const std::string& name : groups.keys()) {
    if (!groups[name]["weights"]) continue;
    const QuantType type = type_of_group(groups[name], settings, block_columns);
    add_rules(groups[name]["targets"], type, rules);
    for (const Json& target : groups[name]["targets"].items())
      if (target.string() == "Linear") usual = type;
  }
  return usual;
}

std::optional<QuantType> add_algorithms(const Json& settings, Rules& rules) {
  const Json layers = settings["quantized_layers"];
  for (const std::string& name : layers.keys())
    rules.push_back({words(name), type_of_algorithm(layers[name]["quant_algo"])});
  const Json algorithm = settings["quant_algo"];
  if (!algorithm || algorithm.string() == "MIXED_PRECISION") return std::nullopt;
  return type_of_algorithm(algorithm);
}

// Adds the method's rules for some modules. Returns the type of the other linear layers.
std::optional<QuantType> add_method(const Settings& found, const Scheme& scheme, Rules& rules) {
  const Json& settings = found.keys;
  const int block_columns = scheme.block ? static_cast<int>((*scheme.block)[1]) : 0;
  if (found.method == Method::kCompressedTensors) return add_groups(settings, block_columns, rules);
  if (found.method == Method::kModelOpt) return add_algorithms(settings, rules);
  if (!settings["lm_head"].boolean_or(false)) rules.push_back({words("lm_head"), std::nullopt});
  if (found.fp4_experts) rules.push_back({words("experts"), quant::kMxfp4});
  if (found.method == Method::kFp8) return quant::fp8(block_columns);
  if (found.method == Method::kGptq || found.method == Method::kAwq) {
    for (const std::string& pattern : settings["dynamic"].keys())
      if (pattern.starts_with("-:"))
        rules.push_back({expression(pattern.substr(2), settings["dynamic"]), std::nullopt});
    return quant::integers(settings["bits"].size_or(4, 8), static_cast<int>(scheme.group_columns), DType::kFloat16);
  }
  if (found.method == Method::kMxfp4) {
    rules.push_back({words("experts"), quant::kMxfp4});
    return std::nullopt;
  }
  if (found.method == Method::kSlimQuant)
    rules.push_back({words("experts"), symmetric_integers(4, 0, DType::kFloat32)});
  return symmetric_integers(8, block_columns, DType::kFloat32);
}

std::optional<QuantType> fitted(std::optional<QuantType> type, int64_t cols) {
  if (!type || cols % kQuantChunk != 0 || type->span % kQuantChunk != 0) return std::nullopt;
  if (type->span == 0 || type->span > cols) type->span = static_cast<int>(cols);
  return type;
}

Rules rules_of(const Settings& found, const Scheme& scheme) {
  Rules rules;
  for (const char* key : {"ignore", "ignored_layers", "modules_to_not_convert", "exclude_modules"})
    add_rules(found.keys[key], std::nullopt, rules);
  const std::optional<QuantType> usual = add_method(found, scheme, rules);
  // No tool quantises the embedding, a router or the weights of heads and streams unless it is told to.
  for (const char* module :
       {"embed_tokens", "mlp.gate", "shared_expert_gate", "weights_proj", "compressor", "*_hc", "hc_head"})
    rules.push_back({words(module), std::nullopt});
  rules.push_back({words("*"), usual});
  return rules;
}

class RuleBook {
 public:
  RuleBook(Settings settings, const Scheme& scheme) : settings_(std::move(settings)), scheme_(scheme) {}

  // The first expert stands for all of its layer: there can be tens of thousands, and hundreds of rules.
  std::optional<QuantType> operator()(const std::string& name, int64_t cols) {
    if (rules_.empty()) rules_ = rules_of(settings_, scheme_);
    const std::optional<ExpertName> expert = ExpertName::parse(name);
    const std::string tensor = expert ? expert->prefix + "0." + expert->matrix : name;
    const std::string module = tensor.substr(0, tensor.rfind('.'));
    if (!known_.contains(module))
      known_[module] = std::ranges::find_if(rules_, [&](const Rule& rule) { return rule.matches(module); })->type;
    std::optional<QuantType> type = fitted(known_[module], cols);
    if (type && type->zero != 0) type->int8_tokens = scheme_.int8_tokens;  // symmetric integers
    if (type && type->levels == Levels::kFp8) type->fp8_tokens = scheme_.fp8_tokens;
    return type;
  }

 private:
  Settings settings_;
  Scheme scheme_;
  Rules rules_;  // read at first use, so that a pattern we cannot follow does not fail the check before a download
  std::map<std::string, std::optional<QuantType>> known_;
};

}  // namespace

Recipe read_recipe(const fs::path& config_file) {
  const std::optional<Settings> found = find_settings(config_file);
  return found ? RuleBook(*found, read_scheme(config_file)) : Recipe();
}

}  // namespace anywarp::packed

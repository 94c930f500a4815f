#include "models/config/pooling.h"

#include <algorithm>

#include "formats/input_file.h"
#include "formats/model_folder.h"

namespace anywarp {
namespace {

using PooledRows = PoolingSpec::Rows;
using PooledLogit = PoolingSpec::Logit;

// The entries of modules.json, which holds a list and not an object.
std::vector<Json> modules_in(const fs::path& folder) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const fs::path path = folder / "modules.json";
  if (!is_present(path)) return {};
  const InputFile file(path);
  std::string text = file.text(0, std::min(file.size(), kMaxConfigBytes));
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return Json::parse(R"({"modules":)" + text + "}", file.name())["modules"].items();
}

Json settings_of_module(const fs::path& folder, const Json& module) {
  const std::string& name = module["path"].string();
  if (name.empty() || name.starts_with('.') || name.find('/') != std::string::npos)
    throw module["path"].invalid("the name of a folder beside that file");
  return Json::load(folder / name / "config.json", kMaxConfigBytes);
}

// Older versions have a switch for each mode, and newer ones name it.
PooledRows read_pooled_rows(const Json& settings) {
  constexpr std::string_view kSupported = "One of cls, mean and lasttoken is supported.";
  constexpr std::tuple<std::string_view, std::string_view, PooledRows> kModes[] = {
      {"cls", "pooling_mode_cls_token", PooledRows::kFirst},
      {"mean", "pooling_mode_mean_tokens", PooledRows::kMean},
      {"lasttoken", "pooling_mode_lasttoken", PooledRows::kLast}};
  if (!settings["include_prompt"].boolean_or(true))
    throw settings["include_prompt"].unsupported("Pooling that leaves out the prompt is not supported.");
  if (const Json named = settings["pooling_mode"]) {
    const std::vector<Json> names = named.is_list() ? named.items() : std::vector{named};
    for (const auto& [name, key, rows] : kModes) {
      if (names.size() == 1 && names[0].string() == name) return rows;
    }
    throw named.unsupported(kSupported);
  }
  std::optional<PooledRows> chosen;
  for (const std::string& key : settings.keys()) {
    if (!key.starts_with("pooling_mode_") || !settings[key].boolean_or(false)) continue;
    const auto* mode = std::ranges::find(kModes, key, [](const auto& entry) { return std::get<1>(entry); });
    if (chosen || mode == std::end(kModes)) throw settings[key].unsupported(kSupported);
    chosen = std::get<2>(*mode);
  }
  return chosen.value_or(PooledRows::kMean);
}

// A decoder's prompt may be cut into chunks, and only its last token has seen all of it.
void set_pooled_rows(PooledRows rows, const Json& source, ModelConfig& model) {
  if (!model.encoder && rows != PooledRows::kLast)
    throw source.unsupported("A decoder is supported only with pooling by its last token.");
  if (!model.pooling) model.pooling.emplace();
  model.pooling->rows = rows;
}

void read_module(const fs::path& folder, const Json& module, ModelConfig& model) {
  const Json type = module["type"];
  const std::string kind = type.string().substr(type.string().rfind('.') + 1);
  const bool is_standard = type.string().starts_with("sentence_transformers.");
  if (is_standard && kind == "Transformer") return;
  if (is_standard && kind == "Pooling") {
    set_pooled_rows(read_pooled_rows(settings_of_module(folder, module)), type, model);
  } else if (is_standard && kind == "Normalize" && model.pooling) {
    model.pooling->normalize = true;
  } else if (is_standard && kind == "LogitScore" && !model.encoder) {
    const Json settings = settings_of_module(folder, module);
    const auto token = [&](const Json& id) { return static_cast<int>(id.integer(0, model.vocab_size - 1)); };
    const Json no = settings["false_token_id"];
    model.pooling = PoolingSpec{.rows = PooledRows::kLast,
                                .logit = PooledLogit::kVocabulary,
                                .yes = token(settings["true_token_id"]),
                                .no = no ? std::optional(token(no)) : std::nullopt};
  } else {
    throw type.unsupported(
        "After the transformer, only Pooling with or without Normalize, or LogitScore, is supported.");
  }
}

void expect_one_label(const HfConfig& config) {
  const Json labels = config.whole()["id2label"];
  if (labels ? labels.keys().size() == 1 : config.whole()["num_labels"].equals(1)) return;
  throw labels.or_else(config.whole()["architectures"])
      .unsupported("A classifier is supported only as a reranker, which has one label.");
}

void read_text_settings(const fs::path& folder, PoolingSpec& pooling) {
  const auto settings_in = [&](const char* file) {
    return Json::load_config(folder / file).value_or(Json::parse("{}", file));
  };
  const Json transformer = settings_in("sentence_bert_config.json");
  const Json longest = transformer["max_seq_length"].or_else(settings_in("tokenizer_config.json")["model_max_length"]);
  pooling.usual_positions =
      static_cast<int>(std::min<double>(longest.number_or(0, 0, 1e300), kMaxPositions));  // 1e30 is usual
  pooling.lowercase = transformer["do_lower_case"].boolean_or(false);

  const Json whole = settings_in("config_sentence_transformers.json");
  for (const std::string& name : whole["prompts"].keys()) {
    const Json prompt = whole["prompts"][name];
    pooling.prompts[name] = prompt ? prompt.string() : "";
  }
  if (const Json name = whole["default_prompt_name"]) {
    if (!pooling.prompts.contains(name.string())) throw name.invalid("the name of one of the prompts");
    pooling.default_prompt = name.string();
  }
}

}  // namespace

bool has_classifier(const HfConfig& config) {
  return std::ranges::any_of(config.whole()["architectures"].items(),
                             [](const Json& name) { return name.string().ends_with("ForSequenceClassification"); });
}

void read_pooling(const HfConfig& config, const fs::path& folder, ModelConfig& model) {
  if (has_classifier(config) && !(model.pooling && model.pooling->logit == PooledLogit::kVocabulary)) {
    expect_one_label(config);
    if (!model.encoder) model.pooling = PoolingSpec{.rows = PooledRows::kLast, .logit = PooledLogit::kLinear};
  }
  for (const Json& module : modules_in(folder)) read_module(folder, module, model);
  if (model.pooling) read_text_settings(folder, *model.pooling);
}

// GGUF has no key for normalising. Embeddings are normalised, as llama.cpp's server does it.
void read_pooling(const GgufConfig& config, ModelConfig& model) {
  enum Type { kNoPooling, kMean, kFirst, kLast, kRank };
  const Json stated = config["pooling_type"];
  const int type = stated.count_or(kNoPooling, kRank);
  if (model.pooling && model.pooling->reranks()) return;
  if (type == kRank) {
    const std::vector<std::string> labels = config.strings("classifier.output_labels");
    if (model.encoder || labels != std::vector<std::string>{"yes", "no"})
      throw stated.unsupported("The file lacks a reranker's head. Use the model's safetensors version.");
    model.pooling = PoolingSpec{.rows = PooledRows::kLast, .logit = PooledLogit::kYesAndNo};
    return;
  }
  if (type != kNoPooling)
    set_pooled_rows(type == kMean    ? PooledRows::kMean
                    : type == kFirst ? PooledRows::kFirst
                                     : PooledRows::kLast,
                    stated, model);
  if (model.pooling) model.pooling->normalize = true;
}

}  // namespace anywarp

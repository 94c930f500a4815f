#include "formats/model_folder.h"

#include <algorithm>
#include <fstream>
#include <set>

#include "core/error.h"
#include "formats/json.h"

namespace anywarp {
namespace {

using Names = std::set<std::string>;

constexpr int64_t kMaxIndexBytes = 64 << 20;
constexpr int kSearchDepth = 2;  // reaches org/name, and snapshots/revision
constexpr std::string_view kWeights = ".safetensors";
constexpr std::string_view kGguf = ".gguf";
constexpr std::string_view kIndex = ".safetensors.index.json";

fs::file_status status_of(const fs::path& path) {
  std::error_code ignored;
  return fs::status(path, ignored);
}

Names names_in(const fs::path& folder) {
  Names names;
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure), end; !failure && entry != end; entry.increment(failure))
    if (const std::string name = entry->path().filename().string(); !name.starts_with('.')) names.insert(name);
  return names;
}

std::string list_some(const Names& names) {
  constexpr size_t kShown = 8;
  std::vector<std::string> shown(names.begin(), names.end());
  shown.resize(std::min(names.size(), kShown));
  return join(shown) + (names.size() > kShown ? format(" and {} more", names.size() - kShown) : "");
}

// Names what a user has in place of safetensors weights, if we know it.
void refuse_other_format(const fs::path& file) {
  const std::string name = file.filename().string();
  if ((name.starts_with("pytorch_model") && name.ends_with(".bin")) || name.ends_with(".pth"))
    throw Error(Status::kUnsupported,
                "{} is a PyTorch pickle, which is not supported. Use the model's safetensors version, or make one "
                "with save_pretrained() of transformers.",
                file.string());
  if (name == "adapter_model.safetensors")
    throw Error(Status::kUnsupported,
                "{} is an adapter, not a whole model. Give its base model, and its folder as --lora.", file.string());
}

// NAME-00002-of-00003`suffix` has two siblings. Any other file stands alone.
Names shards_by_name(const std::string& name, std::string_view suffix) {
  const std::string pattern = format("-#####-of-#####{}", suffix);
  const auto fits = [](char wanted, char c) { return wanted == '#' ? c >= '0' && c <= '9' : c == wanted; };
  if (name.size() < pattern.size() || !std::equal(pattern.rbegin(), pattern.rend(), name.rbegin(), fits)) return {name};
  const size_t stem = name.size() - pattern.size();
  const int count = std::stoi(name.substr(stem + pattern.rfind('-') + 1));
  Names shards{name};
  for (int shard = 1; shard <= count; ++shard)
    shards.insert(std::string(name).replace(stem + 1, 5, std::to_string(100000 + shard), 1));
  return shards;
}

std::vector<fs::path> all_present(const fs::path& folder, const Names& names) {
  std::vector<fs::path> files;
  Names missing;
  for (const std::string& name : names) {
    files.push_back(folder / name);
    if (status_of(files.back()).type() == fs::file_type::not_found) missing.insert(name);
  }
  if (!missing.empty())
    throw Error(Status::kBadModel, "{} lacks {} of its {} weight files: {}. Download the model again.",
                folder.empty() ? "This folder" : folder.string(), missing.size(), files.size(), list_some(missing));
  return files;
}

// One file of each model. Vision projectors and importance matrices are GGUF files too, but no models.
void collect_ggufs(const fs::path& folder, const Names& names, Names& models) {
  Names covered;
  for (const std::string& name : names) {
    const bool companion = name.find("mmproj") != std::string::npos || name.starts_with("imatrix");
    if (!name.ends_with(kGguf) || companion || covered.contains(name) || fs::is_directory(status_of(folder / name)))
      continue;
    models.insert((folder / name).string());
    covered.merge(shards_by_name(name, kGguf));
  }
}

Names collect_models(const fs::path& folder, int depth) {
  const bool has_config = fs::exists(status_of(folder / "config.json"));
  if (!has_config && fs::is_regular_file(status_of(folder / "refs/main"))) {
    const std::vector<std::string> revision = split(read_file(folder / "refs/main").value_or(""), '\n');
    const fs::path current = folder / "snapshots" / (revision.empty() ? "" : revision[0]);
    if (depth < 0) return {};
    return collect_models(fs::exists(status_of(current)) ? current : current.parent_path(), depth - 1);
  }
  const Names names = names_in(folder);
  const auto is_weights = [](const std::string& name) { return name.ends_with(kWeights) || name.ends_with(kIndex); };
  if (has_config && std::ranges::any_of(names, is_weights)) return {folder.string()};

  Names models;
  collect_ggufs(folder, names, models);
  if (depth > 0)
    for (const std::string& name : names) models.merge(collect_models(folder / name, depth - 1));
  if (!has_config) return models;
  // Repositories of GGUF files often keep a config.json.
  std::erase_if(models, [](const std::string& model) { return !model.ends_with(kGguf); });
  return models.empty() ? Names{folder.string()} : models;
}

// One set of weights.
struct Shards {
  Names names;
  std::map<std::string, std::string> index;
};

Shards shards_in_index(const fs::path& index) {
  const Json map = Json::load(index, kMaxIndexBytes)["weight_map"];
  Shards shards;
  for (const std::string& tensor : map.keys()) {
    const Json shard = map[tensor];
    if (shard.string().empty() || shard.string().find('/') != std::string::npos)
      throw shard.invalid("the name of a file in the same folder");
    shards.names.insert(shard.string());
    shards.index.emplace(tensor, shard.string());
  }
  if (shards.names.empty()) throw map.invalid("an object that gives each tensor's file");
  return shards;
}

// `name` is an index or a weights file.
Shards shards_of(const fs::path& folder, const std::string& name) {
  if (name.ends_with(kIndex)) return shards_in_index(folder / name);
  if (const fs::path index = folder / "model.safetensors.index.json";
      name != "model.safetensors" && fs::exists(status_of(index)))
    if (Shards shards = shards_in_index(index); shards.names.contains(name)) return shards;
  return {shards_by_name(name, kWeights)};
}

// The index or weights file that stands for the folder. The names that transformers looks for win over stray files.
std::string choose_weights(const fs::path& folder) {
  const Names names = names_in(folder);
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json"})
    if (names.contains(usual)) return usual;

  Names choices;
  Names covered;
  for (const std::string_view suffix : {kIndex, kWeights}) {
    for (const std::string& name : names) {
      if (!name.ends_with(suffix) || name.starts_with("adapter_model") || covered.contains(name)) continue;
      choices.insert(name);
      covered.merge(shards_of(folder, name).names);
    }
  }
  if (choices.size() == 1) return *choices.begin();
  if (!choices.empty())
    throw Error(Status::kBadModel, "{} holds several sets of weights: {}. Give the path of one of them.",
                folder.string(), list_some(choices));
  for (const std::string& name : names) refuse_other_format(folder / name);
  throw Error(Status::kBadModel, "{} has no .safetensors file. Download the model's weights into it.", folder.string());
}

}  // namespace

bool is_gguf(const fs::path& path) {
  const fs::file_status status = status_of(path);
  if (path.extension() == kGguf) return !fs::is_directory(status);
  std::string start(4, '\0');
  return fs::is_regular_file(status) && std::ifstream(path).read(start.data(), std::ssize(start)) && start == "GGUF";
}

fs::path find_model(const fs::path& path) {
  std::error_code failure;
  const fs::file_status status = fs::status(path, failure);
  if (failure)
    throw Error(Status::kBadModel, "Cannot open {}: {}. Give the path of a model's folder or GGUF file.", path.string(),
                failure.message());
  if (is_gguf(path)) return path;
  const bool is_file = !fs::is_directory(status);
  if (is_file) refuse_other_format(path);
  fs::path folder = !is_file ? path : path.has_parent_path() ? path.parent_path() : ".";

  // A stray file stands for the Hugging Face model around it, never for a GGUF that happens to lie beside it.
  if (is_file && fs::exists(status_of(folder / "config.json"))) return folder;
  const Names models = is_file ? Names{} : collect_models(folder, kSearchDepth);
  if (models.size() == 1) return *models.begin();
  if (!models.empty())
    throw Error(Status::kBadModel, "{} holds several models: {}. Give the path of one of them.", folder.string(),
                list_some(models));
  if (!is_file)
    for (const std::string& name : names_in(folder)) refuse_other_format(folder / name);
  throw Error(Status::kBadModel,
              "{} has no readable config.json. Give the folder of a complete Hugging Face model, or a GGUF file.",
              folder.string());
}

std::vector<fs::path> find_gguf_parts(const fs::path& file) {
  return all_present(file.parent_path(), shards_by_name(file.filename().string(), kGguf));
}

WeightFiles find_weight_files(const fs::path& folder, const fs::path& path) {
  const std::string given = fs::is_directory(status_of(path)) ? "" : path.filename().string();
  const bool names_weights = given.ends_with(kWeights) || given.ends_with(kIndex);
  Shards shards = shards_of(folder, names_weights ? given : choose_weights(folder));
  return {all_present(folder, shards.names), std::move(shards.index)};
}

bool has_weight_files(const fs::path& folder) {
  return std::ranges::any_of(names_in(folder), [](const std::string& name) { return name.ends_with(kWeights); });
}

bool is_present(const fs::path& file) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(file, ignored));
}

}  // namespace anywarp

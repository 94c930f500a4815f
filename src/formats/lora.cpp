#include "formats/lora.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/elements.h"
#include "formats/forwarding_checkpoint.h"
#include "formats/json.h"
#include "formats/tensor_index.h"

namespace anywarp {
namespace {

constexpr std::string_view kMergeInPeft = "Merge the adapter with PEFT's merge_and_unload(), and give the result.";
constexpr double kMostAlpha = 1e9;

Json read_adapter_config(const fs::path& folder) {
  if (!is_present(folder / kAdapterConfig))
    throw Error(Status::kBadModel, "{} has no {}. Give the folder of a PEFT adapter.", folder.string(), kAdapterConfig);
  Json config = Json::load(folder / kAdapterConfig, kMaxConfigBytes);
  if (const Json type = config["peft_type"]; type.string() != "LORA")
    throw type.unsupported(format("Only LORA is supported. {}", kMergeInPeft));
  for (const char* key : {"alora_invocation_tokens", "layer_replication", "trainable_token_indices", "lora_bias",
                          "use_qalora", "use_bdlora", "arrow_config", "target_parameters"}) {
    if (const Json value = config[key]; value && !value.equals(0) && !(value.is_list() && value.items().empty()))
      throw value.unsupported(format("Adapters that set it are not supported. {}", kMergeInPeft));
  }
  // These initialisation methods also change the base weights, and the adapter does not store that change.
  if (const Json start = config["init_lora_weights"]; start && !start.equals(0) && !start.equals(1)) {
    for (const char* way : {"pissa", "olora", "corda", "loftq", "lora_ga"}) {
      if (start.string().starts_with(way))
        throw start.unsupported(format("Such an adapter needs other base weights. {}", kMergeInPeft));
    }
  }
  for (const std::string& pattern : config["alpha_pattern"].keys()) {
    if (pattern.find_first_of("^$*+?|()[]{}\\", pattern.starts_with('^') ? 1 : 0) != std::string::npos)
      throw config["alpha_pattern"].unsupported(format("Only names of modules are supported there. {}", kMergeInPeft));
  }
  return config;
}

WeightFiles adapter_files(const fs::path& folder) {
  const fs::path file = folder / "adapter_model.safetensors";
  if (!is_present(file))
    throw Error(Status::kBadModel,
                "{} has {}, but no adapter_model.safetensors. Download it, save the adapter again as safetensors, or "
                "remove {} to run without the adapter.",
                folder.string(), kAdapterConfig, kAdapterConfig);
  return {{file}};
}

std::vector<float> read_all(const IndexedTensor& tensor) {
  const DType dtype = tensor.expect_floats();
  std::vector<float> values(tensor.bytes / size_of(dtype));
  read_floats({tensor.name, dtype, tensor.shape}, *tensor.file, tensor.offset, std::ssize(values), values.data(),
              DType::kFloat32);
  return values;
}

std::vector<float> transposed(const std::vector<float>& values, int64_t rows) {
  const int64_t cols = std::ssize(values) / rows;
  std::vector<float> result(values.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) result[i % cols * rows + i / cols] = values[i];
  return result;
}

// Adds scale * left [rows, rank] * right [rank, cols] to a matrix. DoRA then scales each row to its stored norm.
struct Update {
  std::vector<float> left;
  std::vector<float> right;
  std::vector<float> magnitudes;
  int64_t rank = 0;
  float scale = 1;

  void apply(int64_t row, std::span<float> values) const {
    for (int64_t k = 0; k < rank; ++k) {
      const float factor = scale * left[row * rank + k];
      const float* const direction = &right[k * values.size()];
      for (size_t col = 0; col < values.size(); ++col) values[col] += factor * direction[col];
    }
    if (magnitudes.empty()) return;
    const double length = std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
    for (float& value : values) value *= static_cast<float>(magnitudes[row] / length);
  }
};

class AdaptedCheckpoint final : public ForwardingCheckpoint {
 public:
  AdaptedCheckpoint(std::unique_ptr<Checkpoint> base, const fs::path& folder, TensorLayout layout, bool tied)
      : ForwardingCheckpoint(std::move(base)),
        layout_(std::move(layout)),
        config_(read_adapter_config(folder)),
        adapter_(folder, adapter_files(folder)),
        unties_(tied && (changes(kEmbeddingName) || changes(kOutputName))) {
    if (adapter_.all().empty())
      throw Error(Status::kBadModel,
                  "In {}, adapter_model.safetensors holds no tensors. Save the adapter again; after sharded training, "
                  "gather its weights first.",
                  folder.string());
  }

  bool has(const std::string& name) const override { return source().has(base_name(name)); }

  StoredTensor expect(const std::string& name, const std::vector<int64_t>& shape) override {
    Place place{.base = source().expect(base_name(name), shape)};
    const std::string module = name.substr(0, name.rfind('.'));
    for (const std::string& saved : {name, module + ".base_layer" + name.substr(module.size())}) {
      if (adapter_.has(saved)) place.replacement = &take(saved, shape);
    }
    if (shape.size() == 2 && name.ends_with(".weight")) place.update = read_update(module, shape[0], shape[1]);
    StoredTensor tensor = place.changed() ? StoredTensor{name, dtype(), shape} : place.base;
    tensor.name = name;
    places_.insert_or_assign(name, std::move(place));
    return tensor;
  }

  void check_all_used() const override {
    source().check_all_used();
    for (const auto& [name, tensor] : adapter_.all()) {
      if (!adapter_.taken(name) && !layout_.skips(name))
        throw Error(Status::kBadModel,
                    "{} holds tensor {}, for which this model has no place. Check that the adapter was made for it. {}",
                    tensor.file->name(), tensor.name, kMergeInPeft);
    }
  }

  void read(const StoredTensor& tensor, int64_t first, int64_t count, void* out, DType dtype) const override {
    const Place& place = places_.at(tensor.name);
    if (!place.update) return read_before_update(place, first, count, out, dtype);
    const int64_t cols = tensor.shape[1];
    const auto merge = [&](int64_t first_row, int64_t rows, float* values) {
      read_before_update(place, first_row * cols, rows * cols, values, DType::kFloat32);
      for (int64_t row = 0; row < rows; ++row)
        place.update->apply(first_row + row, std::span(values + row * cols, cols));
    };
    read_unpacked(tensor, merge, first, count, out, dtype);
  }

  void read_quantized(const StoredTensor& tensor, int64_t first, int64_t count, QuantRows& out) const override {
    source().read_quantized(places_.at(tensor.name).base, first, count, out);
  }

 private:
  struct Place {
    StoredTensor base;
    const IndexedTensor* replacement = nullptr;  // a module that was trained whole
    std::optional<Update> update;

    bool changed() const { return replacement != nullptr || update; }
  };

  bool changes(const std::string& name) const {
    const std::string module = name.substr(0, name.rfind('.') + 1);
    const auto next = adapter_.all().lower_bound(module);
    return next != adapter_.all().end() && next->first.starts_with(module);
  }

  std::string base_name(const std::string& name) const {
    if (!unties_ || (name != kEmbeddingName && name != kOutputName) || source().has(name)) return name;
    return name == kOutputName ? kEmbeddingName : kOutputName;
  }

  const IndexedTensor& take(const std::string& name, const std::vector<int64_t>& shape) {
    const IndexedTensor& tensor = adapter_.take(name);
    if (tensor.shape != shape)
      throw Error(Status::kBadModel,
                  "Tensor {} in {} has shape [{}], but this model needs [{}]. Check that the adapter was made for it.",
                  tensor.name, tensor.file->name(), join(tensor.shape), join(shape));
    tensor.expect_floats();
    return tensor;
  }

  // As in PEFT, a pattern matches the end of the module's stored name. With a leading ^, it matches the whole name.
  double alpha_of(const std::string& stored_name) const {
    constexpr std::string_view kPeftPrefix = "base_model.model.";
    std::string module = stored_name.substr(0, stored_name.rfind(".lora_"));
    if (module.starts_with(kPeftPrefix)) module.erase(0, kPeftPrefix.size());
    const Json patterns = config_["alpha_pattern"];
    std::optional<double> alpha;
    for (const std::string& pattern : patterns.keys()) {
      if (module != pattern && "^" + module != pattern && !module.ends_with("." + pattern)) continue;
      const double given = patterns[pattern].number(-kMostAlpha, kMostAlpha);
      if (alpha.value_or(given) != given)
        throw patterns.unsupported(format("Two patterns there match {}. {}", module, kMergeInPeft));
      alpha = given;
    }
    return alpha.value_or(config_["lora_alpha"].number_or(8, -kMostAlpha, kMostAlpha));
  }

  // An embedding's factors are stored transposed: A is [rank, rows], and B [cols, rank].
  std::optional<Update> read_update(const std::string& module, int64_t rows, int64_t cols) {
    const bool of_embedding = adapter_.has(module + ".lora_embedding_A");
    const std::string a = module + (of_embedding ? ".lora_embedding_A" : ".lora_A.weight");
    const std::string b = module + (of_embedding ? ".lora_embedding_B" : ".lora_B.weight");
    if (!adapter_.has(a)) return std::nullopt;
    const IndexedTensor& stored = adapter_.take(a);
    Update update{.rank = std::max<int64_t>(stored.shape.empty() ? 0 : stored.shape[0], 1)};
    if (of_embedding) {
      update.left = transposed(read_all(take(a, {update.rank, rows})), update.rank);
      update.right = transposed(read_all(take(b, {cols, update.rank})), cols);
    } else {
      update.right = read_all(take(a, {update.rank, cols}));
      update.left = read_all(take(b, {rows, update.rank}));
    }
    const auto rank = static_cast<double>(update.rank);
    update.scale =
        static_cast<float>(alpha_of(stored.name) / (config_["use_rslora"].boolean_or(false) ? std::sqrt(rank) : rank));
    if (const Json dora = config_["use_dora"]; dora.boolean_or(false)) {
      if (of_embedding) throw dora.unsupported(format("It is not supported on an embedding. {}", kMergeInPeft));
      update.magnitudes = read_all(take(module + ".lora_magnitude_vector", {rows}));
    }
    return update;
  }

  void read_before_update(const Place& place, int64_t first, int64_t count, void* out, DType dtype) const {
    if (place.replacement == nullptr) return source().read(place.base, first, count, out, dtype);
    check_elements(place.base, first, count);
    const IndexedTensor& saved = *place.replacement;
    const DType stored = saved.expect_floats();
    read_floats({saved.name, stored, saved.shape}, *saved.file, saved.offset + first * size_of(stored), count, out,
                dtype);
  }

  TensorLayout layout_;
  Json config_;
  TensorIndex adapter_;
  bool unties_;
  std::map<std::string, Place> places_;
};

}  // namespace

void check_adapter_config(const fs::path& folder) { read_adapter_config(folder); }

std::unique_ptr<Checkpoint> with_adapter(std::unique_ptr<Checkpoint> base, const fs::path& folder,
                                         const TensorLayout& layout, bool tied) {
  return std::make_unique<AdaptedCheckpoint>(std::move(base), folder, layout, tied);
}

}  // namespace anywarp

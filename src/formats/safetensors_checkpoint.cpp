#include "formats/safetensors_checkpoint.h"

#include <deque>
#include <map>

#include "core/error.h"
#include "formats/config_json.h"
#include "formats/elements.h"
#include "formats/model_folder.h"
#include "formats/safetensors.h"

namespace anywarp {
namespace {

// Buffers that older versions of transformers saved, and that follow from the config.
bool is_derived(std::string_view name) {
  return name.ends_with("rotary_emb.inv_freq") || name.ends_with("rotary_emb.cos_cached") ||
         name.ends_with("rotary_emb.sin_cached") || name.ends_with(".position_ids");
}

class SafetensorsCheckpoint final : public Checkpoint {
 public:
  SafetensorsCheckpoint(const fs::path& folder, const fs::path& path, std::span<const std::string> model_types)
      : folder_(folder), config_(read_config_json(folder_ / "config.json", model_types)) {
    for (const fs::path& file : find_weight_files(folder_, path)) add(files_.emplace_back(file));
  }

  const ModelConfig& config() const override { return config_; }
  const fs::path& folder() const override { return folder_; }
  bool has(const std::string& name) const override { return tensors_.contains(name); }

  DType dtype() const override {
    std::map<DType, int64_t> elements{{DType::kFloat32, 0}};
    for (const auto& [name, tensor] : tensors_) elements[tensor.dtype] += tensor.elements;
    return commonest(elements);
  }

  StoredTensor expect(const std::string& name, const std::vector<int64_t>& shape) override {
    if (!has(name))
      throw Error(Status::kBadModel, "The weights in {} lack tensor {}. {}", folder_.string(), name, kMismatchRemedy);
    Tensor& tensor = tensors_.at(name);
    if (tensor.shape != shape)
      throw Error(Status::kBadModel, "Tensor {} in {} has shape [{}], but config.json calls for [{}]. {}", name,
                  tensor.file->name(), join(tensor.shape), join(shape), kMismatchRemedy);
    tensor.expected = true;
    return {name, tensor.dtype, shape};
  }

  void check_all_used() const override {
    std::vector<std::string> unused;
    for (const auto& [name, tensor] : tensors_)
      if (!tensor.expected) unused.push_back(name);
    if (unused.empty()) return;
    throw Error(Status::kBadModel, "The weights in {} hold tensor {}{}, for which this {} model has no place. {}",
                folder_.string(), unused[0], unused.size() > 1 ? format(" and {} more", unused.size() - 1) : "",
                config_.model_type, kMismatchRemedy);
  }

  void read(const StoredTensor& stored, int64_t first, int64_t count, void* out, DType dtype) const override {
    check_elements(stored, first, count);
    const Tensor& tensor = tensors_.at(stored.name);
    read_floats(stored, *tensor.file, tensor.offset + first * size_of(tensor.dtype), count, out, dtype);
  }

 private:
  static constexpr std::string_view kMismatchRemedy = "Check that config.json and the weights belong to one model.";

  struct Tensor {
    const InputFile* file;
    DType dtype;
    std::vector<int64_t> shape;
    int64_t offset;
    int64_t elements;
    bool expected = false;
  };

  void add(const InputFile& file) {
    for (const SafetensorsEntry& entry : read_safetensors_header(file)) {
      if (is_derived(entry.name)) continue;
      if (!entry.dtype)
        throw Error(Status::kUnsupported,
                    "Tensor {} in {} has type {}; the supported types are F32, F16 and BF16. Use the model's bfloat16 "
                    "or float16 version.",
                    entry.name, file.name(), entry.type);
      const Tensor tensor{&file, *entry.dtype, entry.shape, entry.offset, entry.bytes / size_of(*entry.dtype)};
      if (const auto [known, fresh] = tensors_.emplace(entry.name, tensor); !fresh)
        throw Error(Status::kBadModel, "Tensor {} is in both {} and {}. Download the model again into an empty folder.",
                    entry.name, known->second.file->name(), file.name());
    }
  }

  fs::path folder_;
  ModelConfig config_;
  std::deque<InputFile> files_;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace

std::unique_ptr<Checkpoint> open_safetensors(const fs::path& folder, const fs::path& path,
                                             std::span<const std::string> model_types) {
  return std::make_unique<SafetensorsCheckpoint>(folder, path, model_types);
}

}  // namespace anywarp

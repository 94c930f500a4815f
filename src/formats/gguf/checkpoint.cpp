#include "formats/gguf/checkpoint.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "formats/elements.h"
#include "formats/gguf/config.h"
#include "formats/gguf/names.h"

namespace anywarp::gguf {
namespace {

class GgufCheckpoint final : public Checkpoint {
 public:
  GgufCheckpoint(const fs::path& file, std::span<const std::string> model_types)
      : parts_(file),
        config_(read_config(parts_, model_types)),
        folder_(file.has_parent_path() ? file.parent_path() : ".") {}

  const ModelConfig& config() const override { return config_; }
  const fs::path& folder() const override { return folder_; }
  fs::path file() const override { return parts_.path(); }
  bool has(const std::string& name) const override { return parts_.find(tensor_name(name)) != nullptr; }

  std::string metadata_json() const override {
    constexpr std::string_view kPrefixes[] = {"tokenizer.", "general."};
    return parts_.first().metadata_json(kPrefixes);
  }

  DType dtype() const override {
    std::map<DType, int64_t> elements{{DType::kFloat32, 0}};
    for (const auto& [name, tensor] : parts_.tensors()) {
      const TensorType& type = *tensor.entry->type;
      if (type.quant) return DType::kBFloat16;
      elements[type.dtype] += tensor.entry->bytes / type.block_bytes;
    }
    return commonest(elements);
  }

  StoredTensor expect(const std::string& name, const std::vector<int64_t>& shape) override {
    const std::string stored_name = tensor_name(name);
    const Parts::Tensor* const tensor = parts_.find(stored_name);
    if (tensor == nullptr && is_absent_bias(stored_name)) return {name, DType::kFloat32, shape};
    if (tensor == nullptr)
      throw Error(Status::kBadModel, "{} lacks tensor {}. {}", file().string(),
                  stored_name.empty() ? name : stored_name, kRemedy);
    const TensorEntry& entry = *tensor->entry;
    if (entry.shape != shape)
      throw Error(Status::kBadModel, "Tensor {} in {} has shape [{}], but the model's settings call for [{}]. {}",
                  stored_name, tensor->file->name(), join(entry.shape), join(shape), kRemedy);
    if (entry.type->quant && shape.size() != 2)
      throw Error(Status::kUnsupported, "Tensor {} in {} has type {}, but only matrices may be quantised. {}",
                  stored_name, tensor->file->name(), entry.type->name, kRemedy);
    expected_.insert(stored_name);
    return {name, entry.type->quant ? DType::kBFloat16 : entry.type->dtype, shape, entry.type->quant};
  }

  void check_all_used() const override {
    std::vector<std::string> unused;
    for (const auto& [name, tensor] : parts_.tensors())
      if (!expected_.contains(name)) unused.push_back(name);
    if (unused.empty()) return;
    throw Error(Status::kBadModel, "{} holds tensor {}{}, for which this {} model has no place. {}", file().string(),
                unused[0], unused.size() > 1 ? format(" and {} more", unused.size() - 1) : "", config_.model_type,
                kRemedy);
  }

  void read(const StoredTensor& stored, int64_t first, int64_t count, void* out, DType dtype) const override {
    check_elements(stored, first, count);
    if (stored.quant) return read_dequantized(*this, stored, first, count, out, dtype);
    if (const std::string name = tensor_name(stored.name); !parts_.find(name) && is_absent_bias(name)) {
      std::fill_n(static_cast<char*>(out), count * size_of(dtype), 0);
      return;
    }
    const Parts::Tensor& tensor = tensor_of(stored);
    const int64_t cols = stored.shape.size() == 1 ? 1 : stored.shape.back();
    const bool paired = has_paired_rows(config_.model_type, tensor.entry->name);
    for (int64_t at = first; at < first + count;) {
      const int64_t run = paired ? std::min(cols - at % cols, first + count - at) : count;
      const int64_t from = paired ? paired_row(at / cols, config_.head_dim) * cols + at % cols : at;
      read_floats(stored, *tensor.file, tensor.entry->offset + from * size_of(stored.dtype), run,
                  static_cast<std::byte*>(out) + (at - first) * size_of(dtype), dtype);
      at += run;
    }
  }

  void read_quantized(const StoredTensor& stored, int64_t first, int64_t count, QuantRows& out) const override {
    check_rows(stored, first, count);
    const Parts::Tensor& tensor = tensor_of(stored);
    const TensorEntry& entry = *tensor.entry;
    const int64_t row_bytes = entry.type->row_bytes(stored.shape[1]);
    const auto blocks = std::make_unique_for_overwrite<std::byte[]>(count * row_bytes);
    if (has_paired_rows(config_.model_type, entry.name)) {
      for (int64_t row = 0; row < count; ++row)
        tensor.file->read(entry.offset + paired_row(first + row, config_.head_dim) * row_bytes, row_bytes,
                          &blocks[row * row_bytes]);
    } else {
      tensor.file->read(entry.offset + first * row_bytes, count * row_bytes, blocks.get());
    }
    decode_rows(*entry.type, blocks.get(), count, stored.shape[1], out);
    check_scales(out.scales, entry.name, *tensor.file);
    check_scales(out.mins, entry.name, *tensor.file);
  }

 private:
  static constexpr std::string_view kRemedy = "Download the file again, or convert the model again.";

  // GGUF makes each kind of bias optional, where a config has one switch for several. A kind that the model lacks from
  // its first layer on reads as zeros.
  bool is_absent_bias(const std::string& name) const {
    return name.starts_with("blk.") && name.ends_with(".bias") &&
           parts_.find("blk.0" + name.substr(name.find('.', std::strlen("blk.")))) == nullptr;
  }

  const Parts::Tensor& tensor_of(const StoredTensor& stored) const {
    const Parts::Tensor* const tensor = parts_.find(tensor_name(stored.name));
    require(tensor != nullptr && tensor->entry->shape == stored.shape, "Tensor {} is not this model's.", stored.name);
    return *tensor;
  }

  Parts parts_;
  ModelConfig config_;
  fs::path folder_;
  std::set<std::string> expected_{kRotaryDivisors};
};

}  // namespace

std::unique_ptr<Checkpoint> open_checkpoint(const fs::path& file, std::span<const std::string> model_types) {
  return std::make_unique<GgufCheckpoint>(file, model_types);
}

}  // namespace anywarp::gguf

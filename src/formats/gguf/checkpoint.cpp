#include "formats/gguf/checkpoint.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "core/math.h"
#include "formats/elements.h"
#include "formats/expert_names.h"
#include "formats/gguf/names.h"

namespace anywarp::gguf {
namespace {

class GgufCheckpoint final : public Checkpoint {
 public:
  GgufCheckpoint(std::unique_ptr<Parts> parts, TensorLayout layout)
      : parts_(std::move(parts)),
        layout_(std::move(layout)),
        folder_(parts_->path().has_parent_path() ? parts_->path().parent_path() : ".") {
    for (const auto& [name, tensor] : parts_->tensors()) {
      if (tensor.entry->type == nullptr && !is_skipped(name) && !holds_integers(*tensor.entry))
        throw unsupported_type(*tensor.file, *tensor.entry);
    }
  }

  const fs::path& folder() const override { return folder_; }
  fs::path file() const override { return parts_->path(); }
  bool has(const std::string& name) const override { return parts_->find(stored_name(name)) != nullptr; }

  std::string metadata_json() const override {
    constexpr std::string_view kPrefixes[] = {"tokenizer.", "general."};
    return parts_->first().metadata_json(kPrefixes);
  }

  DType dtype() const override {
    std::map<DType, int64_t> elements{{DType::kFloat32, 0}};
    for (const auto& [name, tensor] : parts_->tensors()) {
      if (is_skipped(name) || holds_integers(*tensor.entry)) continue;
      const TensorType& type = *tensor.entry->type;
      if (type.quant) return DType::kBFloat16;
      elements[type.dtype] += tensor.entry->bytes / type.block_bytes;
    }
    return commonest(elements);
  }

  StoredTensor expect(const std::string& name, const std::vector<int64_t>& shape) override {
    const Place place = locate(name, shape);
    if (place.tensor == nullptr && is_absent_bias(place.name)) return {name, DType::kFloat32, shape};
    if (is_split_latent(place)) {
      for (const Place& half : latent_halves(place)) take(half);
      return {name, DType::kFloat32, shape};
    }
    const TensorType& type = *take(place).entry->type;
    if (type.quant && shape.size() != 2)
      throw Error(Status::kUnsupported, "Tensor {} in {} has type {}, but only matrices may be quantised. {}",
                  place.name, place.tensor->file->name(), type.name, kRemedy);
    return describe(name, type, shape);
  }

  std::vector<int64_t> integers(const std::string& name, const std::vector<int64_t>& shape, int64_t limit) override {
    const Place place = locate(name, shape);
    const Parts::Tensor& tensor = tensor_at(place);
    if (!holds_integers(*tensor.entry))
      throw Error(Status::kBadModel, "Tensor {} in {} has type {}, but must have I32. {}", place.name,
                  tensor.file->name(), type_name(tensor.entry->type_id), kRemedy);
    expected_.insert(place.name);
    return read_integers({place.name, DType::kInt32, shape}, *tensor.file, tensor.entry->offset, limit);
  }

  void check_all_used() const override {
    std::vector<std::string> unused;
    for (const auto& [name, tensor] : parts_->tensors())
      if (!expected_.contains(name) && !is_skipped(name)) unused.push_back(name);
    if (unused.empty()) return;
    throw Error(Status::kBadModel, "{} holds tensor {}{}, for which this model has no place. {}", file().string(),
                unused[0], unused.size() > 1 ? format(" and {} more", unused.size() - 1) : "", kRemedy);
  }

  void read(const StoredTensor& stored, int64_t first, int64_t count, void* out, DType dtype) const override {
    check_elements(stored, first, count);
    if (stored.quant) return read_dequantized(*this, stored, first, count, out, dtype);
    const Place place = locate(stored.name, stored.shape);
    if (place.tensor == nullptr && is_absent_bias(place.name)) {
      std::fill_n(static_cast<char*>(out), count * size_of(dtype), 0);
      return;
    }
    if (is_split_latent(place))
      return read_unpacked(stored, std::bind_front(&GgufCheckpoint::join_latent_rows, this, place), first, count, out,
                           dtype);
    const Parts::Tensor& tensor = tensor_at(place);
    const int64_t cols = stored.shape.size() == 1 ? 1 : stored.shape.back();
    const bool paired = is_paired(tensor.entry->name);
    for (int64_t at = first; at < first + count;) {
      const int64_t run = paired ? std::min(cols - at % cols, first + count - at) : count;
      const int64_t from =
          paired ? paired_row(at / cols, layout_.paired_head_dim) * cols + at % cols : place.first_row * cols + at;
      read_floats(stored, *tensor.file, tensor.entry->offset + from * size_of(stored.dtype), run,
                  static_cast<std::byte*>(out) + (at - first) * size_of(dtype), dtype);
      at += run;
    }
  }

  void read_quantized(const StoredTensor& stored, int64_t first, int64_t count, QuantRows& out) const override {
    read_quantized_columns(stored, first, count, 0, stored.shape.back(), out);
  }

  int64_t read_quantized_columns(const StoredTensor& stored, int64_t first, int64_t count, int64_t first_column,
                                 int64_t columns, QuantRows& out) const override {
    check_rows(stored, first, count);
    const Place place = locate(stored.name, stored.shape);
    const Parts::Tensor& tensor = tensor_at(place);
    const int64_t block = tensor.entry->type->block_columns;
    const int64_t start = first_column / block * block;
    read_blocks(tensor, place.first_row + first, count, start, round_up(first_column + columns, block) - start, out);
    return start;
  }

 private:
  // Where a tensor that a model asks for lies.
  struct Place {
    std::string name;
    const Parts::Tensor* tensor;  // null if the file lacks it
    std::vector<int64_t> shape;   // that it must have
    int64_t first_row = 0;
  };

  static constexpr std::string_view kRemedy = "Download the file again, or convert the model again.";

  static StoredTensor describe(const std::string& name, const TensorType& type, const std::vector<int64_t>& shape) {
    return {name, type.quant ? DType::kBFloat16 : type.dtype, shape, type.quant};
  }

  std::string stored_name(const std::string& name) const { return layout_.own_names ? name : tensor_name(name); }

  bool holds_integers(const TensorEntry& entry) const {
    return entry.type == nullptr && type_name(entry.type_id) == "I32" &&
           std::ranges::any_of(layout_.integer_endings,
                               [&](const std::string& end) { return entry.name.ends_with(end); });
  }

  bool is_paired(const std::string& name) const { return layout_.paired_head_dim > 0 && is_rotated(name); }

  // Some converters write latent attention's second matrix both whole and as two halves. The whole is read.
  bool is_skipped(const std::string& name) const {
    const bool is_half = name.ends_with(".attn_k_b.weight") || name.ends_with(".attn_v_b.weight");
    return layout_.is_of_draft_layer(name, "blk.") || layout_.skips(name) ||
           (is_half && parts_->find(name.substr(0, name.rfind("attn_")) + "attn_kv_b.weight") != nullptr);
  }

  Place locate(const std::string& name, const std::vector<int64_t>& shape) const {
    const std::optional<ExpertName> expert = ExpertName::parse(name);
    std::string stored = stored_name(expert ? expert->prefix + expert->matrix : name);
    if (!expert) {
      const Parts::Tensor* const tensor = parts_->find(stored);
      const bool is_bare_row =
          tensor != nullptr && shape.size() == 2 && shape[0] == 1 && tensor->entry->shape.size() == 1;
      return {stored.empty() ? name : stored, tensor, is_bare_row ? std::vector{shape[1]} : shape};
    }
    if (shape.size() == 1)  // a bias
      return {stored, parts_->find(stored), {layout_.experts, shape[0]}, expert->first_row(shape[0], false)};
    const std::string both = stored.substr(0, stored.find("ffn_")) + "ffn_gate_up_exps.weight";
    const bool fused = !expert->is_down() && parts_->find(both) != nullptr;
    if (fused) stored = both;
    return {stored,
            parts_->find(stored),
            {layout_.experts, shape[0] * (fused ? 2 : 1), shape[1]},
            expert->first_row(shape[0], fused)};
  }

  const Parts::Tensor& tensor_at(const Place& place) const {
    if (place.tensor == nullptr)
      throw Error(Status::kBadModel, "{} lacks tensor {}. {}", file().string(), place.name, kRemedy);
    if (place.tensor->entry->shape != place.shape)
      throw Error(Status::kBadModel, "Tensor {} in {} has shape [{}], but the model's settings call for [{}]. {}",
                  place.name, place.tensor->file->name(), join(place.tensor->entry->shape), join(place.shape), kRemedy);
    return *place.tensor;
  }

  const Parts::Tensor& take(const Place& place) {
    const Parts::Tensor& tensor = tensor_at(place);
    if (tensor.entry->type == nullptr) throw unsupported_type(*tensor.file, *tensor.entry);  // of a draft head
    expected_.insert(place.name);
    if (const Place scales = tensor_scales(*tensor.entry); scales.tensor != nullptr) {
      expected_.insert(scales.name);
      if (const TensorType& type = *tensor_at(scales).entry->type; type.quant)
        throw Error(Status::kBadModel, "Tensor {} in {} has type {}, but scales must be floats. {}", scales.name,
                    scales.tensor->file->name(), type.name, kRemedy);
    }
    // This one would scale activations that are rounded to 4 bits, and ours never are.
    if (is_nvfp4(*tensor.entry)) expected_.insert(module_of(*tensor.entry) + "input_scale");
    return tensor;
  }

  static bool is_nvfp4(const TensorEntry& entry) { return entry.type->quant == quant::kNvfp4; }
  static std::string module_of(const TensorEntry& entry) { return entry.name.substr(0, entry.name.rfind('.') + 1); }

  // Beside an NVFP4 tensor, another may hold a scale for each of its matrices.
  Place tensor_scales(const TensorEntry& entry) const {
    if (!is_nvfp4(entry)) return {};
    const std::string name = module_of(entry) + "scale";
    return {name, parts_->find(name), {entry.shape.size() == 3 ? entry.shape[0] : 1}};
  }

  // `rows` are those of the tensor from `first` on.
  void apply_tensor_scales(const TensorEntry& entry, int64_t first, QuantRows& rows) const {
    const Place place = tensor_scales(entry);
    if (place.tensor == nullptr) return;
    const TensorEntry& stored = *tensor_at(place).entry;
    std::vector<float> scales(place.shape[0]);
    read_floats(describe(place.name, *stored.type, place.shape), *place.tensor->file, stored.offset, place.shape[0],
                scales.data(), DType::kFloat32);
    const int64_t matrix_rows = entry.shape[entry.shape.size() - 2];
    for (int64_t row = 0; row < rows.rows; ++row) rows.scales[row] *= scales[(first + row) / matrix_rows];
  }

  // Newer files hold latent attention's second matrix as two: each head's keys transposed, and its values.
  static bool is_split_latent(const Place& place) {
    return place.tensor == nullptr && place.name.ends_with("attn_kv_b.weight");
  }

  std::array<Place, 2> latent_halves(const Place& whole) const {
    const TensorLayout::Latent& latent = layout_.latent;
    const int64_t rank = whole.shape[1];
    const auto half = [&](const char* name, int64_t rows, int64_t cols) {
      const std::string stored = whole.name.substr(0, whole.name.find("attn_")) + name;
      return Place{stored, parts_->find(stored), {latent.heads, rows, cols}};
    };
    return {half("attn_k_b.weight", rank, latent.key_rows), half("attn_v_b.weight", latent.value_rows, rank)};
  }

  std::vector<float> read_head(const Place& half, int64_t head) const {
    const Parts::Tensor& tensor = tensor_at(half);
    std::vector<float> values(half.shape[1] * half.shape[2]);
    const TensorType& type = *tensor.entry->type;
    if (QuantRows rows; type.quant) {
      read_blocks(tensor, head * half.shape[1], half.shape[1], 0, half.shape[2], rows);
      dequantize(rows, values.data());
    } else {
      read_floats(describe(half.name, type, half.shape), *tensor.file,
                  tensor.entry->offset + head * std::ssize(values) * size_of(type.dtype), std::ssize(values),
                  values.data(), DType::kFloat32);
    }
    return values;
  }

  void join_latent_rows(const Place& whole, int64_t first, int64_t count, float* out) const {
    const TensorLayout::Latent& latent = layout_.latent;
    const int64_t rank = whole.shape[1];
    const auto [keys, values] = latent_halves(whole);
    const int64_t head_rows = latent.key_rows + latent.value_rows;
    std::vector<float> half;
    for (int64_t row = first; row < first + count; ++row, out += rank) {
      const int64_t within = row % head_rows;
      const bool is_key = within < latent.key_rows;
      if (row == first || within == 0 || within == latent.key_rows)
        half = read_head(is_key ? keys : values, row / head_rows);
      for (int64_t col = 0; col < rank; ++col)
        out[col] = half[is_key ? col * latent.key_rows + within : (within - latent.key_rows) * rank + col];
    }
  }

  void read_blocks(const Parts::Tensor& tensor, int64_t first, int64_t count, int64_t first_column, int64_t columns,
                   QuantRows& out) const {
    const TensorEntry& entry = *tensor.entry;
    const int64_t pitch = entry.type->row_bytes(entry.shape.back());
    const int64_t row_bytes = entry.type->row_bytes(columns);
    const int64_t start = entry.offset + entry.type->row_bytes(first_column);
    const auto blocks = std::make_unique_for_overwrite<std::byte[]>(count * row_bytes);
    if (const bool paired = is_paired(entry.name); paired || row_bytes < pitch) {
      for (int64_t row = first; row < first + count; ++row)
        tensor.file->read(start + (paired ? paired_row(row, layout_.paired_head_dim) : row) * pitch, row_bytes,
                          &blocks[(row - first) * row_bytes]);
    } else {
      tensor.file->read(start + first * pitch, count * row_bytes, blocks.get());
    }
    decode_rows(*entry.type, blocks.get(), count, columns, out);
    apply_tensor_scales(entry, first, out);
    check_scales(out.scales, entry.name, *tensor.file);
    check_scales(out.mins, entry.name, *tensor.file);
  }

  // GGUF makes each kind of bias optional, where a config has one switch for several. A kind that the model lacks from
  // its first layer on reads as zeros.
  bool is_absent_bias(const std::string& name) const {
    return name.starts_with("blk.") && name.ends_with(".bias") && !name.ends_with(kChoiceBias) &&
           !name.ends_with(kStepBias) &&
           parts_->find("blk.0" + name.substr(name.find('.', std::strlen("blk.")))) == nullptr;
  }

  std::unique_ptr<Parts> parts_;
  TensorLayout layout_;
  fs::path folder_;
  std::set<std::string> expected_{kRotaryDivisors};
};

}  // namespace

std::unique_ptr<Checkpoint> open_checkpoint(std::unique_ptr<Parts> parts, const TensorLayout& layout) {
  return std::make_unique<GgufCheckpoint>(std::move(parts), layout);
}

}  // namespace anywarp::gguf

#include "formats/safetensors_checkpoint.h"

#include <algorithm>
#include <cmath>

#include "formats/elements.h"
#include "formats/expert_names.h"
#include "formats/interleaved_experts.h"
#include "formats/model_folder.h"
#include "formats/packed/layouts.h"

namespace anywarp {
namespace {

constexpr std::string_view kWeightSuffix = ".weight";

// "a.b.weight" gives "a.b".
std::string module_of(const std::string& name) { return name.substr(0, name.rfind('.')); }

// These say how to round activations, which we do our own way, and the cache, which only an 8-bit one needs.
bool describes_activations(std::string_view name) {
  constexpr std::string_view kEndings[] = {
      "input_scale",        "input_global_scale", "input_zero_point", ".output_scale",
      ".output_zero_point", ".activation_scale",  ".q_scale",         ".q_zero_point",
      ".k_scale",           ".k_zero_point",      "k_proj.k_bias",    ".v_scale",
      ".v_zero_point",      "v_proj.v_bias",      ".kv_scale",        ".prob_scale"};
  return std::ranges::any_of(kEndings, [&](std::string_view ending) { return name.ends_with(ending); });
}

// There is one, or one for each head. The largest clips no head.
float largest_scale(const IndexedTensor& tensor) {
  const DType dtype = tensor.expect_floats();
  const int64_t count = tensor.bytes / size_of(dtype);
  if (count == 0 || count > kMaxCount) throw tensor.mismatch(format("has {} scales", count));
  std::vector<float> scales(count);
  read_floats({tensor.name, dtype, {count}}, *tensor.file, tensor.offset, count, scales.data(), DType::kFloat32);
  check_scales(scales, tensor.name, *tensor.file);
  return std::max(std::ranges::max(scales), 0.0F);
}

class SafetensorsCheckpoint final : public Checkpoint {
 public:
  SafetensorsCheckpoint(const fs::path& folder, const fs::path& path, TensorLayout layout)
      : folder_(folder),
        layout_(std::move(layout)),
        scheme_(packed::read_scheme(folder / "config.json")),
        tensors_(folder, find_weight_files(folder, path)) {
    for (const auto& [name, tensor] : tensors_.all()) {
      if (layout_.skips(name) || !tensor.indexed || holds_integers(name)) continue;
      if (!scheme_.is_quantized()) tensor.expect_floats();
      if (!tensor.dtype && !packed::uses_type(tensor.type) && !name.ends_with("zero_point"))
        throw tensor.unsupported_type("types are F32, F16, BF16, F8_E4M3, F8_E8M0, I8, U8 and packed I32");
    }
  }

  const fs::path& folder() const override { return folder_; }
  bool has(const std::string& name) const override { return tensors_.has(name) || is_packed(name); }

  DType dtype() const override {
    std::map<DType, int64_t> elements{{DType::kFloat32, 0}};
    for (const auto& [name, tensor] : tensors_.all())
      if (tensor.dtype && !layout_.skips(name) && name.find("scale") == std::string::npos)
        elements[*tensor.dtype] += tensor.bytes / size_of(*tensor.dtype);
    return commonest(elements);
  }

  StoredTensor expect(const std::string& name, const std::vector<int64_t>& shape) override {
    if (std::optional<packed::Matrix> matrix = open_packed(name, shape))
      return packed_.insert_or_assign(name, std::move(*matrix)).first->second.describe(name);
    if (const std::optional<ExpertName> expert = ExpertName::parse(name);
        expert && (layout_.interleaved_experts || is_transposed(*expert, shape))) {
      const auto part =
          interleaved_
              .try_emplace(name, tensors_, strips_, *expert, layout_.experts, shape, layout_.interleaved_experts)
              .first;
      return {name, part->second.dtype(), shape};
    }
    if (const auto stacked = stack_of(name)) {
      const IndexedTensor& stack = tensors_.take(stacked->tensor);
      stack.expect_shape({layout_.experts, shape[0] * (stacked->expert.is_down() ? 1 : 2), shape[1]});
      return {name, stack.expect_floats(), shape};
    }
    const IndexedTensor& tensor = tensors_.take(name);
    tensor.expect_shape(shape);
    return {name, tensor.expect_floats(), shape};
  }

  std::vector<int64_t> integers(const std::string& name, const std::vector<int64_t>& shape, int64_t limit) override {
    const IndexedTensor& tensor = tensors_.take(name);
    tensor.expect_shape(shape);
    if (tensor.type != "I32") tensor.expect_type("I64");
    return read_integers({tensor.name, tensor.type == "I32" ? DType::kInt32 : DType::kInt64, shape}, *tensor.file,
                         tensor.offset, limit);
  }

  void check_all_used() const override {
    std::vector<std::string> unused;
    for (const auto& [name, tensor] : tensors_.all())
      if (!tensors_.taken(name) && !changes_nothing(name, tensor)) unused.push_back(tensor.name);
    if (unused.empty()) return;
    throw Error(Status::kBadModel, "The weights in {} hold tensor {}{}, for which this model has no place. {}",
                folder_.string(), unused[0], unused.size() > 1 ? format(" and {} more", unused.size() - 1) : "",
                kMismatchRemedy);
  }

  void read(const StoredTensor& stored, int64_t first, int64_t count, void* out, DType dtype) const override {
    check_elements(stored, first, count);
    if (stored.quant) return read_dequantized(*this, stored, first, count, out, dtype);
    if (const auto matrix = packed_.find(stored.name); matrix != packed_.end())
      return read_unpacked(stored, std::bind_front(&packed::Matrix::unpack, &matrix->second), first, count, out, dtype);
    if (const auto part = interleaved_.find(stored.name); part != interleaved_.end())
      return part->second.read(stored, first, count, out, dtype);
    const auto stacked = stack_of(stored.name);
    if (stacked) first += stacked->expert.first_row(stored.shape[0], !stacked->expert.is_down()) * stored.shape[1];
    const IndexedTensor& tensor = tensors_.all().at(stacked ? stacked->tensor : stored.name);
    read_floats(stored, *tensor.file, tensor.offset + first * size_of(stored.dtype), count, out, dtype);
  }

  void read_quantized(const StoredTensor& stored, int64_t first, int64_t count, QuantRows& out) const override {
    check_rows(stored, first, count);
    packed_.at(stored.name).read(first, count, out);
  }

  CacheScales cache_scales(const std::string& module, CacheFormat format) const override {
    if (format != scheme_.cache_format) return {};
    // As compressed-tensors, ModelOpt, AutoFP8 and early vLLM name them.
    const auto scale_of = [&](char side) {
      for (const char* pattern : {"{}.{}_scale", "{}.{}_proj.{}_scale", "{}.{}_proj.output_scale", "{}.kv_scale"}) {
        if (const auto found = tensors_.all().find(anywarp::format(pattern, module, side, side));
            found != tensors_.all().end())
          return largest_scale(found->second);
      }
      return 0.0F;
    };
    return {scale_of('k'), scale_of('v')};
  }

 private:
  struct Stacked {
    std::string tensor;
    ExpertName expert;
  };

  std::optional<Stacked> stack_of(const std::string& name) const {
    const std::optional<ExpertName> expert = ExpertName::parse(name);
    if (!expert || !tensors_.has(expert->stack())) return std::nullopt;
    return Stacked{expert->stack(), *expert};
  }

  // Transformers 4 saved some stacks as [experts, inputs, outputs]. One of a layer's two may be square, but not both.
  bool is_transposed(const ExpertName& expert, const std::vector<int64_t>& shape) const {
    if (shape.size() != 2) return false;
    const int64_t hidden = shape[expert.is_down() ? 0 : 1];
    const int64_t width = shape[expert.is_down() ? 1 : 0];
    const auto has_shape = [&](const char* stack, int64_t inputs, int64_t outputs) {
      const auto found = tensors_.all().find(expert.prefix + stack);
      return found != tensors_.all().end() &&
             found->second.shape == std::vector<int64_t>{layout_.experts, inputs, outputs};
    };
    return has_shape("gate_up_proj", hidden, 2 * width) && has_shape("down_proj", width, hidden);
  }

  bool holds_integers(const std::string& name) const {
    return std::ranges::any_of(layout_.integer_endings, [&](const std::string& end) { return name.ends_with(end); });
  }

  bool is_packed(const std::string& name) const {
    return name.ends_with(kWeightSuffix) && packed::is_stored(scheme_, tensors_, {module_of(name)});
  }

  // Nothing unless the tensor is a quantised matrix, alone or in a stack of experts.
  std::optional<packed::Matrix> open_packed(const std::string& name, const std::vector<int64_t>& shape) {
    if (shape.size() != 2) return std::nullopt;
    if (is_packed(name))
      return packed::open_matrix({scheme_, tensors_, strips_, {module_of(name)}, shape[0], shape[1]});
    const std::optional<ExpertName> expert = ExpertName::parse(name);
    if (!expert) return std::nullopt;
    const packed::Place stack{expert->stack(), expert->number, layout_.experts};
    if (!packed::is_stored(scheme_, tensors_, stack)) return std::nullopt;
    if (expert->is_down()) return packed::open_matrix({scheme_, tensors_, strips_, stack, shape[0], shape[1]});
    return packed::open_half({scheme_, tensors_, strips_, stack, 2 * shape[0], shape[1]}, expert->is_up());
  }

  // AutoGPTQ gave every layer a bias, and early compressed-tensors gave symmetric weights their zero points.
  bool changes_nothing(const std::string& name, const IndexedTensor& tensor) const {
    if (layout_.skips(name) || !tensor.indexed || describes_activations(name)) return true;
    const bool is_term = name.ends_with(".bias") || name.ends_with(".weight_zero_point");
    return scheme_.is_quantized() && is_term && tensor.is_all_zero();
  }

  fs::path folder_;
  TensorLayout layout_;
  packed::Scheme scheme_;
  TensorIndex tensors_;
  packed::StripCache strips_;
  std::map<std::string, packed::Matrix> packed_;
  std::map<std::string, InterleavedPart> interleaved_;
};

}  // namespace

std::unique_ptr<Checkpoint> open_safetensors(const fs::path& folder, const fs::path& path, const TensorLayout& layout) {
  return std::make_unique<SafetensorsCheckpoint>(folder, path, layout);
}

}  // namespace anywarp

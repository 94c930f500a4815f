#include "formats/tensor_index.h"

#include <algorithm>

namespace anywarp {
namespace {

// Buffers that older versions of transformers saved, and that follow from the config.
bool is_derived(std::string_view name) {
  return name.ends_with("rotary_emb.inv_freq") || name.ends_with("rotary_emb.cos_cached") ||
         name.ends_with("rotary_emb.sin_cached") || name.ends_with("rotary_pos_emb.inv_freq") ||
         name.ends_with(".position_ids");
}

// Experts have an older spelling, which transformers too changes as it loads. A model and its adapter may each have
// either spelling, so an alias, which gives one name for both, cannot do this.
void respell_experts(std::string& name) {
  constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
      {".block_sparse_moe.", ".mlp."}, {".w1.", ".gate_proj."}, {".w3.", ".up_proj."}, {".w2.", ".down_proj."}};
  for (const auto& [older, usual] : kSpellings) {
    if (const size_t at = name.find(older); at != std::string::npos) name.replace(at, older.size(), usual);
  }
}

}  // namespace

void IndexedTensor::expect_shape(const std::vector<int64_t>& wanted) const {
  if (shape != wanted)
    throw mismatch(format("has shape [{}], but config.json calls for [{}]", join(shape), join(wanted)));
}

void IndexedTensor::expect_type(std::string_view wanted) const {
  if (type != wanted) throw unsupported_type(format("type there is {}", wanted));
}

DType IndexedTensor::expect_floats() const {
  if (!dtype) throw unsupported_type("types are F32, F16 and BF16");
  return *dtype;
}

Error IndexedTensor::mismatch(const std::string& fault) const {
  return {Status::kBadModel, "Tensor {} in {} {}. {}", name, file->name(), fault, kMismatchRemedy};
}

Error IndexedTensor::unsupported_type(std::string_view supported) const {
  return {Status::kUnsupported,
          "Tensor {} in {} has type {}; the supported {}. Use the model's bfloat16 or float16 version.",
          name,
          file->name(),
          type,
          supported};
}

bool IndexedTensor::is_all_zero() const {
  constexpr int64_t kPiece = 1 << 16;
  for (int64_t done = 0; done < bytes; done += kPiece)
    if (file->text(offset + done, std::min(kPiece, bytes - done)).find_first_not_of('\0') != std::string::npos)
      return false;
  return true;
}

std::string plain_tensor_name(std::string_view stored) {
  constexpr std::string_view kWrappers[] = {"_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"};
  constexpr std::string_view kHolders[] = {"model", "module", "base_model", "language_model", "text_model"};
  std::string name;
  for (size_t start = 0; start < stored.size();) {
    const size_t end = std::min(stored.find('.', start), stored.size());
    const std::string_view word = stored.substr(start, end - start);
    const bool holds = name.empty() && std::ranges::count(kHolders, word) > 0;
    if (!holds && std::ranges::count(kWrappers, word) == 0) name += stored.substr(start, end + 1 - start);
    start = end + 1;
  }
  respell_experts(name);
  const bool of_decoder = name.starts_with("layers.") || name.starts_with("embed_tokens.") || name.starts_with("norm.");
  return of_decoder ? "model." + name : name;
}

TensorIndex::TensorIndex(const fs::path& folder, const WeightFiles& files) : folder_(folder.string()) {
  for (const fs::path& path : files.paths) {
    const InputFile& file = files_.emplace_back(path);
    for (const SafetensorsEntry& entry : read_safetensors_header(file)) {
      if (is_derived(entry.name)) continue;
      const auto listed = files.index.find(entry.name);
      const bool indexed = files.index.empty() || (listed != files.index.end() && listed->second == path.filename());
      const IndexedTensor tensor{entry, &file, indexed};
      const auto [known, fresh] = tensors_.emplace(plain_tensor_name(entry.name), tensor);
      if (fresh || (known->second.indexed && !indexed)) continue;
      if (known->second.indexed || listed == files.index.end())
        throw Error(Status::kBadModel, "Tensor {} is in both {} and {}. Download the model again into an empty folder.",
                    entry.name, known->second.file->name(), file.name());
      known->second = tensor;
    }
  }
}

const IndexedTensor& TensorIndex::take(const std::string& name) {
  if (!has(name))
    throw Error(Status::kBadModel, "The weights in {} lack tensor {}. {}", folder_, name, kMismatchRemedy);
  taken_.insert(name);
  return tensors_.at(name);
}

const IndexedTensor& TensorIndex::take_member(const std::string& name, int64_t member, int64_t count) {
  IndexedTensor one = take(name);
  if (one.shape.empty() || one.shape[0] != count || member >= count)
    throw one.mismatch(format("has shape [{}], but config.json calls for {} experts", join(one.shape), count));
  one.name += format("[{}]", member);
  one.shape.erase(one.shape.begin());
  one.bytes /= count;
  one.offset += member * one.bytes;
  return members_.try_emplace(one.name, one).first->second;
}

}  // namespace anywarp

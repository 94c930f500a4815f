// The tensors of a model's safetensors files by name, and which of them have been asked for.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "core/error.h"
#include "formats/model_folder.h"
#include "formats/safetensors.h"

namespace anywarp {

struct IndexedTensor : SafetensorsEntry {
  const InputFile* file = nullptr;
  bool indexed = true;  // false if there is an index, and it does not put the tensor in this file

  // Each throws unless it holds.
  void expect_shape(const std::vector<int64_t>& wanted) const;
  void expect_type(std::string_view wanted) const;
  DType expect_floats() const;

  // "Tensor NAME in FILE `fault`.", and a remedy.
  Error mismatch(const std::string& fault) const;
  Error unsupported_type(std::string_view supported) const;

  bool is_all_zero() const;
};

// A stored name as layers ask for it: without what trainers and wrappers add, such as "_orig_mod." or
// "language_model.", and with "model." before the decoder's own tensors.
std::string plain_tensor_name(std::string_view stored);

// Tensors are known by their plain names.
class TensorIndex {
 public:
  TensorIndex(const fs::path& folder, const WeightFiles& files);

  const std::map<std::string, IndexedTensor>& all() const { return tensors_; }
  bool has(const std::string& name) const { return tensors_.contains(name); }
  bool taken(const std::string& name) const { return taken_.contains(name); }

  // Throws if it is missing.
  const IndexedTensor& take(const std::string& name);

  // One of the `count` tensors that `name` stacks along its first axis. Throws unless it has that many.
  const IndexedTensor& take_member(const std::string& name, int64_t member, int64_t count);

 private:
  std::string folder_;
  std::deque<InputFile> files_;
  std::map<std::string, IndexedTensor> tensors_;
  std::map<std::string, IndexedTensor> members_;
  std::set<std::string> taken_;
};

constexpr std::string_view kMismatchRemedy = "Check that config.json and the weights belong to one model.";

}  // namespace anywarp

// The tensors of a model's safetensors files by name, and which of them have been asked for.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "core/error.h"
#include "formats/safetensors.h"

namespace anywarp {

struct IndexedTensor : SafetensorsEntry {
  const InputFile* file = nullptr;

  // Each throws unless it holds.
  void expect_shape(const std::vector<int64_t>& wanted) const;
  void expect_type(std::string_view wanted) const;
  DType expect_floats() const;

  // "Tensor NAME in FILE `fault`.", and a remedy.
  Error mismatch(const std::string& fault) const;
  Error unsupported_type(std::string_view supported) const;

  bool is_all_zero() const;
};

class TensorIndex {
 public:
  TensorIndex(const fs::path& folder, const std::vector<fs::path>& files);

  const std::map<std::string, IndexedTensor>& all() const { return tensors_; }
  bool has(const std::string& name) const { return tensors_.contains(name); }
  bool taken(const std::string& name) const { return taken_.contains(name); }

  // Throws if it is missing.
  const IndexedTensor& take(const std::string& name);

 private:
  std::string folder_;
  std::deque<InputFile> files_;
  std::map<std::string, IndexedTensor> tensors_;
  std::set<std::string> taken_;
};

constexpr std::string_view kMismatchRemedy = "Check that config.json and the weights belong to one model.";

}  // namespace anywarp

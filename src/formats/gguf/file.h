// One GGUF file: a header of keys with values and of tensors' places, then the tensors.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "formats/gguf/blocks.h"
#include "formats/input_file.h"
#include "formats/json.h"

namespace anywarp::gguf {

constexpr int64_t kMaxTensors = 1 << 16;  // of a model

struct TensorEntry {
  std::string name;
  const TensorType* type = nullptr;  // null if we do not read it; `bytes` is then 0
  std::vector<int64_t> shape;        // outermost first, which is the reverse of the file's order
  int64_t offset = 0;                // from the start of the file
  int64_t bytes = 0;
  uint32_t type_id = 0;
};

Error unsupported_type(const InputFile& file, const TensorEntry& tensor);

class File {
 public:
  // Throws unless the header is sound and every tensor has a place of its own in the file.
  // Whatever the header claims, this takes bounded time and memory: arrays and long strings stay on disk.
  explicit File(const fs::path& path);

  const InputFile& input() const { return input_; }
  const std::vector<TensorEntry>& tensors() const { return tensors_; }

  // An object of all keys. An array or a long string appears as a few words that describe it.
  const Json& settings() const { return settings_; }

  // A JSON object of the keys that begin with one of `prefixes`, values whole. Invalid UTF-8 becomes U+FFFD.
  std::string metadata_json(std::span<const std::string_view> prefixes) const;

  // Does nothing unless `key` is an array of strings.
  void for_each_string(const std::string& key, const std::function<void(int64_t, const std::string&)>& visit) const;

  // Empty unless `key` is an array of 32-bit integers or of booleans.
  std::vector<int32_t> integers(const std::string& key) const;

  // That key with its whole value, which may be an array of up to kMaxCount numbers. Absent if the file lacks it.
  Json list(const std::string& key) const;

 private:
  Json read_settings() const;

  InputFile input_;
  std::map<std::string, int64_t> values_;  // where each key's value lies, its type first
  Json settings_;
  std::vector<TensorEntry> tensors_;
};

}  // namespace anywarp::gguf

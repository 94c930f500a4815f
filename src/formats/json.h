#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/system.h"

namespace anywarp {

// A value in an untrusted JSON file. It knows where it lies, so each complaint names the file and the key.
class Json {
 public:
  // Both give an object. `file` is for messages.
  static Json parse(std::string_view text, const std::string& file);
  static Json load(const fs::path& path, int64_t max_bytes);
  // The same for the value of an option, whose faults are invalid arguments.
  static Json parse_option(std::string_view text, const std::string& option);
  // Nothing if there is no such file.
  static std::optional<Json> load_config(const fs::path& path);

  // False for null and for a key that is absent; `stated` tells those two apart.
  explicit operator bool() const;
  bool stated() const { return value_ != nullptr; }
  bool is_list() const;
  bool is_string() const;
  bool equals(double number) const;  // false and true are 0 and 1

  // This value, unless it is null or absent.
  Json or_else(const Json& other) const { return *this ? *this : other; }

  // Null acts as an empty object or list.
  Json operator[](const std::string& key) const;
  std::vector<std::string> keys() const;
  std::vector<Json> items() const;

  // Each throws for another type, for null, and for a value outside [least, most].
  bool boolean() const;
  int64_t integer(int64_t least, int64_t most) const;
  double number(double least, double most) const;
  const std::string& string() const;

  bool boolean_or(bool fallback) const { return *this ? boolean() : fallback; }
  int64_t integer_or(int64_t fallback, int64_t least, int64_t most) const {
    return *this ? integer(least, most) : fallback;
  }
  double number_or(double fallback, double least, double most) const { return *this ? number(least, most) : fallback; }

  // Sizes and counts, which fit an int.
  int size(int most) const { return static_cast<int>(integer(1, most)); }
  int size_or(int fallback, int most) const { return *this ? size(most) : fallback; }
  int count_or(int fallback, int most) const { return static_cast<int>(integer_or(fallback, 0, most)); }

  std::string dump() const;  // as JSON text

  // "In FILE, KEY is VALUE, but it must be `expected`."
  Error invalid(std::string_view expected) const;
  // "In FILE, KEY is VALUE. `explanation`"
  Error unsupported(std::string_view explanation) const;

 private:
  struct Document;

  Json(std::shared_ptr<const Document> document, const nlohmann::json* value, std::string key)
      : document_(std::move(document)), value_(value), key_(std::move(key)) {}
  std::string describe() const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_;
  std::string key_;  // from the top, such as rope_scaling.factor
};

}  // namespace anywarp

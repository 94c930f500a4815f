#pragma once

#include <set>
#include <span>

#include "formats/json.h"

namespace anywarp {

// A model's settings, which note the keys that are read. A key that changes the arithmetic in some family is refused if
// it is set and this family has not read it. So a family need not list what it lacks.
class ConfigKeys {
 public:
  // A key, and the value at which it changes nothing. Null and absence always change nothing.
  struct Neutral {
    const char* key;
    std::optional<double> value;
  };

  ConfigKeys(Json settings, std::string prefix) : settings_(std::move(settings)), prefix_(std::move(prefix)) {}

  Json operator[](const std::string& key) const {
    read_.insert(key);
    const Json value = settings_[prefix_ + key];
    return !value.stated() && assumed_ && (*assumed_)[key].stated() ? (*assumed_)[key] : value;
  }

  // Values for absent keys, as a JSON object. It lets a family use the reader of a relative that has other defaults.
  void assume(std::string_view values) const { assumed_ = Json::parse(values, "the family's defaults"); }

  // For a key that is known to change nothing in this family.
  void ignore(const std::string& key) const { read_.insert(key); }

  const Json& settings() const { return settings_; }

 protected:
  bool was_read(const std::string& key) const { return read_.contains(key); }

  void refuse_unread(std::span<const Neutral> keys) const {
    for (const auto& [key, neutral] : keys) {
      const Json value = settings_[prefix_ + key];
      if (value && !was_read(key) && !(neutral && value.equals(*neutral)))
        throw value.unsupported("That would change the result, and is not supported in this family.");
    }
  }

 private:
  Json settings_;
  std::string prefix_;
  mutable std::set<std::string> read_;
  mutable std::optional<Json> assumed_;
};

}  // namespace anywarp

#include "formats/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "formats/input_file.h"
#include "formats/limits.h"
#include "formats/model_folder.h"

namespace anywarp {
namespace {

constexpr int kMaxDepth = 64;
constexpr size_t kMaxQuotedChars = 200;
constexpr std::string_view kRemedy = "Correct the file, or download the model again.";

// Short, and plain ASCII whatever the file holds.
std::string excerpt(std::string text) {
  if (text.size() > kMaxQuotedChars) text.replace(kMaxQuotedChars, std::string::npos, "...");
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

// Finds what the parser would explain badly (Python's extra literals) or accept at a price (deep nesting).
void screen(std::string_view text, const std::string& file) {
  int64_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++i;
    } else if (c == '{' || c == '[') {
      if (++depth > kMaxDepth)
        throw Error(Status::kBadModel, "{} is nested more than {} levels deep. {}", file, kMaxDepth, kRemedy);
    } else if (c == '}' || c == ']') {
      --depth;
    } else if (c == '\0') {  // the parser would take it for the end
      throw Error(Status::kBadModel, "{} is not valid JSON: it holds a zero byte. {}", file, kRemedy);
    } else if (text.substr(i).starts_with("NaN") || text.substr(i).starts_with("Infinity")) {
      throw Error(Status::kBadModel, "{} has {} on line {}, which JSON does not allow. Put a finite number there.",
                  file, c == 'N' ? "NaN" : "Infinity", 1 + std::count(text.begin(), text.begin() + i, '\n'));
    }
  }
}

}  // namespace

struct Json::Document {
  std::string file;
  nlohmann::json root;
  bool is_option = false;
};

Json Json::parse(std::string_view text, const std::string& file) {
  screen(text, file);
  auto document = std::make_shared<Document>();
  document->file = file;
  try {
    document->root = nlohmann::json::parse(text.begin(), text.end());
  } catch (const nlohmann::json::exception& error) {
    const std::string reason = error.what();  // "[json.exception.NAME] REASON"
    throw Error(Status::kBadModel, "{} is not valid JSON: {}. {}", file, excerpt(reason.substr(reason.find(' ') + 1)),
                kRemedy);
  }
  if (!document->root.is_object()) throw Error(Status::kBadModel, "{} does not hold a JSON object. {}", file, kRemedy);
  return {document, &document->root, ""};
}

Json Json::parse_option(std::string_view text, const std::string& option) {
  try {
    const auto document = std::make_shared<Document>(*parse(text, option).document_);
    document->is_option = true;
    return {document, &document->root, ""};
  } catch (const Error&) {
    throw Error(Status::kInvalidArgument, R"({} must be a JSON object, such as {"key": 1}, not '{}'.)", option,
                excerpt(std::string(text)));
  }
}

Json Json::load(const fs::path& path, int64_t max_bytes) {
  const InputFile file(path);
  if (file.size() > max_bytes)
    throw Error(Status::kBadModel,
                "{} is {} long, but such a JSON file has at most {}. Check that it is the right file.", file.name(),
                Bytes{static_cast<uint64_t>(file.size())}, Bytes{static_cast<uint64_t>(max_bytes)});
  return parse(file.text(0, file.size()), file.name());
}

std::optional<Json> Json::load_config(const fs::path& path) {
  return is_present(path) ? std::optional(load(path, kMaxConfigBytes)) : std::nullopt;
}

bool Json::equals(double number) const {
  if (!*this) return false;
  return value_->is_boolean() ? value_->get<bool>() == (number != 0) : value_->is_number() && *value_ == number;
}

Json::operator bool() const { return value_ != nullptr && !value_->is_null(); }

bool Json::is_list() const { return *this && value_->is_array(); }
bool Json::is_string() const { return *this && value_->is_string(); }

Json Json::operator[](const std::string& key) const {
  if (*this && !value_->is_object()) throw invalid("an object");
  const bool found = *this && value_->contains(key);
  return {document_, found ? &(*value_)[key] : nullptr, key_.empty() ? key : key_ + '.' + key};
}

std::vector<std::string> Json::keys() const {
  std::vector<std::string> keys;
  if (!*this) return keys;
  if (!value_->is_object()) throw invalid("an object");
  for (auto member = value_->begin(); member != value_->end(); ++member) keys.push_back(member.key());
  return keys;
}

std::vector<Json> Json::items() const {
  constexpr size_t kMaxItems = 1 << 16;
  std::vector<Json> items;
  if (!*this) return items;
  if (!is_list()) throw invalid("a list");
  if (value_->size() > kMaxItems) throw invalid(format("a list of at most {} items", kMaxItems));
  const std::string key = excerpt(key_);
  for (const auto& item : *value_) items.push_back({document_, &item, key + '[' + std::to_string(items.size()) + ']'});
  return items;
}

bool Json::boolean() const {
  if (!*this || !value_->is_boolean()) throw invalid("true or false");
  return value_->get<bool>();
}

// Through a double, so that 4096.0 counts as whole. No caller's range reaches 2^53.
int64_t Json::integer(int64_t least, int64_t most) const {
  if (*this && value_->is_number_unsigned() && std::cmp_less_equal(value_->get<uint64_t>(), most) &&
      value_->get<int64_t>() >= least)
    return value_->get<int64_t>();  // a double would round the large ones
  const double value = *this && value_->is_number() ? value_->get<double>() : NAN;
  if (value != std::floor(value) || value < static_cast<double>(least) || value >= static_cast<double>(most) + 1)
    throw invalid(format("a whole number from {} to {}", least, most));
  return static_cast<int64_t>(value);
}

double Json::number(double least, double most) const {
  if (!*this || !value_->is_number() || value_->get<double>() < least || value_->get<double>() > most)
    throw invalid(format("a number from {} to {}", least, most));
  return value_->get<double>();
}

const std::string& Json::string() const {
  if (!*this || !value_->is_string()) throw invalid("a string");
  return value_->get_ref<const std::string&>();
}

std::string Json::dump() const { return stated() ? value_->dump() : "null"; }

Error Json::invalid(std::string_view expected) const {
  if (document_->is_option) return {Status::kInvalidArgument, "{}, but it must be {}.", describe(), expected};
  return {Status::kBadModel, "{}, but it must be {}. {}", describe(), expected, kRemedy};
}

Error Json::unsupported(std::string_view explanation) const {
  return {Status::kUnsupported, "{}. {}", describe(), explanation};
}

std::string Json::describe() const {
  return format("In {}, {} is {}", document_->file, excerpt(key_), stated() ? excerpt(value_->dump()) : "missing");
}

}  // namespace anywarp

#include "formats/gguf/file.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/math.h"
#include "formats/limits.h"

namespace anywarp::gguf {
namespace {

constexpr int64_t kMaxHeaderBytes = 64 << 20;  // the largest vocabularies, with their merges, take about 15 MiB
constexpr int64_t kMaxKeys = 1 << 12;
constexpr int64_t kMaxNameBytes = 256;  // of a key or a tensor
constexpr int64_t kMaxSettingBytes = 256;
constexpr int64_t kMaxDimensions = 4;
constexpr int64_t kMaxElements = int64_t{1} << 48;
constexpr int64_t kMaxOffset = int64_t{1} << 50;

enum class ValueType : uint32_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kArray, kU64, kI64, kF64 };

// Of a string or an array, the least.
int64_t value_bytes(ValueType type) {
  constexpr std::array<int64_t, 13> kBytes = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};
  return kBytes[static_cast<size_t>(type)];
}

Error damaged(const InputFile& file, const std::string& fault) {
  return {Status::kBadModel, "{} is damaged: {}. Download it again.", file.name(), fault};
}

Error truncated(const InputFile& file, int64_t expected) {
  return {Status::kBadModel, "{} is truncated: it should have at least {} bytes, but has {}. Download it again.",
          file.name(), expected, file.size()};
}

// Walks a header through a small window.
class Cursor {
 public:
  Cursor(const InputFile& file, int64_t position) : file_(file), position_(position) {}

  const InputFile& file() const { return file_; }
  int64_t position() const { return position_; }

  void skip(int64_t bytes) {
    if (bytes > kMaxHeaderBytes - position_)
      throw damaged(file_, format("its header claims more than {}", Bytes{kMaxHeaderBytes}));
    if (bytes > file_.size() - position_) throw truncated(file_, position_ + bytes);
    position_ += bytes;
  }

  template <class T>
  T take() {
    T value;
    copy(&value, sizeof value);
    return value;
  }

  template <class T = uint64_t>
  int64_t count(int64_t most, std::string_view of) {
    const uint64_t claimed = take<T>();
    if (claimed > static_cast<uint64_t>(most))
      throw damaged(file_, format("it claims {} {}, and the most is {}", claimed, of, most));
    return static_cast<int64_t>(claimed);
  }

  int64_t string_bytes() { return count(kMaxHeaderBytes, "bytes in a string"); }

  std::string text(int64_t bytes) {
    std::string text(std::min(bytes, file_.size()), '\0');
    copy(text.data(), bytes);
    return text;
  }

  // Plain ASCII, since names go into messages.
  std::string name() {
    std::string name = text(count(kMaxNameBytes, "bytes in a name"));
    std::ranges::replace_if(
        name, [](char c) { return c < ' ' || c > '~'; }, '?');
    return name;
  }

  ValueType type() {
    const auto type = take<ValueType>();
    if (type > ValueType::kF64)
      throw damaged(file_, format("a value has the unknown type {}", static_cast<uint32_t>(type)));
    return type;
  }

  struct Array {
    ValueType type;
    int64_t count;
  };

  Array array() {
    const ValueType of = type();
    if (of == ValueType::kArray) throw damaged(file_, "it has an array of arrays");
    return {of, count(kMaxHeaderBytes / value_bytes(of), "items in an array")};
  }

 private:
  static constexpr int64_t kWindowBytes = 8 << 10;

  void copy(void* out, int64_t bytes) {
    const int64_t from = position_;
    skip(bytes);
    if (bytes > kWindowBytes) return file_.read(from, bytes, out);
    if (position_ > window_start_ + std::ssize(window_)) {
      window_start_ = from;
      window_ = file_.text(from, std::min(kWindowBytes, file_.size() - from));
    }
    if (bytes > 0) std::memcpy(out, window_.data() + (from - window_start_), bytes);
  }

  const InputFile& file_;
  int64_t position_;
  int64_t window_start_ = 0;
  std::string window_;
};

void check_signature(Cursor& in) {
  const std::string& name = in.file().name();
  if (in.text(4) != "GGUF")
    throw Error(Status::kBadModel, "{} is not a GGUF file: it does not begin with \"GGUF\". Download it again.", name);
  const auto version = in.take<uint32_t>();
  if (version != 0 && (version & 0xffffff) == 0)
    throw Error(Status::kUnsupported, "{} is a big-endian GGUF file. Use the model's little-endian version.", name);
  if (version != 2 && version != 3)
    throw Error(Status::kUnsupported,
                "{} has GGUF version {}; versions 2 and 3 are supported. Convert the model again.", name, version);
}

void skip_value(Cursor& in, ValueType type) {
  if (type == ValueType::kString) return in.skip(in.string_bytes());
  if (type != ValueType::kArray) return in.skip(value_bytes(type));
  const Cursor::Array array = in.array();
  if (array.type != ValueType::kString) return in.skip(array.count * value_bytes(array.type));
  for (int64_t i = 0; i < array.count; ++i) in.skip(in.string_bytes());
}

nlohmann::json read_scalar(Cursor& in, ValueType type) {
  switch (type) {
    case ValueType::kU8: return in.take<uint8_t>();
    case ValueType::kI8: return in.take<int8_t>();
    case ValueType::kU16: return in.take<uint16_t>();
    case ValueType::kI16: return in.take<int16_t>();
    case ValueType::kU32: return in.take<uint32_t>();
    case ValueType::kI32: return in.take<int32_t>();
    case ValueType::kU64: return in.take<uint64_t>();
    case ValueType::kI64: return in.take<int64_t>();
    case ValueType::kF32: return in.take<float>();
    case ValueType::kF64: return in.take<double>();
    case ValueType::kBool: return in.take<uint8_t>() != 0;
    case ValueType::kString: return in.text(in.string_bytes());
    case ValueType::kArray: break;
  }
  throw damaged(in.file(), "it has an array of arrays");
}

nlohmann::json read_setting(Cursor& in) {
  const ValueType type = in.type();
  if (type == ValueType::kArray) return format("(an array of {} items)", in.array().count);
  if (type == ValueType::kString) {
    const int64_t bytes = in.string_bytes();
    return bytes > kMaxSettingBytes ? format("(a string of {} bytes)", bytes) : in.text(bytes);
  }
  const nlohmann::json value = read_scalar(in, type);
  // JSON would make it null, which reads as a setting left at its default.
  return value.is_number_float() && !std::isfinite(value.get<double>()) ? "(not finite)" : value;
}

std::string dump(const nlohmann::json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// Item by item: as JSON values, an array of bytes would take sixteen times its size.
void append_value(Cursor& in, std::string& json) {
  const ValueType type = in.type();
  if (type != ValueType::kArray) {
    json += dump(read_scalar(in, type));
    return;
  }
  const Cursor::Array array = in.array();
  json += '[';
  for (int64_t i = 0; i < array.count; ++i) json.append(i > 0 ? "," : "").append(dump(read_scalar(in, array.type)));
  json += ']';
}

// Its offset is still from the start of the data.
TensorEntry read_tensor_entry(Cursor& in) {
  TensorEntry entry{.name = in.name()};
  const int64_t dimensions = in.count<uint32_t>(kMaxDimensions, "dimensions in a tensor");
  int64_t elements = 1;
  for (int64_t i = 0; i < dimensions; ++i) {
    entry.shape.insert(entry.shape.begin(), in.count(kMaxElements, "elements along a tensor's side"));
    if (__builtin_mul_overflow(elements, entry.shape[0], &elements) || elements > kMaxElements)
      throw damaged(in.file(), format("tensor {} is too large for a file to hold", entry.name));
  }
  if (dimensions == 0 || elements == 0) throw damaged(in.file(), format("tensor {} is empty", entry.name));
  entry.type_id = in.take<uint32_t>();
  entry.type = find_type(entry.type_id);
  entry.offset = in.count(kMaxOffset, "bytes before a tensor");
  if (entry.type == nullptr) return entry;
  if (entry.shape.back() % entry.type->block_columns != 0)
    throw damaged(in.file(), format("the rows of tensor {} have {} columns, which is not a whole number of {} blocks",
                                    entry.name, entry.shape.back(), entry.type->name));
  entry.bytes = entry.type->row_bytes(elements);
  return entry;
}

void place_tensors(const InputFile& file, int64_t header_bytes, const Json& stated_alignment,
                   std::vector<TensorEntry>& tensors) {
  const int64_t alignment = stated_alignment.integer_or(32, 1, 1 << 30);
  if (!std::has_single_bit(static_cast<uint64_t>(alignment))) throw stated_alignment.invalid("a power of two");
  std::ranges::sort(tensors, {}, &TensorEntry::offset);
  int64_t end = header_bytes;
  for (TensorEntry& tensor : tensors) {
    if (tensor.offset % alignment != 0)
      throw damaged(file, format("tensor {} is not aligned to {} bytes", tensor.name, alignment));
    tensor.offset += round_up(header_bytes, alignment);
    if (tensor.offset < end) throw damaged(file, format("tensor {} overlaps the one before it", tensor.name));
    end = tensor.offset + tensor.bytes;
  }
  if (file.size() < end) throw truncated(file, end);
}

}  // namespace

Error unsupported_type(const InputFile& file, const TensorEntry& tensor) {
  std::vector<std::string_view> names;
  for (const TensorType& type : tensor_types()) names.push_back(type.name);
  return {Status::kUnsupported,
          "Tensor {} in {} has type {}; the supported types are {}. Use another quantisation of the model, such as "
          "Q4_K_M.",
          tensor.name,
          file.name(),
          type_name(tensor.type_id),
          join(names)};
}

File::File(const fs::path& path) : input_(path), settings_(Json::parse("{}", input_.name())) {
  Cursor in(input_, 0);
  check_signature(in);
  const int64_t tensors = in.count(kMaxTensors, "tensors");
  const int64_t keys = in.count(kMaxKeys, "keys");
  for (int64_t i = 0; i < keys; ++i) {
    const std::string key = in.name();
    if (!values_.emplace(key, in.position()).second) throw damaged(input_, format("it has the key {} twice", key));
    skip_value(in, in.type());
  }
  for (int64_t i = 0; i < tensors; ++i) tensors_.push_back(read_tensor_entry(in));
  settings_ = read_settings();
  place_tensors(input_, in.position(), settings_["general.alignment"], tensors_);
}

Json File::read_settings() const {
  auto settings = nlohmann::json::object();
  for (const auto& [key, position] : values_) {
    Cursor in(input_, position);
    settings[key] = read_setting(in);
  }
  return Json::parse(dump(settings), input_.name());
}

std::string File::metadata_json(std::span<const std::string_view> prefixes) const {
  std::string json = "{";
  for (const auto& value : values_) {
    if (std::ranges::none_of(prefixes, [&](std::string_view prefix) { return value.first.starts_with(prefix); }))
      continue;
    Cursor in(input_, value.second);
    json.append(json.size() > 1 ? "," : "").append(dump(value.first)).append(":");
    append_value(in, json);
  }
  json += '}';
  return json;
}

std::vector<int32_t> File::integers(const std::string& key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return {};
  Cursor in(input_, found->second);
  if (in.type() != ValueType::kArray) return {};
  const Cursor::Array array = in.array();
  const bool has_words = array.type == ValueType::kI32 || array.type == ValueType::kU32;
  std::vector<int32_t> values(has_words || array.type == ValueType::kBool ? std::min(array.count, kMaxKeys) : 0);
  for (int32_t& value : values) value = has_words ? in.take<int32_t>() : in.take<uint8_t>();
  return values;
}

Json File::list(const std::string& key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return settings_[key];
  Cursor ahead(input_, found->second);
  if (ahead.type() != ValueType::kArray) return settings_[key];
  if (const Cursor::Array array = ahead.array(); array.type == ValueType::kString || array.count > kMaxCount)
    return settings_[key];
  Cursor in(input_, found->second);
  std::string json = '{' + dump(key) + ':';
  append_value(in, json);
  return Json::parse(json + '}', input_.name())[key];
}

void File::for_each_string(const std::string& key,
                           const std::function<void(int64_t, const std::string&)>& visit) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return;
  Cursor in(input_, found->second);
  if (in.type() != ValueType::kArray) return;
  const Cursor::Array array = in.array();
  if (array.type != ValueType::kString) return;
  for (int64_t i = 0; i < array.count; ++i) visit(i, in.text(in.string_bytes()));
}

}  // namespace anywarp::gguf

#include "formats/quantize/header.h"

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "core/math.h"

namespace anywarp::gguf {
namespace {

constexpr uint32_t kVersion = 3;

enum class ValueKind : uint32_t {
  kUint32 = 4,
  kInt32 = 5,
  kFloat32 = 6,
  kBool = 7,
  kString = 8,
  kArray = 9,
  kUint64 = 10
};

template <class T>
void put(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void put_string(std::string& out, const std::string& text) {
  put<uint64_t>(out, text.size());
  out += text;
}

ValueKind kind_of(const Keys& value, bool in_list) {
  if (value.is_boolean()) return ValueKind::kBool;
  if (value.is_number_float()) return ValueKind::kFloat32;
  if (value.is_number()) return in_list || value.get<double>() < 0 ? ValueKind::kInt32 : ValueKind::kUint32;
  return ValueKind::kString;
}

template <class T>
bool fits(const Keys& value) {
  return value.is_number() && value.get<double>() >= std::numeric_limits<T>::lowest() &&
         value.get<double>() <= std::numeric_limits<T>::max();
}

void put_scalar(std::string& out, const std::string& key, const Keys& value, ValueKind kind) {
  if (kind == ValueKind::kString && value.is_string()) return put_string(out, value.get_ref<const std::string&>());
  if (kind == ValueKind::kBool && value.is_boolean()) return put(out, value.get<bool>());
  if (kind == ValueKind::kFloat32 && fits<float>(value)) return put(out, value.get<float>());
  if (kind == ValueKind::kInt32 && fits<int32_t>(value)) return put(out, value.get<int32_t>());
  if (kind == ValueKind::kUint32 && fits<uint32_t>(value)) return put(out, value.get<uint32_t>());
  throw Error(Status::kInvalidArgument,
              "The metadata's {} cannot be stored. Give a string, a boolean, a 32-bit number or a list of one kind.",
              key);
}

void put_value(std::string& out, const std::string& key, const Keys& value) {
  if (value.is_binary()) {
    const std::vector<uint8_t>& bytes = value.get_binary();
    put(out, ValueKind::kArray);
    put(out, ValueKind::kUint64);
    put<uint64_t>(out, bytes.size() / sizeof(uint64_t));
    out.append(bytes.begin(), bytes.end());
    return;
  }
  if (!value.is_array()) {
    put(out, kind_of(value, false));
    return put_scalar(out, key, value, kind_of(value, false));
  }
  ValueKind kind = value.empty() ? ValueKind::kString : kind_of(value.front(), true);
  // JSON does not tell 1.0 from 1.
  if (key.ends_with(".scores") || std::any_of(value.begin(), value.end(), std::mem_fn(&Keys::is_number_float)))
    kind = ValueKind::kFloat32;
  put(out, ValueKind::kArray);
  put(out, kind);
  put<uint64_t>(out, value.size());
  for (const Keys& item : value) put_scalar(out, key, item, kind);
}

}  // namespace

Keys wide_integers(std::span<const int64_t> values) {
  const auto* const bytes = reinterpret_cast<const uint8_t*>(values.data());
  return Keys::binary({bytes, bytes + values.size_bytes()});
}

std::string encode_header(const Keys& keys, std::span<const TensorEntry> tensors) {
  std::string out = "GGUF";
  put(out, kVersion);
  put<uint64_t>(out, tensors.size());
  put<uint64_t>(out, keys.size());
  for (const auto& item : keys.items()) {
    put_string(out, item.key());
    put_value(out, item.key(), item.value());
  }
  for (const TensorEntry& tensor : tensors) {
    put_string(out, tensor.name);
    put<uint32_t>(out, tensor.shape.size());
    for (size_t axis = tensor.shape.size(); axis > 0; --axis) put(out, tensor.shape[axis - 1]);
    put(out, tensor.type->id);
    put(out, tensor.offset);
  }
  out.resize(round_up(std::ssize(out), kDefaultAlignment));
  return out;
}

}  // namespace anywarp::gguf

#include "formats/safetensors.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "formats/json.h"

namespace anywarp {
namespace {

static_assert(std::endian::native == std::endian::little, "Files are read in the host's byte order.");

constexpr int64_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 32 << 20;  // room for a quarter of a million tensors
constexpr int64_t kMaxFileBytes = int64_t{1} << 50;

std::optional<DType> dtype_of(std::string_view type) {
  if (type == "F32") return DType::kFloat32;
  if (type == "F16") return DType::kFloat16;
  if (type == "BF16") return DType::kBFloat16;
  return std::nullopt;
}

// 0 for a type that nothing reads.
int64_t element_bytes(std::string_view type) {
  if (const std::optional<DType> dtype = dtype_of(type)) return size_of(*dtype);
  if (type == "I64") return 8;
  if (type == "I32") return 4;
  return type == "F8_E4M3" || type == "F8_E8M0" || type == "I8" || type == "U8" ? 1 : 0;
}

Error truncated(const InputFile& file, int64_t expected) {
  return {Status::kBadModel, "{} is truncated: it should have at least {} bytes, but has {}. Download it again.",
          file.name(), expected, file.size()};
}

Error damaged(const InputFile& file, const std::string& fault) {
  return {Status::kBadModel, "{} is damaged: {}. Download it again.", file.name(), fault};
}

int64_t read_header_length(const InputFile& file) {
  if (file.size() <= kLengthBytes) throw truncated(file, kLengthBytes + 2);
  uint64_t length = 0;
  file.read(0, kLengthBytes, &length);
  if (length > kMaxHeaderBytes || file.text(kLengthBytes, 1) != "{")
    throw Error(Status::kBadModel, "{} is not a safetensors file: it does not begin with a header. Download it again.",
                file.name());
  const auto bytes = static_cast<int64_t>(length);
  if (kLengthBytes + bytes > file.size()) throw truncated(file, kLengthBytes + bytes);
  return bytes;
}

SafetensorsEntry read_entry(const std::string& name, const Json& fields, int64_t data_start) {
  SafetensorsEntry entry;
  entry.name = name;
  entry.type = fields["dtype"].string();
  entry.dtype = dtype_of(entry.type);

  const Json shape = fields["shape"];
  if (!shape) throw shape.invalid("a list");
  int64_t elements = 1;
  for (const Json& size : shape.items()) {
    entry.shape.push_back(size.integer(0, kMaxFileBytes));
    if (__builtin_mul_overflow(elements, entry.shape.back(), &elements) || elements > kMaxFileBytes)
      throw shape.invalid("small enough for a file to hold");
  }

  const Json offsets = fields["data_offsets"];
  const std::vector<Json> ends = offsets.items();
  if (ends.size() != 2) throw offsets.invalid("a list of two offsets");
  const int64_t begin = ends[0].integer(0, kMaxFileBytes);
  entry.offset = data_start + begin;
  entry.bytes = ends[1].integer(begin, kMaxFileBytes) - begin;
  if (const int64_t width = element_bytes(entry.type); width != 0 && entry.bytes != elements * width)
    throw offsets.invalid(format("{} bytes apart, as the shape and type say", elements * width));
  return entry;
}

}  // namespace

std::vector<SafetensorsEntry> read_safetensors_header(const InputFile& file) {
  const int64_t header_bytes = read_header_length(file);
  const Json header = Json::parse(file.text(kLengthBytes, header_bytes), "the header of " + file.name());
  int64_t end = kLengthBytes + header_bytes;

  std::vector<SafetensorsEntry> entries;
  for (const std::string& name : header.keys())
    if (name != "__metadata__") entries.push_back(read_entry(name, header[name], end));
  std::sort(entries.begin(), entries.end(),
            [](const auto& a, const auto& b) { return std::tie(a.offset, a.bytes) < std::tie(b.offset, b.bytes); });

  for (const SafetensorsEntry& entry : entries) {
    if (entry.offset < end) throw damaged(file, format("tensor {} overlaps the one before it", entry.name));
    if (entry.offset > end) throw damaged(file, format("there is a gap before tensor {}", entry.name));
    end += entry.bytes;
  }
  if (file.size() < end) throw truncated(file, end);
  if (file.size() > end) throw damaged(file, format("it should have {} bytes, but has {}", end, file.size()));
  return entries;
}

}  // namespace anywarp

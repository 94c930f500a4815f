// An element is one of 256 levels, picked by a byte of a hash of its tensor's name and its index. So it costs one
// look-up in any type, and does not depend on how reads are cut.
#include "formats/random_checkpoint.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "core/split_mix.h"
#include "formats/elements.h"

namespace anywarp {
namespace {

constexpr int kLevels = 256;
constexpr int kElementsPerHash = 8;
constexpr int8_t kE4m3One = 0x38;  // of the types in a recipe, only NVFP4 has sub-scales
using LevelTable = std::array<float, kLevels>;

// Quantiles of the logistic distribution, a bell like that of trained weights, with mean 0 and variance 1.
LevelTable unit_levels() {
  LevelTable levels{};
  float squares = 0;
  for (int i = 0; i < kLevels; ++i) {
    levels[i] = static_cast<float>(std::log((i + 0.5) / (kLevels - i - 0.5)));
    squares += levels[i] * levels[i];
  }
  for (float& level : levels) level *= std::sqrt(kLevels / squares);
  return levels;
}

uint64_t hash(uint64_t counter) { return split_mix64(0, counter); }

template <size_t kWidth>
void fill(std::byte* out, const std::byte* levels, uint64_t seed, uint64_t first, uint64_t end) {
  const auto put = [&](uint64_t bits, uint64_t count) {
#pragma GCC unroll 8
    for (uint64_t i = 0; i < count; ++i, out += kWidth)
      std::memcpy(out, levels + (bits >> 8 * i & 255) * kWidth, kWidth);
    return count;
  };
  while (first < end) {
    const uint64_t bits = hash(seed + first / kElementsPerHash);
    const uint64_t place = first % kElementsPerHash;
    if (place == 0 && end - first >= kElementsPerHash) {
      first += put(bits, kElementsPerHash);
    } else {
      first += put(bits >> 8 * place, 1);
    }
  }
}

uint64_t seed_of(const StoredTensor& tensor) {
  uint64_t seed = 0;
  for (const unsigned char c : tensor.name) seed = hash(seed + c);
  return seed;
}

// A quantised type's nearest code to each of the unit levels.
struct CodeTable {
  CodeTable(const QuantType& type, const LevelTable& units)
      : middle(type.offset == Offset::kZeroPoint ? static_cast<float>(1 << (type.bits - 1)) : 0) {
    std::map<float, int> code_of;  // by level
    for (int code = 0; code < 1 << type.bits; ++code)
      if (type.levels != Levels::kFp8 || code % 128 != 127) code_of[level_of(type, code) - middle] = code;
    step = units.back() / code_of.rbegin()->first;
    for (int i = 0; i < kLevels; ++i) {
      const auto distance = [&](const auto& entry) { return std::abs(entry.first * step - units[i]); };
      codes[i] = static_cast<std::byte>(std::ranges::min_element(code_of, {}, distance)->second);
    }
  }

  float middle;  // the zero point
  float step;    // the scale for a deviation of 1
  std::array<std::byte, kLevels> codes{};
};

class RandomCheckpoint final : public Checkpoint {
 public:
  RandomCheckpoint(fs::path folder, DType dtype, packed::Recipe recipe)
      : folder_(std::move(folder)), dtype_(dtype), recipe_(std::move(recipe)) {}

  const fs::path& folder() const override { return folder_; }
  DType dtype() const override { return dtype_; }
  bool has(const std::string& /*name*/) const override { return false; }
  void check_all_used() const override {}

  StoredTensor expect(const std::string& name, const std::vector<int64_t>& shape) override {
    const std::optional<QuantType> type = recipe_ && shape.size() == 2 ? recipe_(name, shape[1]) : std::nullopt;
    if (type) tables_.try_emplace({type->name, type->offset}, *type, unit_levels_);
    return {name, dtype(), shape, type};
  }

  // Those of one row differ, as far as the limit allows.
  std::vector<int64_t> integers(const std::string& name, const std::vector<int64_t>& shape, int64_t limit) override {
    const uint64_t seed = seed_of({name});
    std::vector<int64_t> values;
    for (int64_t row = 0; row < (shape.size() > 1 ? shape[0] : 1); ++row) {
      for (int64_t col = 0; col < shape.back(); ++col)
        values.push_back(static_cast<int64_t>((hash(seed + row) / 2 + col) % limit));
    }
    return values;
  }

  void read(const StoredTensor& tensor, int64_t first, int64_t count, void* out, DType dtype) const override {
    if (tensor.quant) return read_dequantized(*this, tensor, first, count, out, dtype);
    const float mean = tensor.name.ends_with("norm.weight") ? 1 : 0;
    const float deviation = tensor.shape.size() > 1 ? 1 / std::sqrt(static_cast<float>(tensor.shape.back())) : 0.02F;
    // Through the stored type, so that a wider read gives the same values.
    std::byte stored[sizeof(LevelTable)];
    std::byte levels[sizeof(LevelTable)];
    for (int i = 0; i < kLevels; ++i) store_float(stored, tensor.dtype, i, mean + deviation * unit_levels_[i]);
    convert(levels, dtype, stored, tensor.dtype, kLevels);
    (size_of(dtype) == 2 ? fill<2> : fill<4>)(static_cast<std::byte*>(out), levels, seed_of(tensor), first,
                                              first + count);
  }

  void read_quantized(const StoredTensor& tensor, int64_t first, int64_t count, QuantRows& out) const override {
    check_rows(tensor, first, count);
    const QuantType& type = tensor.quant.value();
    const CodeTable& table = tables_.at({type.name, type.offset});
    const int64_t cols = tensor.shape[1];
    out.reshape(type, count, cols);
    fill<1>(reinterpret_cast<std::byte*>(out.codes.data()), table.codes.data(), seed_of(tensor), first * cols,
            (first + count) * cols);
    // A power of two, which every type of scale holds exactly.
    std::ranges::fill(out.scales, std::exp2(std::round(std::log2(table.step / std::sqrt(static_cast<float>(cols))))));
    std::ranges::fill(out.mins, table.middle);
    std::ranges::fill(out.sub_scales, kE4m3One);
  }

 private:
  fs::path folder_;
  DType dtype_;
  LevelTable unit_levels_ = unit_levels();
  packed::Recipe recipe_;
  std::map<std::pair<std::string_view, Offset>, CodeTable> tables_;
};

}  // namespace

std::unique_ptr<Checkpoint> random_checkpoint(const fs::path& folder, DType dtype) {
  return random_checkpoint(folder, dtype, {});
}

std::unique_ptr<Checkpoint> random_checkpoint(const fs::path& folder, DType dtype, packed::Recipe recipe) {
  return std::make_unique<RandomCheckpoint>(folder, dtype, std::move(recipe));
}

}  // namespace anywarp

// An element is one of 256 levels, picked by a byte of a hash of its tensor's name and its index. So it costs one
// look-up in any type, and does not depend on how reads are cut.
#include <array>
#include <cmath>
#include <cstring>

#include "formats/checkpoint.h"

namespace anywarp {
namespace {

constexpr int kLevels = 256;
constexpr int kElementsPerHash = 8;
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

// The output function of SplitMix64.
uint64_t hash(uint64_t counter) {
  uint64_t bits = counter * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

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

class RandomCheckpoint final : public Checkpoint {
 public:
  RandomCheckpoint(fs::path folder, DType dtype) : folder_(std::move(folder)), dtype_(dtype) {}

  const fs::path& folder() const override { return folder_; }
  DType dtype() const override { return dtype_; }
  bool has(const std::string& /*name*/) const override { return false; }
  void check_all_used() const override {}

  StoredTensor expect(const std::string& name, const std::vector<int64_t>& shape) override {
    return {name, dtype(), shape};
  }

  void read(const StoredTensor& tensor, int64_t first, int64_t count, void* out, DType dtype) const override {
    const float mean = tensor.name.ends_with("norm.weight") ? 1 : 0;
    const float deviation = tensor.shape.size() > 1 ? 1 / std::sqrt(static_cast<float>(tensor.shape.back())) : 0.02F;
    // Through the stored type, so that a wider read gives the same values.
    std::byte stored[sizeof(LevelTable)];
    std::byte levels[sizeof(LevelTable)];
    for (int i = 0; i < kLevels; ++i) store_float(stored, tensor.dtype, i, mean + deviation * unit_levels_[i]);
    convert(levels, dtype, stored, tensor.dtype, kLevels);

    uint64_t seed = 0;
    for (const unsigned char c : tensor.name) seed = hash(seed + c);
    (size_of(dtype) == 2 ? fill<2> : fill<4>)(static_cast<std::byte*>(out), levels, seed, first, first + count);
  }

 private:
  fs::path folder_;
  DType dtype_;
  LevelTable unit_levels_ = unit_levels();
};

}  // namespace

std::unique_ptr<Checkpoint> random_checkpoint(const fs::path& folder, DType dtype) {
  return std::make_unique<RandomCheckpoint>(folder, dtype);
}

}  // namespace anywarp

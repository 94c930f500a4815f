#include "device/gpu/probe.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "core/error.h"
#include "device/gpu/hand_over_layout.h"
#include "device/gpu/probe_layout.h"
#include "device/gpu/recording.h"

namespace anywarp::probe {
namespace {

constexpr int kSide = 16;
constexpr int kRuns = 2;  // the second finds what the first left behind
using Results = std::array<std::array<float, kLength>, kResults>;

std::shared_ptr<void> on_card(Driver& driver, const void* data, int64_t bytes) {
  std::shared_ptr<void> copy(driver.allocate(bytes), [&driver](void* owned) { driver.release(owned); });
  driver.upload(copy.get(), data, bytes);
  driver.synchronize();
  return copy;
}

float small_integer(std::mt19937& random) { return static_cast<float>(random() % 5) - 2; }

Inputs make_inputs() {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr float kEdges[] = {0,      1 + 0x1p-11F, 1 + 0x3p-11F, 1 + 0x1p-8F, 1 + 0x3p-8F,  65504,    65519,
                              -65520, 0x1p-25F,     0x3p-25F,     0x1p-14F,    0x1.ffcp-15F, kInfinity};
  std::mt19937 random;
  Inputs in{};
  for (int i = 0; i < kLength; ++i) {
    in.values[i] = static_cast<float>(i * 37 % kLength + 1);
    const float fraction = static_cast<float>(random() % (1 << 24)) * 0x1p-23F - 1;
    in.edges[i] = i < std::ssize(kEdges) ? kEdges[i] : std::ldexp(fraction, i % 44 - 26);
    for (auto& bytes : in.bytes) bytes[i] = static_cast<int>(random());
    in.v[i / kSide][i % kSide] = small_integer(random);
  }
  for (int i = 0; i < kSide * kDepth; ++i) {
    in.a[i / kDepth][i % kDepth] = small_integer(random);
    in.b[i / kDepth][i % kDepth] = small_integer(random);
  }
  return in;
}

void expect_tiles(Results& out, const Inputs& in) {
  for (int i = 0; i < kLength; ++i) {
    for (int k = 0; k < kDepth; ++k) out[kProduct][i] += in.a[i / kSide][k] * in.b[i % kSide][k];
  }
  for (int i = 0; i < kLength; ++i) {
    const float* row = &out[kProduct][i - i % kSide];
    out[kRowPeak][i] = *std::max_element(row, row + kSide);
    for (int k = 0; k < kSide; ++k) out[kChained][i] += row[k] * in.v[k][i % kSide];
  }
  for (const int result : {kProduct, kRowPeak, kChained}) out[result + 1] = out[result];
}

Results expected_results(const Inputs& in, int warp_size) {
  Results out{};
  for (int i = 0; i < kLength; ++i) {
    for (int mask = 1; mask < warp_size; mask *= 2) out[kShuffled][i] += static_cast<float>(mask) * in.values[i ^ mask];
    for (const float value : in.values) out[kBlockSum][i] += value;
    const int mirrored = kLength - 1 - i;
    out[kCopied][i] = (mirrored / 4 % 2 == 0 ? in.values[mirrored] : 0) + in.values[i - i % 4];
    out[kArrivals][i] = kRuns;
    const float value = in.values[i];
    const float x = value / kLength;
    out[kMaths][i] =
        1 / std::sqrt(x) + x / (1 + std::exp(-x)) + std::exp(x) + std::log(x) + std::sin(value) + std::cos(value);
    out[kAsFloat16][i] = float16_to_float(float_to_float16(in.edges[i]));
    out[kAsBFloat16][i] = bfloat16_to_float(float_to_bfloat16(in.edges[i]));
    int dot = i;
    for (int shift = 0; shift < 32; shift += 8)
      dot += static_cast<int8_t>(in.bytes[0][i] >> shift) * static_cast<int8_t>(in.bytes[1][i] >> shift);
    out[kDot][i] = static_cast<float>(dot);
    uint32_t selected = 0;
    for (int shift = 0; shift < 32; shift += 8) {
      const int index = in.bytes[0][i ^ 1] >> shift & 7;
      selected |= static_cast<uint32_t>(in.bytes[index / 4][i] >> index % 4 * 8 & 0xff) << shift;
    }
    out[kSelected][i] = static_cast<float>(selected % 1000003);
  }
  expect_tiles(out, in);
  return out;
}

void compare(std::string_view what, std::span<const float> got, std::span<const float> expected, float tolerance) {
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] != expected[i] && !(std::abs(got[i] - expected[i]) <= tolerance))
      throw Error(Status::kDevice, "{} disagrees with the CPU: element {} is {}, not {}.", what, i, got[i],
                  expected[i]);
  }
}

void check_product(Driver& driver, DType dtype, DType out_dtype, bool accumulate) {
  constexpr int kTokens = 70;
  constexpr int kRows = 136;
  constexpr int kStride = 56;  // sums stay below 256, where every type is exact
  std::mt19937 random;
  const auto make = [&](int count, DType type) {
    std::vector<float> values(count);
    for (float& value : values) value = small_integer(random);
    std::vector<std::byte> stored(count * size_of(type));
    convert(stored.data(), type, values.data(), DType::kFloat32, count);
    return std::pair(values, on_card(driver, stored.data(), std::ssize(stored)));
  };
  const auto [x, x_on_card] = make(kTokens * kStride, dtype);
  const auto [weight, weight_on_card] = make(kRows * kStride, dtype);
  auto [expected, out] = make(kTokens * kRows, out_dtype);
  for (int i = 0; i < kTokens * kRows; ++i) {
    if (!accumulate) expected[i] = 0;
    for (int k = 0; k < kStride; ++k) expected[i] += x[i / kRows * kStride + k] * weight[i % kRows * kStride + k];
  }
  driver.multiply(
      {out.get(), x_on_card.get(), weight_on_card.get(), out_dtype, dtype, kTokens, kRows, kStride, accumulate});
  std::vector<std::byte> stored(expected.size() * size_of(out_dtype));
  driver.download(stored.data(), out.get(), std::ssize(stored));
  driver.synchronize();
  std::vector<float> got(expected.size());
  convert(got.data(), DType::kFloat32, stored.data(), out_dtype, std::ssize(got));
  compare(format("A product of {} into {}", dtype, out_dtype), got, expected, 0.01F);
}

}  // namespace

Kernel kernel(const Features& features) {
  return Kernel("probe", kLength, "probe_primitives")
      .matrix_unit(features.matrix)
      .group_matrix(features.group_matrix)
      .shared_memory((features.group_matrix ? 13 : 5) << 10);
}

Kernel hand_over_kernel() { return {"transfer/hand_over", kLength}; }

void check_primitives(Driver& driver, const Driver::Launcher& launch, int warp_size, bool replayed) {
  constexpr const char* kNames[kResults] = {"A shuffle",
                                            "A sum over a block",
                                            "A copy to shared memory",
                                            "A count of blocks",
                                            "A function such as exp",
                                            "Rounding to float16",
                                            "Rounding to bfloat16",
                                            "A dot product of bytes",
                                            "A look-up of bytes",
                                            "The count of faults in a product by several warps",
                                            "A float16 matrix product",
                                            "A bfloat16 matrix product",
                                            "A row's peak in float16",
                                            "A row's peak in bfloat16",
                                            "A second float16 matrix product",
                                            "A second bfloat16 matrix product"};
  const Inputs inputs = make_inputs();
  Results results{};
  const unsigned zero = 0;
  const auto inputs_on_card = on_card(driver, &inputs, sizeof inputs);
  const auto results_on_card = on_card(driver, &results, sizeof results);
  const auto counter = on_card(driver, &zero, sizeof zero);
  const Arguments arguments{static_cast<const Inputs*>(inputs_on_card.get()),
                            static_cast<float(*)[kLength]>(results_on_card.get()),
                            static_cast<unsigned*>(counter.get())};
  Driver::Graph run = [&] { launch({kBlocks}, &arguments, sizeof arguments); };
  if (replayed) {
    Recording recording(driver);
    recording.open();
    run();
    run = recording.finish();
  }
  for (int i = 0; i < kRuns; ++i) run();
  driver.download(&results, results_on_card.get(), sizeof results);
  driver.synchronize();

  const Results expected = expected_results(inputs, warp_size);
  for (int i = 0; i < kResults; ++i) {
    // Matrix units may be a step of float32 off even where a plain sum is exact.
    compare(kNames[i], results[i], expected[i], i == kMaths || i >= kProduct ? 1e-3F : 0);
  }
}

// From mapped memory to mapped memory, twice, so that a stale cache in either direction shows.
void check_mapped_memory(Driver& driver, const Driver::Launcher& hand_over) {
  constexpr int kWords = 2 * kLength + 1;
  const std::shared_ptr<std::byte> memory = driver.allocate_mapped(kWords * sizeof(unsigned));
  auto* const from = reinterpret_cast<unsigned*>(memory.get());
  unsigned* const to = from + kLength;
  const HandOverArguments arguments{.to = {to}, .from = {from}, .words = {kLength}, .arrived = to + kLength};
  for (unsigned run = 0; run < kRuns; ++run) {
    std::fill_n(from, kWords, 0);
    std::iota(from, to, 1 + run * kLength);
    hand_over({}, &arguments, sizeof arguments);
    driver.synchronize();
    if (*arguments.arrived == 0 || !std::equal(from, to, to))
      throw Error(Status::kDevice, "The card and the host do not see the same in mapped memory.");
  }
}

void check_blas(Driver& driver, const std::vector<DType>& dtypes) {
  for (const DType dtype : dtypes) {
    for (const bool accumulate : {false, true}) {
      check_product(driver, dtype, DType::kFloat32, accumulate);
      if (dtype != DType::kFloat32) check_product(driver, dtype, dtype, accumulate);
    }
  }
}

}  // namespace anywarp::probe

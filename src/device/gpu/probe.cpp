#include "device/gpu/probe.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <future>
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
constexpr int kRuns = 2;                     // the second finds what the first left behind
constexpr float kSubnormalScale = 0x1p-17F;  // of the lower half of the fine product's rows
using Row = std::array<float, kLength>;
using Results = std::array<Row, kResults>;

Inputs make_inputs() {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr float kEdges[] = {0,      1 + 0x1p-11F, 1 + 0x3p-11F, 1 + 0x1p-8F, 1 + 0x3p-8F,  65504,    65519,
                              -65520, 0x1p-25F,     0x3p-25F,     0x1p-14F,    0x1.ffcp-15F, kInfinity};
  std::mt19937 random;
  const auto draw = [&](int limit) { return static_cast<float>(static_cast<int>(random() % (2 * limit + 1)) - limit); };
  Inputs in{};
  for (int i = 0; i < kLength; ++i) {
    in.values[i] = static_cast<float>(i * 37 % kLength + 1);
    const float fraction = static_cast<float>(random() % (1 << 24)) * 0x1p-23F - 1;
    in.edges[i] = i < std::ssize(kEdges) ? kEdges[i] : std::ldexp(fraction, i % 44 - 26);
    in.angles[i] = std::ldexp(std::abs(fraction), i % 21);
    for (auto& bytes : in.bytes) bytes[i] = static_cast<int>(random());
    in.v[i / kSide][i % kSide] = draw(2);
  }
  for (int row = 0; row < kSide; ++row) {
    for (int k = 0; k < kDepth; ++k) {
      in.a[0][row][k] = draw(2);
      in.b[0][row][k] = draw(2);
      in.a[1][row][k] = draw(127) / 128 * (row < kSide / 2 ? 1 : kSubnormalScale);
      in.b[1][row][k] = draw(127) / 128;
    }
  }
  return in;
}

void expect_tiles(Results& out, const Inputs& in) {
  for (int i = 0; i < kLength; ++i) {
    for (int k = 0; k < kDepth; ++k) {
      out[kProduct][i] += in.a[0][i / kSide][k] * in.b[0][i % kSide][k];
      out[kFineProduct][i] += in.a[1][i / kSide][k] * in.b[1][i % kSide][k];
    }
  }
  for (int i = 0; i < kLength; ++i) {
    const float* row = &out[kProduct][i - i % kSide];
    out[kRowPeak][i] = *std::max_element(row, row + kSide);
    for (int k = 0; k < kSide; ++k) out[kChained][i] += row[k] * in.v[k][i % kSide];
  }
}

void expect_bytes(Results& out, const Inputs& in, int i) {
  int dot = i;
  uint32_t selected = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    dot += static_cast<int8_t>(in.bytes[0][i] >> shift) * static_cast<int8_t>(in.bytes[1][i] >> shift);
    const int index = in.bytes[0][i ^ 1] >> shift & 7;
    selected |= static_cast<uint32_t>(in.bytes[index / 4][i] >> index % 4 * 8 & 0xff) << shift;
  }
  uint32_t votes = 0;
  for (int lane = 0; lane < 32; ++lane) votes |= static_cast<uint32_t>(in.bytes[0][i - i % 32 + lane] & 1) << lane;
  out[kDot][i] = static_cast<float>(dot);
  out[kSelected][i] = static_cast<float>(selected % 1000003);
  out[kBallot][i] = static_cast<float>(votes % 1000003);
}

Results expected_results(const Inputs& in, int warp_size) {
  Results out{};
  for (int i = 0; i < kLength; ++i) {
    for (int mask = 1; mask < warp_size; mask *= 2) out[kShuffled][i] += static_cast<float>(mask) * in.values[i ^ mask];
    for (const float value : in.values) out[kBlockSum][i] += value;
    const int mirrored = kLength - 1 - i;
    out[kCopied][i] = (mirrored / 4 % 2 == 0 ? in.values[mirrored] : 0) + in.values[i - i % 4];
    const float x = in.values[i] / kLength;
    out[kMaths][i] = 1 / std::sqrt(x) + x / (1 + std::exp(-x)) + std::exp(x) + std::log(x);
    out[kSine][i] = std::sin(in.angles[i]);
    out[kCosine][i] = std::cos(in.angles[i]);
    out[kAsFloat16][i] = float16_to_float(float_to_float16(in.edges[i]));
    out[kAsBFloat16][i] = bfloat16_to_float(float_to_bfloat16(in.edges[i]));
    expect_bytes(out, in, i);
  }
  expect_tiles(out, in);
  return out;
}

// The results of some launches, and what they should be.
class Sheet {
 public:
  explicit Sheet(Driver& driver) : driver_(driver), on_card_(on_card(driver, &got_, sizeof got_)) {}

  float (*results() const)[kLength] { return static_cast<float(*)[kLength]>(on_card_.get()); }

  void collect() {
    driver_.download(&got_, on_card_.get(), sizeof got_);
    driver_.synchronize();
  }

  void compare(std::string_view what, Result row, float tolerance = 0, int first = 0, int end = kLength) const {
    for (int i = first; i < end; ++i) {
      const float got = got_[row][i];
      if (got != expected[row][i] && !(std::abs(got - expected[row][i]) <= tolerance))
        throw Error(Status::kDevice, "{} disagrees with the CPU: element {} is {}, not {}.", what, i, got,
                    expected[row][i]);
    }
  }

  Results expected{};

 private:
  Driver& driver_;
  Results got_{};
  std::shared_ptr<void> on_card_;
};

// A sheet for probe_primitives.
class PrimitivesSheet : public Sheet {
 public:
  PrimitivesSheet(Driver& driver, const Driver::Launcher& launch, int warp_size) : Sheet(driver), launch_(launch) {
    const Inputs inputs = make_inputs();
    inputs_ = on_card(driver, &inputs, sizeof inputs);
    expected = expected_results(inputs, warp_size);
  }

  void map_values(Driver& driver) const {
    constexpr int64_t kRowBytes = 128;
    constexpr int64_t kBytes = sizeof(Inputs::values);
    auto* const inputs = static_cast<Inputs*>(inputs_.get());
    const TensorMap map = driver.map_tensor({.data = inputs->values,
                                             .sizes = {kRowBytes, kBytes / kRowBytes, 1, 1},
                                             .strides = {kRowBytes, kBytes, kBytes},
                                             .tile = {kRowBytes, kBytes / kRowBytes, 1, 1},
                                             .swizzled = true});
    driver.upload(&inputs->values_map, &map, sizeof map);
    driver.synchronize();
  }

  void launch(Part part, int turn = 0) const {
    const Arguments arguments{static_cast<const Inputs*>(inputs_.get()), results(), part, turn};
    launch_({}, &arguments, sizeof arguments);
  }

  PrimitivesSheet& run(Part part) {
    launch(part);
    collect();
    return *this;
  }

  // Each launch of kBasics appends its turn as a digit, so a launch that is lost, early or stale shows.
  void compare_turns(std::string_view what, float digits) {
    collect();
    expected[kTurns].fill(digits);
    compare(what, kTurns);
  }

  // Matrix units may be a step of float32 off even where a plain sum is exact.
  void check_tiles(Part part, DType dtype, bool with_subnormals) {
    run(part).compare(format("A {} matrix product", dtype), kProduct, 1e-3F);
    compare(format("A row's peak in {}", dtype), kRowPeak, 1e-3F);
    compare(format("A second {} matrix product", dtype), kChained, 1e-3F);
    compare(format("A {} matrix product whose sums need float32", dtype), kFineProduct, 2e-5F, 0, kLength / 2);
    if (with_subnormals)
      compare(format("A matrix product of subnormal {} numbers", dtype), kFineProduct, 1e-2F * kSubnormalScale,
              kLength / 2);
  }

 private:
  const Driver::Launcher& launch_;
  std::shared_ptr<void> inputs_;
};

bool multiplies_bfloat16(const Features& features) { return !features.matrix || features.matrix_bfloat16; }

}  // namespace

std::shared_ptr<void> on_card(Driver& driver, const void* data, int64_t bytes) {
  std::shared_ptr<void> copy(driver.allocate(bytes), [&driver](void* owned) { driver.release(owned); });
  driver.upload(copy.get(), data, bytes);
  driver.synchronize();
  return copy;
}

Kernel kernel(const Features& features) {
  return Kernel("probe", kLength, "probe_primitives")
      .matrix_unit(features.matrix)
      .group_matrix(features.group_matrix)
      .flag("kMultipliesBFloat16", multiplies_bfloat16(features))
      .shared_memory((features.group_matrix ? 13 : 5) << 10);
}

Kernel hand_over_kernel() { return {"transfer/hand_over", kLength}; }

void check_primitives(Driver& driver, const Driver::Launcher& launch, const Target& target, Feature path,
                      bool may_flush_float16) {
  const Features& has = target.features;
  PrimitivesSheet sheet(driver, launch, target.warp_size);
  if (path == nullptr || (path == &Features::early_launch && has.early_launch)) {
    for (int turn = 1; turn <= 3; ++turn) sheet.launch(kBasics, turn);
    sheet.compare_turns("The order of kernels", 123);
    sheet.compare("A function such as exp", kMaths, 1e-3F);
    sheet.compare("The sine of a large angle", kSine, 1e-3F);
    sheet.compare("The cosine of a large angle", kCosine, 1e-3F);
    sheet.compare("Rounding to bfloat16", kAsBFloat16);
  } else if (path == &Features::shuffle) {
    sheet.run(kShuffles).compare("A shuffle", kShuffled);
    sheet.compare("A sum over a block", kBlockSum);
  } else if (path == &Features::ballot && has.ballot) {
    sheet.run(kBallots).compare("A ballot", kBallot);
  } else if (path == &Features::half) {
    sheet.run(kHalves).compare("Rounding to float16", kAsFloat16);
  } else if (path == &Features::int8_dot) {
    sheet.run(kBytes).compare("A dot product of bytes", kDot);
    sheet.compare("A look-up of bytes", kSelected);
  } else if (path == &Features::float16_dot && has.float16_dot && !has.matrix) {
    sheet.check_tiles(kFloat16Tiles, DType::kFloat16, true);
  } else if (path == &Features::async_copy) {
    sheet.run(kCopies).compare("A copy to shared memory", kCopied);
  } else if (path == &Features::matrix) {
    sheet.check_tiles(kFloat16Tiles, DType::kFloat16, !has.matrix || (has.matrix_float16 && !may_flush_float16));
  } else if (path == &Features::matrix_bfloat16 && multiplies_bfloat16(has)) {
    sheet.check_tiles(kBFloat16Tiles, DType::kBFloat16, false);
  } else if (path == &Features::matrix_int8 && has.matrix_int8) {
    sheet.run(kInt8Tiles).compare("The count of faults in an int8 matrix product", kWrongSums);
  } else if (path == &Features::matrix_fp8 && has.matrix_fp8) {
    sheet.run(kFp8Groups).compare("The count of faults in an FP8 matrix product", kWrongSums);
  } else if (path == &Features::bulk_copy && has.bulk_copy) {
    sheet.map_values(driver);
    sheet.run(kBulkCopies).compare("The count of faults in a bulk copy", kWrongSums);
  } else if ((path == &Features::group_matrix || path == &Features::block_matrix) && has.*path) {
    sheet.run(path == &Features::group_matrix ? kGroups : kQuads)
        .compare("The count of faults in a product by several warps", kWrongSums);
  }
}

void check_launch(Driver& driver, const std::string& binary, int shared_bytes) {
  const Driver::Launcher launch =
      driver.load(Kernel("probe", kLaunchThreads, "probe_launch").shared_memory(shared_bytes), binary);
  Sheet sheet(driver);
  const std::vector<float> zeros(size_t{kBlocks} * kLaunchThreads);
  const auto partials = on_card(driver, zeros.data(), std::ssize(zeros) * 4);
  const auto counter = on_card(driver, zeros.data(), sizeof(unsigned));
  LaunchArguments arguments{.results = sheet.results(),
                            .partials = static_cast<float(*)[kLaunchThreads]>(partials.get()),
                            .counter = static_cast<unsigned*>(counter.get()),
                            .shared_words = shared_bytes / 4};
  std::iota(std::begin(arguments.table), std::end(arguments.table), 1.0F);
  for (arguments.turn = 1; arguments.turn <= kRuns; ++arguments.turn)
    launch({kGridX, kGridY, kGridZ}, &arguments, sizeof arguments);
  sheet.collect();

  Results& expected = sheet.expected;
  std::fill_n(expected[kPlaces].begin(), kBlocks, kRuns);
  for (int i = 0; i < kTableLength; i += kTableStep) expected[kTable][i / kTableStep] = arguments.table[i];
  for (int i = 0; i < kLaunchThreads; ++i) {
    expected[kBins][i % kBinCount] += static_cast<float>(i + 1);
    for (int turn = 1; turn <= kRuns; ++turn) {
      for (int block = 0; block < kBlocks; ++block)
        expected[kHandedOn][i] += static_cast<float>(turn * (block + 1) + i);
    }
  }
  sheet.compare("The count of launches of each block of a three-dimensional grid", kPlaces);
  sheet.compare("A long list of arguments", kTable);
  sheet.compare("The last block's sum of what the others wrote", kHandedOn);
  sheet.compare("An atomic sum in shared memory", kBins);
  sheet.compare(format("The count of wrong words in {} of shared memory", Bytes(shared_bytes)), kWrongWords);
}

// In the wrong capture mode, a driver refuses the calls of all other threads, such as another rank's.
void check_graph(Driver& driver, const Driver::Launcher& launch) {
  PrimitivesSheet sheet(driver, launch, 0);
  std::shared_ptr<void> neighbours;  // outlives the recording, as freeing it waits for the queue
  Recording recording(driver);
  recording.open();
  sheet.launch(kBasics, 1);
  neighbours = {std::async(std::launch::async, [&] { return driver.allocate(kLength); }).get(),
                [&driver](void* owned) { driver.release(owned); }};
  sheet.launch(kBasics, 2);
  sheet.launch(kBasics, 3);
  const Driver::Graph graph = recording.finish();
  for (int run = 0; run < kRuns; ++run) graph();
  sheet.compare_turns("The order of kernels in a graph", 123123);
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

}  // namespace anywarp::probe

// What the tests of the CPU's kernels share.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>
#include <random>
#include <vector>

#include "core/system.h"
#include "kernels/cpu/gemm/amx_primitives.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/primitives.h"

namespace anywarp::cpu {

extern const Primitives kEmulatedAvx2Primitives, kEmulatedAvx512Primitives, kEmulatedAvx512Bf16Primitives;
extern const AmxPrimitives kEmulatedAmxPrimitives;

constexpr DType kFloatTypes[] = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// Aligned memory of an exact size, so that a sanitizer sees any overrun. All ones is NaN in every float type.
class Memory {
 public:
  explicit Memory(int64_t bytes, int fill = 0xff) : data_(static_cast<std::byte*>(operator new(bytes, kAlignment))) {
    std::memset(data(), fill, bytes);
  }
  std::byte* data() const { return data_.get(); }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(std::byte* data) const { operator delete(data, kAlignment); }
  };
  std::unique_ptr<std::byte, Free> data_;
};

inline float rounded(double value, DType dtype) {
  float stored = 0;
  store_float(&stored, dtype, 0, static_cast<float>(value));
  return load_float(&stored, dtype, 0);
}

// Each element within `tolerance` of the reference, relative to its size or to 1. NaN is never close.
inline testing::AssertionResult close(const std::vector<float>& actual, const std::vector<double>& expected,
                                      double tolerance) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
  for (size_t i = 0; i < actual.size(); ++i)
    if (!(std::abs(actual[i] - expected[i]) <= tolerance * std::max(1.0, std::abs(expected[i]))))
      return testing::AssertionFailure() << "element " << i << " is " << actual[i] << ", not " << expected[i];
  return testing::AssertionSuccess();
}

inline std::vector<double> normalised(const float* x, const float* gain, int64_t count, double eps) {
  std::vector<double> out(x, x + count);
  if (gain == nullptr) return out;
  double squares = 0;
  for (const double value : out) squares += value * value;
  for (int64_t i = 0; i < count; ++i) out[i] *= gain[i] / std::sqrt(squares / static_cast<double>(count) + eps);
  return out;
}

inline std::vector<double> rotated(std::vector<double> x, const float* angles) {
  const size_t half = x.size() / 2;
  for (size_t i = 0; i < half; ++i) {
    const double first = x[i];
    x[i] = first * angles[i] - x[half + i] * angles[half + i];
    x[half + i] = x[half + i] * angles[i] + first * angles[half + i];
  }
  return x;
}

inline double silu(double x) { return x / (1 + std::exp(-x)); }

struct Target {
  Isa isa;
  const Primitives* emulation;  // null for the real instructions
};

inline void PrintTo(const Target& target, std::ostream* out) {
  *out << name_of(target.isa) << (target.emulation != nullptr ? "_emulated" : "");
}

// Each instruction set, emulated if the machine lacks it. ANYWARP_TEST_FULL adds the emulation of the others.
inline std::vector<Target> targets() {
  std::vector<Target> targets{{Isa::kPortable, nullptr}};
  for (const Target emulated :
       {Target{Isa::kAvx2, &kEmulatedAvx2Primitives}, Target{Isa::kAvx512, &kEmulatedAvx512Primitives},
        Target{Isa::kAvx512Bf16, &kEmulatedAvx512Bf16Primitives}}) {
    if (emulated.isa <= supported_isa()) targets.push_back({emulated.isa, nullptr});
    if (emulated.isa > supported_isa() || environment("ANYWARP_TEST_FULL")) targets.push_back(emulated);
  }
  return targets;
}

// AMX changes only products. Its real instructions are always listed, so that a machine without them shows a skip.
inline std::vector<Target> amx_targets() {
  std::vector<Target> targets{{Isa::kAmx, nullptr}};
  if (supported_isa() < Isa::kAmx || environment("ANYWARP_TEST_FULL"))
    targets.push_back({Isa::kAmx, &kEmulatedAvx512Bf16Primitives});
  return targets;
}

inline std::vector<Target> product_targets() {
  std::vector<Target> all = targets();
  for (const Target target : amx_targets()) all.push_back(target);
  return all;
}

// Whether `work` ran a task on the tile registers, real or emulated.
template <class Work>
bool uses_amx(const Work& work) {
  static std::atomic<bool> released;
  static const AmxPrimitives* watched;
  released = false;
  watched = &amx_primitives();
  static AmxPrimitives watcher;
  watcher = *watched;
  watcher.release = [] {
    released = true;
    watched->release();
  };
  replace_amx_primitives(&watcher);
  work();
  replace_amx_primitives(watched);
  return released;
}

class KernelTest : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    if (GetParam().emulation != nullptr) {
      replaced_ = replace_primitives(isa(), GetParam().emulation);
      replaced_amx_ = replace_amx_primitives(&kEmulatedAmxPrimitives);
    } else if (isa() > supported_isa()) {
      GTEST_SKIP() << "this machine lacks " << name_of(isa());
    }
  }
  void TearDown() override {
    if (GetParam().emulation == nullptr) return;
    replace_primitives(isa(), replaced_);
    replace_amx_primitives(replaced_amx_);
  }

  static Isa isa() { return GetParam().isa; }

  // The type that activations are rounded to before they meet `stored`.
  static DType operand_for(DType stored) {
    return isa() >= Isa::kAvx512Bf16 && stored == DType::kBFloat16 ? stored : DType::kFloat32;
  }

  // Uniform in [mean - reach, mean + reach].
  std::vector<float> random(int64_t count, float reach = 1, float mean = 0) {
    std::vector<float> values(count);
    for (float& value : values)
      value = mean + reach * 0x1p-31F * static_cast<float>(static_cast<int32_t>(generator_()));
    return values;
  }

  template <class Call>
  static void run_on(int threads, const Call& call) {
    ThreadPool pool(threads);
    const Memory scratch(scratch_bytes(call, threads));
    run({isa(), pool, scratch.data()}, call);
  }

  // Each part of `call` writes some of the columns of a wider result, which together are those of `whole`.
  template <class Call>
  static void expect_parts_to_make(const std::vector<float>& whole, Call call, int64_t parts) {
    constexpr float kUntouched = 1e9;
    const int64_t width = std::ssize(whole) / call.tokens;
    call.out_stride = width + 3;
    std::vector<float> joined(call.tokens * call.out_stride, kUntouched);
    std::vector<float> expected = joined;
    for (int64_t i = 0; i < std::ssize(whole); ++i) expected[i / width * call.out_stride + i % width] = whole[i];
    ThreadPool pool(1);
    for (int64_t part = 0; part < parts; ++part) {
      std::vector<float> out(joined.size(), kUntouched);
      call.out = out.data();
      const Memory scratch(scratch_bytes(call, 1));
      run({isa(), pool, scratch.data(), part, parts}, call);
      for (size_t i = 0; i < out.size(); ++i)
        if (out[i] != kUntouched) joined[i] = joined[i] == kUntouched ? out[i] : kNan;
    }
    EXPECT_TRUE(joined == expected) << parts << " parts";
  }

  std::mt19937 generator_{1};

 private:
  const Primitives* replaced_ = nullptr;
  const AmxPrimitives* replaced_amx_ = nullptr;
};

}  // namespace anywarp::cpu

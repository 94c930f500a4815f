// The CPU computes the experts of a lone token in a way of its own.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "device/cpu/cpu_device.h"
#include "ops/moe/experts.h"
#include "support/quantized.h"
#include "support/values.h"

namespace anywarp::test {
namespace {

constexpr int kLoneExperts = 8;
constexpr int kLoneFirstHeld = 3;
constexpr int kLoneChosen = 3;

ops::Matrix lone_set(Device& device, const std::optional<QuantType>& type, int64_t rows, int64_t cols, bool gated) {
  constexpr int64_t kMembers = kLoneExperts - kLoneFirstHeld;
  if (!type) return matrix_on(device, DType::kFloat16, cols, random_floats(kMembers * rows * cols), gated, kMembers);
  const auto storage = std::make_shared<Storage>(device);
  const ops::Matrix set(storage, DType::kFloat16, rows, cols, gated, ops::Matrix::Packing{*type, {}}, kMembers);
  storage->allocate();
  for (int64_t member = 0; member < kMembers; ++member)
    write_rows(set.members(member, 1), random_rows(*type, rows, cols));
  return set;
}

// Of a host with two memory nodes, whose shares are unequal.
ops::Experts lone_experts(Device& device, const std::optional<QuantType>& type, int64_t hidden, int64_t width,
                          bool has_own_up) {
  ops::Experts held{.first = kLoneFirstHeld};
  for (const auto& [inner, outer] : {std::pair<int64_t, int64_t>{32, 96}, {width - 32, hidden - 96}}) {
    held.slices.push_back({lone_set(device, type, (has_own_up ? 1 : 2) * inner, hidden, !has_own_up),
                           lone_set(device, type, outer, width, false),
                           has_own_up ? lone_set(device, type, inner, hidden, false) : ops::Matrix()});
  }
  return held;
}

void check_lone_tokens(int threads, const std::optional<QuantType>& type, int64_t hidden, int64_t width,
                       bool has_own_up = false) {
  constexpr int64_t kTokens = 6;
  CpuDevice device(threads);
  const ops::Experts held = lone_experts(device, type, hidden, width, has_own_up);
  std::vector<int32_t> ids(kLoneChosen);
  std::iota(ids.begin(), ids.end(), 0);  // the first token has none of its experts here
  for (int64_t token = 1; token < kTokens; ++token) {
    const int first = random_int(0, kLoneExperts - 1);
    ids.insert(ids.end(),
               {first, (first + random_int(1, 3)) % kLoneExperts, (first + random_int(4, 7)) % kLoneExperts});
  }
  const Tensor x = to_device(device, DType::kFloat32, {kTokens, hidden}, random_floats(kTokens * hidden));
  const ops::Routes routes{to_device(device, ids).reshape({kTokens, kLoneChosen}),
                           to_device(device, DType::kFloat32, {kTokens, kLoneChosen}, random_floats(std::ssize(ids)))};
  const Floats before = random_floats(kTokens * hidden);
  const auto in_steps_of = [&](int64_t tokens) {
    const Tensor out = to_device(device, DType::kFloat32, x.shape(), before);
    Workspace workspace(device);
    const auto work = [&] {
      for (int64_t at = 0; at < kTokens; at += tokens) {
        std::array<int32_t, kLoneChosen> guessed{ids[at * kLoneChosen + 2], random_int(-1, kLoneExperts), 7};
        const ops::Guess guess{guessed.data(), &held};
        ops::experts_on_cpu(workspace, out.rows(at, tokens), x.rows(at, tokens),
                            {routes.ids.rows(at, tokens), routes.weights.rows(at, tokens)}, held,
                            tokens == 1 ? ops::Guesses{guess, guess} : ops::Guesses{});
      }
    };
    device.dry_run(work);
    workspace.allocate();
    work();
    return floats_of(out);
  };
  const Floats together = in_steps_of(kTokens);
  EXPECT_NE(together, before);
  EXPECT_EQ(in_steps_of(1), together) << threads << " threads, " << (type ? type->name : "dense");
}

TEST(LoneToken, GetsTheBitsThatItWouldInABatch) {
  for (const int threads : {2, 5}) {
    check_lone_tokens(threads, {}, 203, 75);
    check_lone_tokens(threads, quant::kQ5_1, 672, 96, true);
  }
  check_lone_tokens(3, quant::kQ4_K, 768, 256);
  check_lone_tokens(4, quant::kIq2Xs, 1280, 256);
}

}  // namespace
}  // namespace anywarp::test

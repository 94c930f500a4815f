// Experts that change places between a card and the host, or that have no room in memory.
#include <algorithm>
#include <numeric>
#include <set>

#include "device/cpu/cpu_device.h"
#include "ops/moe/expert_exchange.h"
#include "ops/moe/expert_tasks.h"
#include "support/devices.h"
#include "support/quantized.h"

namespace anywarp::test {
namespace {

class ExchangeOp : public OnEachDevice {
 protected:
  static constexpr int64_t kOutputs = 53;

  // Sets of two members. Member i has the rows of `stored[i]`: outputs [first, first + outputs) of each half.
  static ops::Matrix set_of(Device& device, const std::optional<QuantType>& type, DType dtype,
                            const std::array<const QuantRows*, 2>& stored, bool gated, int64_t first, int64_t outputs) {
    const int64_t cols = stored[0]->cols;
    const auto storage = std::make_shared<Storage>(device);
    const ops::Matrix set(storage, dtype, (gated ? 2 : 1) * outputs, cols, gated,
                          type ? std::optional(ops::Matrix::Packing{*type, {}}) : std::nullopt, 2);
    storage->allocate();
    ops::MatrixWriter writer(device, [](int64_t) {});
    for (int64_t turn = 0; turn < (gated ? 4 : 2); ++turn) {
      const QuantRows& from = *stored[turn % 2];
      const auto read = [&](int64_t row, int64_t count, QuantRows& out) {
        out.reshape(from.type, count, cols);
        const auto copy = [&](auto part) {
          const int64_t each = std::ssize(from.*part) / from.rows;
          std::copy_n((from.*part).begin() + (turn / 2 * kOutputs + first + row) * each, count * each,
                      (out.*part).begin());
        };
        std::apply([&](auto... parts) { (copy(parts), ...); },
                   std::tuple(&QuantRows::codes, &QuantRows::scales, &QuantRows::mins, &QuantRows::sub_scales,
                              &QuantRows::sub_mins, &QuantRows::chunks));
      };
      const auto read_dense = [&](int64_t row, int64_t count, void* out) {
        QuantRows rows;
        read(row, count, rows);
        Floats values(count * cols);
        dequantize(rows, values.data());
        convert(out, dtype, values.data(), DType::kFloat32, count * cols);
      };
      const ops::Matrix member = set.members(turn % 2, 1);
      type ? writer.write_quantized(member, turn / 2 * outputs, outputs, read)
           : writer.write(member, turn / 2 * outputs, outputs, read_dense);
    }
    device.synchronize();
    return set;
  }

  static std::vector<std::byte> bytes_of(const ops::Experts& experts) {
    std::vector<std::byte> all;
    for (const ops::Experts::Slice& slice : experts.slices) {
      for (const auto set : slice.sets()) {
        const Tensor& tensor = (slice.*set).tensor();
        all.resize(all.size() + tensor.bytes());
        tensor.download(&all[all.size() - tensor.bytes()]);
      }
    }
    return all;
  }

  // Afterwards both sides must be, bit for bit, what loading them in their new places gives. The host has two slices.
  void check(const std::optional<QuantType>& type, DType dtype, int64_t cols) {
    CpuDevice host(1);
    std::array<QuantRows, 4> experts;
    for (QuantRows& rows : experts) rows = random_rows(type.value_or(quant::kQ8_0), 2 * kOutputs, cols);
    const auto hold = [&](Device& where, int a, int b) {
      ops::Experts held;
      for (int64_t first = 0; first < kOutputs; first += held.slices.back().down.rows()) {
        const int64_t outputs = where.is_gpu() || first > 0 ? kOutputs - first : 32;
        held.slices.push_back({set_of(where, type, dtype, {&experts[a], &experts[b]}, true, first, outputs),
                               set_of(where, type, dtype, {&experts[a], &experts[b]}, false, first, outputs)});
      }
      return held;
    };
    const ops::Experts on_card = hold(device(), 0, 1);
    const ops::Experts on_host = hold(host, 2, 3);
    ops::ExpertExchange exchange(device());
    exchange.declare(on_card, on_host);
    device().prepare_kernels([&] { exchange.allocate(); });
    const std::unique_ptr<Event> done = device().make_event();
    exchange.beside_queue(*done, [&] { exchange.exchange(on_card, 1, on_host, 0); });
    done->wait();
    SCOPED_TRACE(format("{} {}", type ? type->name : "dense", dtype));
    EXPECT_TRUE(bytes_of(on_card) == bytes_of(hold(device(), 0, 2)));
    EXPECT_TRUE(bytes_of(on_host) == bytes_of(hold(host, 1, 3)));
  }
};
INSTANTIATE_TEST_SUITE_P(On, ExchangeOp, testing::ValuesIn(device_cases()),
                         [](const auto& which) { return which.param.label; });

TEST_P(ExchangeOp, ExpertsChangePlacesWithoutLosingABit) {
  if (!device().is_gpu()) GTEST_SKIP() << "the CPU is the other side";
  const bool simulated = GetParam().device.starts_with("sim:");
  if (simulated && GetParam().label != "sim_gfx928") GTEST_SKIP() << "the kernels are the same on every profile";
  check({}, DType::kBFloat16, 288);
  check(quant::kQ4_K, DType::kBFloat16, 512);
  check(quant::kQ6_K, DType::kBFloat16, 512);
  if (simulated && !environment("ANYWARP_TEST_FULL")) return;
  for (const DType dtype : {DType::kFloat16, DType::kFloat32}) check({}, dtype, 288);
  for (const QuantType& type : {quant::kQ2_K, quant::kQ3_K, quant::kQ5_K, quant::kIq4Xs, quant::kIq1S, quant::kIq1M,
                                quant::kIq2Xxs, quant::kIq2Xs, quant::kIq2S, quant::kIq3Xxs, quant::kIq3S})
    check(type, DType::kBFloat16, 512);
  for (const QuantType& type : {quant::kQ8_0, quant::kQ4_0, quant::kQ4_1, quant::kQ5_0, quant::kQ5_1, quant::kIq4Nl,
                                quant::kMxfp4, quant::kNvfp4, quant::kQ2_0, quant::fp8(128), int8_token_type(4, 352),
                                quant::integers(4, 128, DType::kFloat32), quant::integers(8, 64, DType::kBFloat16)})
    check(type, DType::kBFloat16, 352);
}

TEST(TaskOrder, HasEachPartOnceAndStartsEachThreadOnItsBand) {
  for (int round = 0; round < 500; ++round) {
    const int jobs = random_int(1, 9);
    const ops::TaskOrder order{jobs, random_int(0, jobs), random_int(1, 50), random_int(1, 70)};
    std::vector<int> seen(jobs * order.parts);
    for (int64_t index = 0; index < std::ssize(seen); ++index)
      ++seen.at(order[index].job * order.parts + order[index].part);
    ASSERT_EQ(seen, std::vector<int>(seen.size(), 1));
    const int64_t thread_of_run = random_int(0, static_cast<int>(order.threads) - 1);
    for (int64_t index = order.start(thread_of_run); index + 1 < order.start(thread_of_run + 1); ++index) {
      const auto [job, part, end] = order[index];
      if (part + 1 == end) continue;
      ASSERT_EQ(std::pair(order[index + 1].job, order[index + 1].part), std::pair(job, part + 1));
    }
    for (int64_t thread = 0; thread < order.threads && order.leading > 0; ++thread) {
      const cpu::Range band = cpu::part_of(order.parts, order.threads, thread);
      if (band.size() == 0) continue;
      ASSERT_EQ(order[order.start(thread)].job, 0);
      ASSERT_EQ(order[order.start(thread)].part, band.begin);
    }
  }
}

TEST(ExpertCache, GivesEachWantedExpertAndKeepsBusyOnesThroughAPrompt) {
  constexpr int kExperts = 32;
  constexpr int kFirst = 100;
  for (const int slots : {1, 3, 8}) {
    std::vector<int32_t> content(slots, -1);
    ops::ExpertCache cache(kExperts, slots, kFirst, [&](std::span<const ops::ExpertCache::Fill> fills) {
      for (const ops::ExpertCache::Fill& fill : fills) {
        EXPECT_EQ(fill.is_first, content.at(fill.slot) < 0);
        content.at(fill.slot) = fill.stored;
      }
    });
    const auto step = [&](std::set<int> wanted) {
      cache.begin_step();
      for (const int expert : wanted) cache.want(expert, 1);
      for (int pass = 0; pass < kExperts && !wanted.empty(); ++pass) {
        cache.read_some();
        std::erase_if(wanted, [&](int expert) {
          if (cache.slot_of(expert) < 0) return false;
          EXPECT_EQ(content.at(cache.slot_of(expert)), kFirst + expert);
          cache.release(expert);
          return true;
        });
      }
      EXPECT_TRUE(wanted.empty());
    };
    for (int token = 0; token < 50; ++token) step({20, 21, 22, random_int(0, kExperts - 1)});
    std::vector<int> all(kExperts);
    std::iota(all.begin(), all.end(), 0);
    step({all.begin(), all.end()});
    const int64_t reads = cache.reads();
    step({20, 21, 22});
    EXPECT_EQ(cache.reads() == reads, slots == 8);
  }
}

}  // namespace
}  // namespace anywarp::test

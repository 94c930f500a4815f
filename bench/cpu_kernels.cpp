// The CPU's products and attention at the sizes of DeepSeek-R1-Distill-Qwen-1.5B, beside the memory's bandwidth.
// Names read operation/instruction set/type/size. `of_read` is the share of what read_memory reached on the same bytes,
// measured in turns with the operation so that both meet the same noise.
#include <benchmark/benchmark.h>
#include <sys/mman.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/format.h"
#include "core/math.h"
#include "device/cpu/host.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/quant/quantized.h"

namespace anywarp::cpu {
namespace {

constexpr int kLayers = 28;
constexpr int kHidden = 1536;
constexpr int kIntermediate = 8960;
constexpr int kVocabulary = 151936;
constexpr int kHeads = 12;
constexpr int kKvHeads = 2;
constexpr int kHeadDim = 128;
constexpr int kQkvWidth = (kHeads + 2 * kKvHeads) * kHeadDim;

ThreadPool& pool() {
  static ThreadPool shared(default_threads().threads);
  return shared;
}

// Huge pages of small random values.
class Buffer {
 public:
  explicit Buffer(int64_t bytes, DType dtype = DType::kFloat32)
      : bytes_(bytes), data_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (data_ == MAP_FAILED) throw std::bad_alloc();
    madvise(data_, bytes, MADV_HUGEPAGE);
    std::vector<std::byte> pattern(1 << 18);
    std::minstd_rand generator(1);
    std::uniform_real_distribution<float> uniform(-0.04F, 0.04F);
    const int64_t period = std::ssize(pattern);
    for (int64_t i = 0; i < period / size_of(dtype); ++i) store_float(pattern.data(), dtype, i, uniform(generator));
    pool().run(ceil_div(bytes, period), [&](int64_t i, int /*thread*/) {
      std::copy_n(pattern.data(), std::min(period, bytes - i * period), as<std::byte>() + i * period);
    });
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { munmap(data_, bytes_); }

  template <class T>
  T* as() const {
    return static_cast<T*>(data_);
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_;
  void* data_;
};

// Times `calls`, which stream `streamed` once and do `flops` operations.
template <class Call>
void measure(benchmark::State& state, Isa isa, const std::vector<Call>& calls, const Buffer& streamed, double flops) {
  int64_t most_scratch = 0;
  for (const Call& call : calls) most_scratch = std::max(most_scratch, scratch_bytes(call, pool().size()));
  const Buffer scratch(most_scratch);
  const Runner runner{isa, pool(), scratch.as<std::byte>()};
  double best_read = 1e9;
  double best_run = 1e9;
  for ([[maybe_unused]] const auto iteration : state) {
    for (const int streams : {2, 4}) {
      const Stopwatch reading;
      read_memory(runner, streamed.as<void>(), streamed.bytes(), streams);
      best_read = std::min(best_read, reading.seconds());
    }
    const Stopwatch running;
    for (const Call& call : calls) run(runner, call);
    state.SetIterationTime(running.seconds());
    best_run = std::min(best_run, running.seconds());
  }
  state.counters["GFLOP/s"] = flops / best_run / 1e9;
  state.counters["GB/s"] = static_cast<double>(streamed.bytes()) / best_run / 1e9;
  state.counters["of_read"] = best_read / best_run;
}

// Random codes under scales that keep the products small.
void pack_random_rows(const QuantMatrix& matrix) {
  constexpr int64_t kRows = 32;  // divides every row count here
  QuantRows rows(matrix.type, kRows, matrix.cols);
  std::mt19937 generator(1);
  for (CodebookChunk& chunk : rows.chunks) {
    std::ranges::generate(chunk.words, std::ref(generator));
    chunk.extra = generator();
  }
  for (uint8_t& code : rows.codes) code = generator() % std::min(1 << matrix.type.bits, 127);
  std::ranges::fill(rows.scales, 0x1p-12F);
  std::ranges::fill(rows.sub_scales, 3);
  pool().run(matrix.rows / kRows, [&](int64_t part, int /*thread*/) { pack_rows(matrix, part * kRows, rows); });
}

// The products of `layers` layers, and the output matrix if that is all of them.
template <class Call, class Type>
void products(benchmark::State& state, Isa isa, Type type, int layers) {
  const int64_t tokens = state.range(0);
  const Buffer x(tokens * kIntermediate * 4);
  const Buffer out(tokens * (layers == kLayers ? kVocabulary : kIntermediate) * 4);
  const std::vector<float> ones(kQkvWidth, 1);
  const float* const none = nullptr;
  std::vector<Call> calls;
  const auto add_call = [&](int64_t rows, int64_t cols, bool gated, const float* bias, const float* gain) {
    calls.push_back(
        {out.as<float>(), x.as<float>(), tokens, {nullptr, type, rows, cols, gated}, bias, gain, 1e-6F, gain == none});
  };
  for (int layer = 0; layer < layers; ++layer) {
    add_call(kQkvWidth, kHidden, false, ones.data(), ones.data());
    add_call(kHidden, kHidden, false, none, none);
    add_call(int64_t{2} * kIntermediate, kHidden, true, none, ones.data());
    add_call(kHidden, kIntermediate, false, none, none);
  }
  if (layers == kLayers) add_call(kVocabulary, kHidden, false, none, ones.data());

  int64_t bytes = 0;
  int64_t flops = 0;
  for (const Call& call : calls) {
    bytes += packed_bytes(call.weight);
    flops += 2 * tokens * call.weight.rows * call.weight.cols;
  }
  DType filling = DType::kFloat32;
  if constexpr (std::is_same_v<Type, DType>) filling = type;
  const Buffer weights(bytes, filling);
  auto* next = weights.as<std::byte>();
  for (Call& call : calls) {
    call.weight.data = std::exchange(next, next + packed_bytes(call.weight));
    if constexpr (std::is_same_v<Type, QuantType>) pack_random_rows(call.weight);
  }
  measure(state, isa, calls, weights, static_cast<double>(flops));
}

// One sequence's new tokens after its cached ones, in each of `layers` layers.
void attention(benchmark::State& state, Isa isa, DType dtype, int layers) {
  const int64_t tokens = state.range(0);
  const int64_t cached = state.range(1);
  const SequenceSpan sequence{0, static_cast<int>(tokens), static_cast<int>(cached), 0};
  std::vector<int32_t> page_table(ceil_div(cached + tokens, kPageTokens));
  std::iota(page_table.begin(), page_table.end(), 0);
  const int64_t layer_bytes = std::ssize(page_table) * kKvHeads * 2 * kPageTokens * kHeadDim * size_of(dtype);
  const Buffer cache(layers * layer_bytes, dtype);
  const Buffer qkv(tokens * kQkvWidth * 4);
  const Buffer angles(tokens * kHeadDim * 4);
  const Buffer out(tokens * kHidden * 4);
  std::vector<Attention> calls(layers, {.out = out.as<float>(),
                                        .qkv = qkv.as<float>(),
                                        .angles = angles.as<float>(),
                                        .scale = 100,  // for scores of a realistic spread
                                        .heads = kHeads,
                                        .kv_heads = kKvHeads,
                                        .head_dim = kHeadDim,
                                        .cache_dtype = dtype,
                                        .tokens = tokens,
                                        .sequences = {&sequence, 1},
                                        .page_table = page_table.data()});
  for (int layer = 0; layer < layers; ++layer) calls[layer].cache = cache.as<std::byte>() + layer * layer_bytes;
  const int64_t scores = tokens * cached + tokens * (tokens + 1) / 2;
  measure(state, isa, calls, cache, 4.0 * static_cast<double>(scores) * layers * kHeads * kHeadDim);
}

template <class Type>
auto* add_benchmark(const char* name, void (*function)(benchmark::State&, Isa, Type, int), Isa isa, Type type,
                    std::string_view type_name, int layers) {
  return benchmark::RegisterBenchmark(format("{}/{}/{}", name, name_of(isa), type_name).c_str(), function, isa, type,
                                      layers)
      ->UseManualTime()
      ->Iterations(8)
      ->Unit(benchmark::kMillisecond);
}

template <class Call, class Type>
void register_products(Isa isa, Type type, std::string_view name) {
  add_benchmark("decode", products<Call, Type>, isa, type, name, kLayers)->Arg(1)->Arg(4)->Arg(8);
  add_benchmark("prefill", products<Call, Type>, isa, type, name, 2)
      ->Arg(12)
      ->Arg(16)
      ->Arg(32)
      ->Arg(64)
      ->Arg(256)
      ->Arg(1024);
}

void register_benchmarks(Isa isa) {
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16, DType::kFloat32}) {
    const std::string_view name = name_of(dtype);
    register_products<Linear>(isa, dtype, name);
    add_benchmark("decode_attention", attention, isa, dtype, name, kLayers)->Args({1, 128})->Args({1, 16384});
    add_benchmark("prefill_attention", attention, isa, dtype, name, 1)->Args({256, 0})->Args({2048, 0});
  }
  for (const QuantType& type :
       {quant::kQ4_K, quant::kQ6_K, quant::kQ8_0, quant::kQ4_0, quant::kQ2_K, quant::kIq4Xs, quant::kIq1S, quant::kIq1M,
        quant::kIq2Xxs, quant::kIq2Xs, quant::kIq2S, quant::kIq3Xxs, quant::kIq3S, quant::kQ2_0, quant::kNvfp4,
        quant::integers(4, 128, DType::kFloat16), quant::fp8(128)})
    register_products<QuantLinear>(isa, type, type.name);
}

}  // namespace
}  // namespace anywarp::cpu

int main(int argc, char** argv) {
  using namespace anywarp;
  for (int level = static_cast<int>(chosen_isa()); level >= 0; --level)
    cpu::register_benchmarks(static_cast<Isa>(level));
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}

#include "ops/transfer/bandwidth.h"

#include <algorithm>

#include "core/system.h"
#include "ops/dispatch.h"

namespace anywarp::ops {

void read_memory(const Tensor& data, int streams) {
  constexpr int kLoads = 8;
  if (GpuDevice* gpu = gpu_of(data.device()))
    return gpu->launch(Kernel("transfer/read_memory", kBlockThreads).constant("kLoads", kLoads),
                       {data.bytes() / (int64_t{kBlockThreads} * kLoads * kVectorBytes)},
                       BinaryArguments{.out = data.data(), .a = data.data()});
  CpuDevice& device = cpu_of(data.device());
  device.execute([&] { cpu::read_memory({device.isa(), device.pool()}, data.data(), data.bytes(), streams); });
}

double measure_read_bandwidth(Device& device) {
  constexpr int64_t kMebibyte = 1 << 20;
  constexpr int kTrials = 12;
  constexpr double kTrialSeconds = 0.02;
  // Far larger than any cache, yet within the memory that a run may use beside its weights.
  const int64_t mebibytes =
      std::clamp<int64_t>(device.memory().available / 4 / kMebibyte, 1, device.is_gpu() ? 2048 : 768);
  const Tensor data = Tensor::empty(device, DType::kInt32, {mebibytes * kMebibyte / 4});
  device.zero(data.data(), data.bytes());
  const auto read = [&](int64_t times, int streams) {
    const Stopwatch clock;
    for (int64_t i = 0; i < times; ++i) read_memory(data, streams);
    device.synchronize();
    return clock.seconds() / static_cast<double>(times);
  };
  read(1, 1);  // compiles the kernel
  double best = read(1, 1);
  // Processors differ in how many streams suit them.
  for (int trial = 0; trial < kTrials; ++trial)
    best = std::min(best, read(1 + static_cast<int64_t>(kTrialSeconds / best), 2 + trial % 3));
  return static_cast<double>(data.bytes()) / best;
}

}  // namespace anywarp::ops

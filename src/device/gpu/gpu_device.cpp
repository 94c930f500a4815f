#include "device/gpu/gpu_device.h"

#include <algorithm>
#include <future>

#include "core/error.h"
#include "core/log.h"

namespace anywarp {

GpuDevice::GpuDevice(std::string id, std::string name, const Target& target, Toolchain toolchain,
                     std::unique_ptr<Driver> driver, Failures failures)
    : Device(std::move(id), std::move(name)),
      target_(target),
      compiler_(std::move(toolchain), target),
      driver_(std::move(driver)),
      failures_(std::move(failures)) {}

Driver& GpuDevice::driver() {
  if (!driver_) throw Error(Status::kDevice, "{} is only a target to compile for. It cannot run anything.", id());
  return *driver_;
}

Driver& GpuDevice::queue() {
  if (recording_) recording_->open();
  return driver();
}

void GpuDevice::launch(const Kernel& kernel, Grid grid, const void* arguments, size_t bytes) {
  if (grid.x * grid.y * grid.z == 0) return;
  if (in_dry_run()) {
    ++noted_launches_;
    if (std::string key = kernel.key(); !loaded_.contains(key)) noted_.emplace(std::move(key), kernel);
    return;
  }
  const Driver::Launcher& start = launcher(kernel);
  queue();
  start(grid, arguments, bytes);
}

void GpuDevice::without_early_launch(const std::function<void()>& launches) {
  execute([&] { driver().set_early_launch(false); });
  launches();
  execute([&] { driver().set_early_launch(early_launch_); });
}

const Driver::Launcher& GpuDevice::launcher(const Kernel& kernel) {
  std::string key = kernel.key();
  if (const auto found = loaded_.find(key); found != loaded_.end()) return found->second;
  return loaded_.emplace(std::move(key), driver().load(kernel, compiler_.build({kernel})[0])).first->second;
}

void GpuDevice::multiply(const BlasProduct& product) {
  if (in_dry_run()) {
    ++noted_launches_;
    ++noted_blas_calls_;
  }
  execute([&] { queue().multiply(product); });
}

void GpuDevice::upload(void* to, const void* from, int64_t bytes) {
  execute([&] { queue().upload(to, from, bytes); });
}

void GpuDevice::download(void* to, const void* from, int64_t bytes) {
  execute([&] { queue().download(to, from, bytes); });
}

void GpuDevice::zero(void* data, int64_t bytes) {
  execute([&] { queue().zero(data, bytes); });
}

void GpuDevice::synchronize() {
  execute([&] { driver().synchronize(); });
}

Driver::Graph GpuDevice::record(const std::function<void()>& work) {
  recording_.emplace(driver());
  try {
    work();
    Driver::Graph graph = recording_->finish();
    recording_.reset();
    return graph;
  } catch (...) {
    recording_.reset();
    throw;
  }
}

void GpuDevice::replay(uint64_t key, const std::function<void()>& work) {
  if (!target_.features.graphs || in_dry_run()) return work();
  auto found = graphs_.find(key);
  if (found == graphs_.end()) {
    drop_graphs_beyond(graph_limit_ - 1);  // before recording starts, since a stream cannot be waited for during it
    found = graphs_.emplace(key, KeptGraph{record(work), 0}).first;
  }
  found->second.last_use = ++replays_;
  found->second.launch();
}

void GpuDevice::limit_graphs(int count) {
  require(count >= 1, "A device must be able to keep a graph, so it cannot be limited to {}.", count);
  graph_limit_ = count;
  drop_graphs_beyond(count);
}

// A graph may still be running. The driver waits for its queue before it destroys one.
void GpuDevice::drop_graphs_beyond(int count) {
  while (graph_count() > count)
    graphs_.erase(std::ranges::min_element(graphs_, {}, [](const auto& entry) { return entry.second.last_use; }));
}

void GpuDevice::host_callback(const std::function<void()>& work) {
  recording_ ? recording_->add_host_callback(work) : work();
}

std::vector<Kernel> GpuDevice::noted_kernels() const {
  std::vector<Kernel> kernels;
  kernels.reserve(noted_.size());
  for (const auto& [key, kernel] : noted_) kernels.push_back(kernel);
  return kernels;
}

void GpuDevice::prepare_kernels(const std::function<void()>& meanwhile) {
  const std::vector<Kernel> kernels = noted_kernels();
  noted_.clear();
  std::atomic<bool> abandon = false;
  auto building = std::async(std::launch::async, [&] { return compiler_.build(kernels, abandon); });
  try {
    meanwhile();
  } catch (...) {
    abandon = true;
    throw;
  }
  const std::vector<std::string> binaries = building.get();
  if (!driver_) return;
  for (size_t i = 0; i < kernels.size(); ++i) loaded_.emplace(kernels[i].key(), driver_->load(kernels[i], binaries[i]));
}

void GpuDevice::try_kernels(const std::function<bool()>& goes_on) {
  const std::vector<Kernel> kernels = noted_kernels();
  noted_.clear();
  std::atomic<bool> abandon = false;
  auto building = std::async(std::launch::async, [&] { return compiler_.try_to_build(kernels, abandon); });
  try {
    while (building.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) abandon = !goes_on();
  } catch (...) {
    abandon = true;
    throw;
  }
  const std::vector<std::string> binaries = building.get();
  for (size_t i = 0; i < kernels.size(); ++i) {
    try {
      if (!binaries[i].empty()) loaded_.emplace(kernels[i].key(), driver().load(kernels[i], binaries[i]));
    } catch (const Error& error) {
      log(LogLevel::kDebug, "{}", error.what());
    }
  }
}

void GpuDevice::with_passing_kernels(const std::function<void()>& work) {
  auto kept = std::exchange(loaded_, {});
  try {
    work();
  } catch (...) {
    loaded_ = std::move(kept);
    throw;
  }
  loaded_ = std::move(kept);
}

}  // namespace anywarp

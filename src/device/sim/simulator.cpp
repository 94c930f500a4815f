#include "device/sim/simulator.h"

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <deque>
#include <utility>

#include "core/error.h"
#include "core/log.h"
#include "device/cpu/thread_pool.h"
#include "device/sim/block_runner.h"
#include "device/sim/toolchain.h"

namespace anywarp::sim {
namespace {

constexpr int64_t kMemoryBytes = int64_t{2} << 30;
constexpr int64_t kMaxGridYZ = 65535;

std::shared_ptr<std::byte> poisoned_memory(int64_t bytes) {
  void* data = nullptr;
  if (posix_memalign(&data, 256, bytes) != 0) throw std::bad_alloc();
  std::memset(data, kPoison, bytes);
  return {static_cast<std::byte*>(data), std::free};
}

// Queued work runs as late as it may, when the host waits for it, so that a missing wait shows.
class Simulator final : public Driver {
 public:
  Simulator(Target target, int threads) : target_(std::move(target)), pool_(threads), runners_(threads) {}

  MemoryInfo memory() override {
    int64_t used = 0;
    for (const auto& [address, buffer] : buffers_) used += buffer.bytes;
    return {.total = kMemoryBytes, .available = kMemoryBytes - used};
  }

  void* allocate(int64_t bytes) override {
    if (bytes > memory().available)
      throw Error(Status::kOutOfMemory, "The simulator has {} of memory in all. Use a smaller model.",
                  Bytes(kMemoryBytes));
    const std::shared_ptr<std::byte> data = poisoned_memory(bytes);
    buffers_[data.get()] = {data, bytes};
    return data.get();
  }

  void release(void* data) noexcept override {
    drain();
    buffers_.erase(static_cast<std::byte*>(data));
  }

  std::shared_ptr<std::byte> allocate_staging(int64_t bytes) override {
    const std::shared_ptr<std::byte> data = poisoned_memory(bytes);
    staging_[data.get()] = {data, bytes};
    return {data.get(), [this](std::byte* released) {
              drain();
              staging_.erase(released);
            }};
  }

  void upload(void* to, const void* from, int64_t bytes) override {
    check_inside(to, bytes);
    if (holds(staging_, from, bytes)) return enqueue([=] { std::memcpy(to, from, bytes); });
    enqueue([to, staged = std::string(static_cast<const char*>(from), bytes)] {
      staged.copy(static_cast<char*>(to), staged.size());
    });
  }

  void download(void* to, const void* from, int64_t bytes) override {
    check_inside(from, bytes);
    enqueue([=] { std::memcpy(to, from, bytes); });
    if (!holds(staging_, to, bytes)) synchronize();
  }

  void zero(void* data, int64_t bytes) override {
    check_inside(data, bytes);
    enqueue([=] { std::memset(data, 0, bytes); });
  }

  void synchronize() override { run_until(queued_); }
  std::unique_ptr<Event> make_event() override { return std::make_unique<QueueEvent>(*this); }

  Launcher load(const Kernel& kernel, const std::string& binary) override {
    if (kernel.threads() > kMaxThreads || kernel.threads() % target_.warp_size != 0 ||
        kernel.shared_bytes() > target_.shared_bytes)
      throw Error(Status::kDevice, "The kernel {} asks for {} threads and {} of shared memory, which {} cannot give.",
                  kernel.entry(), kernel.threads(), Bytes(kernel.shared_bytes()), target_.architecture);
    const TemporaryFolder folder;
    const fs::path path = folder.path() / "kernel.so";
    void* handle = write_file_atomically(path, binary) ? dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
    if (handle == nullptr)
      throw Error(Status::kDevice,
                  "Cannot load a simulated kernel from {}. Set TMPDIR to a folder that may hold programs.",
                  path.string());
    const auto module =
        std::make_shared<Module>(Module{kernel.entry(), kernel.threads(), std::shared_ptr<void>(handle, dlclose),
                                        reinterpret_cast<Entry>(dlsym(handle, kEntrySymbol)),
                                        reinterpret_cast<void (*)(int)>(dlsym(handle, kPoisonSymbol))});
    return [this, module](Grid grid, const void* arguments, size_t bytes) {
      if (grid.x > INT32_MAX || grid.y > kMaxGridYZ || grid.z > kMaxGridYZ)
        throw Error(Status::kDevice, "The grid of {} is too large: {} x {} x {}.", module->name, grid.x, grid.y,
                    grid.z);
      const auto* first = static_cast<const std::byte*>(arguments);
      enqueue([this, module, grid, copy = std::vector(first, first + bytes)] { run_grid(*module, grid, copy.data()); });
    };
  }

  Graph record(const std::function<void()>& work) override {
    synchronize();
    work();
    queued_ = finished_;
    return [this, tasks = std::exchange(queue_, {})] {
      for (const Task& task : tasks) enqueue(task);
    };
  }

  void multiply(const BlasProduct& product) override {
    enqueue([this, p = product] {
      std::vector<float> x(int64_t{p.tokens} * p.stride);
      std::vector<float> weight(int64_t{p.rows} * p.stride);
      convert(x.data(), DType::kFloat32, p.x, p.dtype, std::ssize(x));
      convert(weight.data(), DType::kFloat32, p.weight, p.dtype, std::ssize(weight));
      pool_.run(p.tokens, [&](int64_t token, int) {
        for (int64_t row = 0; row < p.rows; ++row) {
          float sum = p.accumulate ? load_float(p.out, p.out_dtype, token * p.rows + row) : 0;
          for (int64_t k = 0; k < p.stride; ++k) sum += x[token * p.stride + k] * weight[row * p.stride + k];
          store_float(p.out, p.out_dtype, token * p.rows + row, sum);
        }
      });
    });
  }

 private:
  using Task = std::function<void()>;

  struct Buffer {
    std::shared_ptr<std::byte> data;
    int64_t bytes = 0;
  };
  using Buffers = std::map<const std::byte*, Buffer>;

  struct Module {
    std::string name;
    int threads;
    std::shared_ptr<void> library;
    Entry entry;
    void (*poison_shared)(int);
  };

  class QueueEvent final : public Event {
   public:
    explicit QueueEvent(Simulator& simulator) : simulator_(simulator) {}
    void record() override { place_ = simulator_.queued_; }
    void wait() override { simulator_.run_until(place_); }

   private:
    Simulator& simulator_;
    int64_t place_ = 0;
  };

  static bool holds(const Buffers& buffers, const void* data, int64_t bytes) {
    const auto* first = static_cast<const std::byte*>(data);
    auto after = buffers.upper_bound(first);
    if (after == buffers.begin()) return false;
    const Buffer& buffer = (--after)->second;
    return first + bytes <= buffer.data.get() + buffer.bytes;
  }

  void check_inside(const void* data, int64_t bytes) const {
    if (!holds(buffers_, data, bytes)) throw Error(Status::kDevice, "A copy of {} leaves its buffer.", Bytes(bytes));
  }

  void enqueue(Task task) {
    queue_.push_back(std::move(task));
    ++queued_;
  }

  void run_until(int64_t place) {
    while (finished_ < place) {
      const Task task = std::move(queue_.front());
      queue_.pop_front();
      ++finished_;
      try {
        task();
      } catch (...) {
        // As on a card, nothing runs after a fault: the host may free what the rest would write to.
        queue_.clear();
        finished_ = queued_;
        throw;
      }
    }
  }

  void drain() noexcept {
    try {
      synchronize();
    } catch (...) {
      log(LogLevel::kWarning, "{}", Error::current().what());
    }
  }

  void run_grid(const Module& module, Grid grid, const void* arguments) {
    const auto index = [](int64_t x, int64_t y, int64_t z) {
      return Index{static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(z)};
    };
    pool_.run(grid.x * grid.y * grid.z, [&](int64_t block, int thread) {
      module.poison_shared(kPoison);
      const char* failure =
          runners_[thread].run({.entry = module.entry,
                                .arguments = arguments,
                                .index = index(block % grid.x, block / grid.x % grid.y, block / grid.x / grid.y),
                                .grid_size = index(grid.x, grid.y, grid.z),
                                .threads = module.threads,
                                .warp_size = target_.warp_size,
                                .backwards = (block + finished_) % 2 == 1});
      if (failure != nullptr)
        throw Error(Status::kDevice, "On the simulated {}, the kernel {} {}.", target_.architecture, module.name,
                    failure);
    });
  }

  const Target target_;
  ThreadPool pool_;
  std::vector<BlockRunner> runners_;
  Buffers buffers_;
  Buffers staging_;
  std::deque<Task> queue_;
  int64_t queued_ = 0;
  int64_t finished_ = 0;
};

}  // namespace

std::unique_ptr<GpuDevice> open_simulator(const std::string& architecture, int threads) {
  std::vector<std::string> known;
  for (Profile& profile : profiles()) {
    Target& target = profile.target;
    known.push_back("sim:" + target.architecture);
    if (target.architecture != architecture) continue;
    target.features = without_disabled(target.features);
    return std::make_unique<GpuDevice>(known.back(), "simulated " + architecture, target, host_toolchain(profile),
                                       std::make_unique<Simulator>(target, threads));
  }
  throw Error(Status::kInvalidArgument, "The simulator has no architecture '{}'. Choose from {}.", architecture,
              join(known));
}

}  // namespace anywarp::sim

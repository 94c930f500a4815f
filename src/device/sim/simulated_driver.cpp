#include "device/sim/simulated_driver.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "core/error.h"
#include "core/log.h"
#include "core/system.h"

namespace anywarp::sim {
namespace {

constexpr int64_t kMemoryBytes = int64_t{2} << 30;
constexpr int64_t kMaxGridYZ = 65535;

// An operand of BLAS in float32, with equal rows stored once. That makes the proof's large products cheap.
struct DistinctRows {
  DistinctRows(const void* data, DType dtype, int64_t rows, int64_t width) {
    const int64_t bytes = width * size_of(dtype);
    std::unordered_map<std::string_view, int64_t> seen;
    for (int64_t row = 0; row < rows; ++row) {
      const std::string_view text(static_cast<const char*>(data) + row * bytes, bytes);
      const auto [place, is_new] = seen.emplace(text, count);
      index.push_back(place->second);
      if (!is_new) continue;
      values.resize(++count * width);
      convert(&values[place->second * width], DType::kFloat32, text.data(), dtype, width);
    }
  }

  int64_t count = 0;
  std::vector<float> values;   // [count, width]
  std::vector<int64_t> index;  // of each row among those
};

}  // namespace

class SimulatedDriver::QueueEvent final : public TimedEvent {
 public:
  explicit QueueEvent(SimulatedDriver& driver) : driver_(driver), queue_(driver.queue_) {}

  void record() override {
    driver_.enqueue([clock = clock_ = std::make_shared<Stopwatch>()] { *clock = {}; });
    queue_ = driver_.queue_;
    place_ = queue_->queued;
  }
  void wait() override { driver_.run_until(*queue_, place_); }
  void hold_queue() override {
    driver_.enqueue([&driver = driver_, queue = queue_, place = place_] { driver.run_until(*queue, place); });
  }
  double seconds_since(const TimedEvent& start) override {
    return clock_->started_after(*static_cast<const QueueEvent&>(start).clock_);
  }

 private:
  SimulatedDriver& driver_;
  Queue* queue_;
  int64_t place_ = 0;
  std::shared_ptr<Stopwatch> clock_ = std::make_shared<Stopwatch>();
};

// What a copy overwrites is poisoned at its start and arrives only at the join, so a use between the two shows.
class SimulatedDriver::LateUploader final : public Uploader {
 public:
  explicit LateUploader(SimulatedDriver& driver) : driver_(driver) {}

  void start(const std::vector<Copy>& copies) override {
    copies_ = copies;
    for (const Copy& copy : copies_) driver_.fill(copy.to, kPoison, copy.bytes);
  }

  void join() override {
    for (const Copy& copy : std::exchange(copies_, {}))
      driver_.enqueue([copy] { std::memcpy(copy.to, copy.from, copy.bytes); });
  }

 private:
  SimulatedDriver& driver_;
  std::vector<Copy> copies_;
};

SimulatedDriver::SimulatedDriver(Profile profile, int threads)
    : profile_(std::move(profile)), pool_(threads), runners_(threads) {}

MemoryInfo SimulatedDriver::memory() {
  return {.total = kMemoryBytes, .available = kMemoryBytes - buffers_.used_bytes()};
}

void* SimulatedDriver::allocate(int64_t bytes) {
  if (bytes > memory().available)
    throw Error(Status::kOutOfMemory, "The simulator has {} of memory in all. Use a smaller model.",
                Bytes(kMemoryBytes));
  return buffers_.allocate(bytes);
}

void SimulatedDriver::release(void* data) noexcept {
  drain();
  buffers_.release(data);
}

std::shared_ptr<std::byte> SimulatedDriver::allocate_staging(int64_t bytes) {
  return {staging_.allocate(bytes), [this](std::byte* released) {
            drain();
            staging_.release(released);
          }};
}

std::shared_ptr<std::byte> SimulatedDriver::allocate_mapped(int64_t bytes) {
  return {static_cast<std::byte*>(allocate(bytes)), [this](std::byte* released) { release(released); }};
}

std::shared_ptr<void> SimulatedDriver::pin(void* data, int64_t bytes) {
  return {data, [this, range = pinned_.insert(pinned_.end(), range_of(data, bytes))](void*) {
            drain();
            pinned_.erase(range);
          }};
}

bool SimulatedDriver::is_pinned(const void* data, int64_t bytes) const {
  const auto holds = [&](Range range) { return contains(range, reinterpret_cast<Address>(data), bytes); };
  return staging_.holds(data, bytes) || std::ranges::any_of(pinned_, holds);
}

void SimulatedDriver::upload(void* to, const void* from, int64_t bytes) {
  check_inside(to, bytes);
  if (is_pinned(from, bytes)) return enqueue([=] { std::memcpy(to, from, bytes); });
  enqueue([to, staged = std::string(static_cast<const char*>(from), bytes)] {
    staged.copy(static_cast<char*>(to), staged.size());
  });
}

void SimulatedDriver::download(void* to, const void* from, int64_t bytes) {
  check_inside(from, bytes);
  enqueue([=] { std::memcpy(to, from, bytes); });
  if (!is_pinned(to, bytes)) synchronize();
}

void SimulatedDriver::fill(void* data, int byte, int64_t bytes) {
  check_inside(data, bytes);
  enqueue([=] { std::memset(data, byte, bytes); });
}

std::unique_ptr<TimedEvent> SimulatedDriver::make_timed_event() { return std::make_unique<QueueEvent>(*this); }

void SimulatedDriver::use_stream(void* stream) {
  const auto found = std::ranges::find_if(queues_, [&](const Queue& queue) { return &queue == stream; });
  require(stream == nullptr || found != queues_.end(), "That is no stream of the simulated {}.", profile_.architecture);
  queue_ = stream == nullptr ? &queues_.front() : &*found;
}

std::unique_ptr<Uploader> SimulatedDriver::make_uploader() { return std::make_unique<LateUploader>(*this); }

Driver::Launcher SimulatedDriver::load(const Kernel& kernel, const std::string& binary) {
  const auto module = std::make_shared<Module>(binary);
  const Function function(module, kernel.entry());
  if (function.may_diverge) buffers_.adopt(module, module->image());  // users' CUDA C
  return [this, function, threads = kernel.threads(), shared_bytes = kernel.shared_bytes()](
             Grid grid, const void* arguments, size_t bytes) {
    if (bytes != function.entry.argument_bytes)
      throw Error(Status::kDevice, "The kernel {} takes {} of arguments, but was given {}.", function.name,
                  Bytes(function.entry.argument_bytes), Bytes(bytes));
    launch(function, grid, threads, shared_bytes, arguments);
  };
}

void SimulatedDriver::launch(const Function& function, Grid grid, int threads, int shared_bytes,
                             const void* arguments) {
  check_limits(function, grid, threads, shared_bytes);
  const Index size = {static_cast<unsigned>(grid.x), static_cast<unsigned>(grid.y), static_cast<unsigned>(grid.z)};
  const auto* first = static_cast<const std::byte*>(arguments);
  enqueue([=, this, copy = std::vector(first, first + function.entry.argument_bytes)] {
    run_grid({finished_, &function, copy.data(), size, threads, shared_bytes});
  });
}

void SimulatedDriver::check_limits(const Function& function, Grid grid, int threads, int shared_bytes) const {
  const auto refuse = [&](const std::string& reason) {
    throw Error(Status::kDevice, "The simulated {} cannot launch the kernel {}: {}.", profile_.architecture,
                function.name, reason);
  };
  const int bound = function.thread_bound.value_or(profile_.default_thread_bound);
  const int static_bytes = function.module->static_shared_bytes();
  const int64_t max_grid_x = profile_.grid_in_threads ? UINT32_MAX / std::max(threads, 1) : INT32_MAX;
  if (threads > profile_.max_threads)
    refuse(format("{} threads are more than a block's {}", threads, profile_.max_threads));
  if (threads > bound) refuse(format("{} threads are more than its launch bounds of {}", threads, bound));
  if (threads <= 0 || (threads % profile_.lanes != 0 && !function.may_diverge))
    refuse(format("{} threads are not whole warps of {}", threads, profile_.lanes));
  if (shared_bytes < 0 || shared_bytes > profile_.shared_bytes - static_bytes)
    refuse(format("{} static and {} dynamic bytes of shared memory are more than a block's {}", static_bytes,
                  shared_bytes, profile_.shared_bytes));
  if (grid.x > max_grid_x || grid.y > kMaxGridYZ || grid.z > kMaxGridYZ)
    refuse(format("a grid of {} x {} x {} is too large", grid.x, grid.y, grid.z));
}

void SimulatedDriver::run_grid(const Launch& launch) {
  const int64_t blocks = int64_t{launch.grid.x} * launch.grid.y * launch.grid.z;
  pool_.run(blocks, [&](int64_t turn, int thread) {
    if (!runners_[thread]) runners_[thread] = std::make_unique<BlockRunner>(profile_, buffers_);
    const std::string failure = runners_[thread]->run(launch, launch.number % 3 == 0 ? blocks - 1 - turn : turn);
    if (!failure.empty())
      throw Error(Status::kDevice, "On the simulated {}, the kernel {} {}.", profile_.architecture,
                  launch.function->name, failure);
  });
}

Driver::Graph SimulatedDriver::end_recording() {
  return [this, tasks = std::exchange(recorded_, std::nullopt).value_or(std::vector<Task>())] {
    for (const Task& task : tasks) enqueue(task);
  };
}

void SimulatedDriver::multiply(const BlasProduct& product) {
  check_inside(product.x, size_of(product.dtype) * product.tokens * product.stride);
  check_inside(product.weight, size_of(product.dtype) * product.rows * product.stride);
  check_inside(product.out, size_of(product.out_dtype) * product.tokens * product.rows);
  enqueue([this, p = product] {
    const DistinctRows x(p.x, p.dtype, p.tokens, p.stride);
    const DistinctRows weight(p.weight, p.dtype, p.rows, p.stride);
    std::vector<float> sums(x.count * weight.count);
    pool_.run(x.count, [&](int64_t token, int) {
      const float* left = &x.values[token * p.stride];
      for (int64_t row = 0; row < weight.count; ++row)
        sums[token * weight.count + row] =
            std::inner_product(left, left + p.stride, &weight.values[row * p.stride], 0.0F);
    });
    std::vector<float> line(p.rows);
    for (int64_t token = 0; token < p.tokens; ++token) {
      void* out = static_cast<char*>(p.out) + token * p.rows * size_of(p.out_dtype);
      if (p.accumulate) convert(line.data(), DType::kFloat32, out, p.out_dtype, p.rows);
      for (int64_t row = 0; row < p.rows; ++row)
        line[row] = (p.accumulate ? line[row] : 0) + sums[x.index[token] * weight.count + weight.index[row]];
      convert(out, p.out_dtype, line.data(), DType::kFloat32, p.rows);
    }
  });
}

void SimulatedDriver::check_inside(const void* data, int64_t bytes) const {
  if (bytes != 0 && !buffers_.holds(data, bytes))
    throw Error(Status::kDevice, "A copy or product of {} leaves its buffer.", Bytes(bytes));
}

void SimulatedDriver::enqueue(Task task) {
  if (recorded_) return recorded_->push_back(std::move(task));
  queue_->tasks.push_back(std::move(task));
  ++queue_->queued;
}

void SimulatedDriver::run_until(Queue& queue, int64_t place) {
  if (recording()) throw Error(Status::kDevice, "The host waited for the simulator while a graph was being recorded.");
  while (queue.finished < place) {
    const Task task = std::move(queue.tasks.front());
    queue.tasks.pop_front();
    ++queue.finished;
    ++finished_;
    try {
      task();
    } catch (...) {
      // As on a card, nothing runs after a fault: the host may free what the rest would write to.
      for (Queue& each : queues_) each = {.queued = each.queued, .finished = each.queued};
      throw;
    }
  }
}

void SimulatedDriver::drain() noexcept {
  try {
    for (Queue& queue : queues_) run_until(queue, queue.queued);
  } catch (...) {
    log(LogLevel::kWarning, "{}", Error::current().what());
  }
}

}  // namespace anywarp::sim

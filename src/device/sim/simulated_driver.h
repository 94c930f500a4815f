#pragma once

#include <deque>
#include <list>

#include "device/cpu/thread_pool.h"
#include "device/gpu/driver.h"
#include "device/sim/block_runner.h"
#include "device/sim/tensor_map.h"

namespace anywarp::sim {

// A card of that profile played by `threads` host threads. Queued work runs as late as it may, when
// the host or another stream waits for it, so that a missing wait shows. A kernel's fault is thrown by the call that
// waits.
class SimulatedDriver final : public Driver {
 public:
  SimulatedDriver(Profile profile, int threads);

  MemoryInfo memory() override;
  void* allocate(int64_t bytes) override;
  void release(void* data) noexcept override;
  std::shared_ptr<std::byte> allocate_staging(int64_t bytes) override;
  void upload(void* to, const void* from, int64_t bytes) override;
  void download(void* to, const void* from, int64_t bytes) override;
  void zero(void* data, int64_t bytes) override { fill(data, 0, bytes); }
  void synchronize() override { run_until(*queue_, queue_->queued); }
  std::unique_ptr<Event> make_event() override { return make_timed_event(); }
  std::unique_ptr<TimedEvent> make_timed_event() override;
  void use_stream(void* stream) override;
  void* make_stream() override { return &queues_.emplace_back(); }
  std::unique_ptr<Uploader> make_uploader() override;
  std::shared_ptr<void> pin(void* data, int64_t bytes) override;
  Launcher load(const Kernel& kernel, const std::string& binary) override;
  void begin_recording() override { recorded_.emplace(); }
  Graph end_recording() override;
  void abandon_recording() noexcept override { recorded_.reset(); }
  std::shared_ptr<std::byte> allocate_mapped(int64_t bytes) override;
  void multiply(const BlasProduct& product) override;
  TensorMap map_tensor(const TensorTiling& tiling) override { return tensor_map_of(tiling); }

  // The same in the smaller steps of a vendor's library, for whatever imitates one.
  void fill(void* data, int byte, int64_t bytes);
  void launch(const Function& function, Grid grid, int threads, int shared_bytes, const void* arguments);
  bool recording() const { return recorded_.has_value(); }

  void borrow(std::vector<Range> ranges) { buffers_.borrow(std::move(ranges)); }

 private:
  using Task = std::function<void()>;
  struct Queue {
    std::deque<Task> tasks;
    int64_t queued = 0;
    int64_t finished = 0;
  };
  class QueueEvent;
  class LateUploader;

  bool is_pinned(const void* data, int64_t bytes) const;  // so that a copy uses it in the background
  void check_inside(const void* data, int64_t bytes) const;
  void check_limits(const Function& function, Grid grid, int threads, int shared_bytes) const;
  void run_grid(const Launch& launch);
  void enqueue(Task task);
  void run_until(Queue& queue, int64_t place);
  void drain() noexcept;

  const Profile profile_;
  Buffers buffers_;
  Buffers staging_;
  std::list<Range> pinned_;
  ThreadPool pool_;
  std::vector<std::unique_ptr<BlockRunner>> runners_;  // each made when its host thread first gets a block
  std::deque<Queue> queues_{1};
  Queue* queue_ = &queues_.front();
  std::optional<std::vector<Task>> recorded_;
  int64_t finished_ = 0;  // tasks of all queues
};

}  // namespace anywarp::sim

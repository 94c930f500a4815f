#pragma once

#include "device/cpu/isa.h"
#include "device/cpu/thread_pool.h"
#include "device/device.h"

namespace anywarp {

// Its queue is the calling thread: work is done when the call returns.
class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads, Isa isa = chosen_isa());

  Isa isa() const { return isa_; }
  ThreadPool& pool() { return pool_; }

  // Calls task(index, thread) for each index in [0, count), on the pool's threads.
  template <class Task>
  void parallel_for(int64_t count, const Task& task) {
    execute([&] { pool_.run(count, task); });
  }

  bool is_gpu() const override { return false; }
  MemoryInfo memory() override { return host_memory(); }
  void* allocate(int64_t bytes) override;
  void release(void* data, int64_t bytes) noexcept override;
  std::shared_ptr<std::byte> allocate_staging(int64_t bytes) override;
  void upload(void* to, const void* from, int64_t bytes) override;
  void download(void* to, const void* from, int64_t bytes) override { upload(to, from, bytes); }
  void zero(void* data, int64_t bytes) override;
  void synchronize() override {}
  std::unique_ptr<Event> make_event() override { return make_timed_event(); }
  std::unique_ptr<TimedEvent> make_timed_event() override;

 private:
  Isa isa_;
  ThreadPool pool_;
};

}  // namespace anywarp

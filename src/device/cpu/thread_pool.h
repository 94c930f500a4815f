#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace anywarp {

// Persistent workers. Between jobs they spin briefly, since a decode step is hundreds of short jobs, and then sleep.
// Before that, each prefetches what a task has left in its Lookahead::while_idle().
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  // The calling thread is one of them.
  int size() const { return static_cast<int>(workers_.size()) + 1; }

  // Keeps worker `thread`, from 1 on, to those processors. False if the system refuses.
  bool pin(int thread, const std::vector<int>& cpus);

  // Calls task(index, thread) for each index in [0, count), handing indices out in order to whichever thread is free,
  // and rethrows the first exception. One caller at a time.
  template <class Task>
  void run(int64_t count, const Task& task) {
    run_erased(count, &task, [](const void* erased, int64_t index, int thread) {
      (*static_cast<const Task*>(erased))(index, thread);
    });
  }

 private:
  using Call = void (*)(const void* task, int64_t index, int thread);

  void run_erased(int64_t count, const void* task, Call call);
  void work(int thread);
  void drain(int thread);
  void stop();

  std::vector<std::thread> workers_;
  const void* task_ = nullptr;
  Call call_ = nullptr;
  std::exception_ptr failure_;
  std::atomic<int64_t> count_ = 0;
  alignas(64) std::atomic<int64_t> unclaimed_ = 0;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  alignas(64) std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace anywarp

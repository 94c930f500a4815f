#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace anywarp {

// Wakes the engine's thread. The thread notes rings() before it looks for work, and so misses none that comes later.
class WakeSignal {
 public:
  void ring() {
    const std::lock_guard lock(mutex_);
    ++rings_;
    rung_.notify_all();
  }

  uint64_t rings() {
    const std::lock_guard lock(mutex_);
    return rings_;
  }

  void wait_past(uint64_t rings) {
    std::unique_lock lock(mutex_);
    rung_.wait(lock, [&] { return rings_ > rings; });
  }

  // False if the deadline came first.
  bool wait_past(uint64_t rings, std::chrono::steady_clock::time_point deadline) {
    std::unique_lock lock(mutex_);
    return rung_.wait_until(lock, deadline, [&] { return rings_ > rings; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable rung_;
  uint64_t rings_ = 0;
};

}  // namespace anywarp

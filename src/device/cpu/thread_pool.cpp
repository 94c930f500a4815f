#include "device/cpu/thread_pool.h"

#include <pthread.h>

#include <utility>

#include "core/error.h"
#include "core/system.h"
#include "device/cpu/lookahead.h"

namespace anywarp {
namespace {

constexpr double kSpinSeconds = 500e-6;

// Spins for a bounded time. Yielding now and then keeps an oversubscribed machine moving.
template <class Ready>
bool spin_until(const Ready& ready) {
  const Stopwatch clock;
  do {
    for (int i = 0; i < 256; ++i) {
      if (ready()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
    std::this_thread::yield();
  } while (clock.seconds() < kSpinSeconds);
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { work(thread); });
  } catch (const std::system_error& error) {
    stop();
    throw Error(Status::kDevice, "Cannot start {} threads: {}. Ask for fewer with --threads.", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

bool ThreadPool::pin(int thread, const std::vector<int>& cpus) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  return pthread_setaffinity_np(workers_.at(thread - 1).native_handle(), sizeof set, &set) == 0;
}

void ThreadPool::run_erased(int64_t count, const void* task, Call call) {
  if (count <= 1 || workers_.empty()) {
    for (int64_t index = 0; index < count; ++index) call(task, index, 0);
    return;
  }
  task_ = task;
  call_ = call;
  count_ = count;
  unfinished_ = count;
  unclaimed_ = count;
  if (sleepers_ > 0) {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  drain(0);
  // Waits for tasks, not for threads: a worker that the system has put aside holds nobody up.
  while (!spin_until([this] { return unfinished_ == 0; })) std::this_thread::sleep_for(std::chrono::microseconds(20));
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::drain(int thread) {
  int64_t finished = 0;
  for (int64_t left = unclaimed_--; left > 0; left = unclaimed_--, ++finished) {
    try {
      call_(task_, count_ - left, thread);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
  }
  if (finished > 0) unfinished_ -= finished;
}

void ThreadPool::work(int thread) {
  const auto called = [this] { return unclaimed_ > 0 || stopping_; };
  Lookahead& expected = Lookahead::while_idle();
  while (!stopping_) {
    while (!called() && expected.fetch_some()) {
    }
    if (!spin_until(called)) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, called);
      --sleepers_;
    }
    drain(thread);
  }
}

}  // namespace anywarp

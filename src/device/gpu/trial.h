// Remembers, across processes, what a card was being tried with when a process crashed or hung.
#pragma once

#include <future>
#include <mutex>

#include "core/system.h"

namespace anywarp {

// While it lives, the file `note` says that a trial is under way. A process that dies leaves the file behind.
// What earlier deaths have left there stays, as one note may serve several steps. An empty path notes nothing.
class Trial {
 public:
  explicit Trial(const fs::path& note);
  ~Trial();
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  // Leaves the note behind, as a crash would.
  void remember_as_crash();

  // Why that trial should not be made now, as sentences; empty if nothing speaks against it.
  // A crash counts until the note is deleted. A hang looks much like a slow start that someone stopped, so it counts
  // for an hour, and for eight times as long with each repeat. A process that was killed counts only the second time.
  static std::string objection(const fs::path& note);

 private:
  std::unique_lock<std::mutex> turn_;  // signal handlers belong to the whole process
  fs::path note_;
  int file_ = -1;
  int64_t earlier_letters_ = 0;
  bool crashed_ = false;
  std::promise<void> finished_;
  std::future<void> watchdog_;
};

}  // namespace anywarp

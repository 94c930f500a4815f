#pragma once

#include <cstdint>
#include <mutex>
#include <set>
#include <span>

namespace anywarp {

// Tells an event loop which requests have news. Its descriptor is readable while there are tags to take.
class Watcher {
 public:
  Watcher();
  ~Watcher();
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  int descriptor() const { return descriptor_; }
  void notify(uint64_t tag);
  size_t take(std::span<uint64_t> tags);

 private:
  const int descriptor_;
  std::mutex mutex_;
  std::set<uint64_t> tags_;
};

}  // namespace anywarp

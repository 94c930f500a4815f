// The ranks of one model, as their hosts see each other.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "core/error.h"

namespace anywarp {

class Link;

// All ranks make the same calls in the same order, each from one thread at a time. A call that has waited for
// timeout() throws, and after a failure so does every other.
class Peers {
 public:
  virtual ~Peers() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }
  double timeout() const { return timeout_; }  // seconds, as ANYWARP_RANK_TIMEOUT says
  // How often an idle rank must show that it lives.
  double heartbeat_seconds() const { return timeout_ < 4 ? timeout_ / 4 : 1; }

  // The memory of these two must stay valid for as long as any rank runs. Only rank 0 gets, and needs, `all`.
  virtual void sum(std::span<float> values) = 0;
  virtual void gather(std::span<const float> own, float* all) = 0;

  // Gives the others rank 0's words.
  virtual void broadcast(std::vector<int32_t>& words) = 0;

  // Every rank's value.
  template <class T>
  std::vector<T> exchange(const T& own) {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<T> all(size_);
    all_gather(std::as_bytes(std::span(&own, 1)), reinterpret_cast<std::byte*>(all.data()));
    return all;
  }

  // Calls `work`, which may take any time, and waits for the other ranks' too. If one throws, all do.
  void together(const std::function<void()>& work);

  // Divides the ranks into groups of consecutive ones, and returns this one's. All groups share one failure.
  virtual std::unique_ptr<Peers> split(int group_size) = 0;

  // Joins ranks 0, stride, 2 x stride and so on into a ring. The others get null. It must not outlive these peers.
  virtual std::unique_ptr<Link> ring(int stride) = 0;

  // These three may be called from any thread. The first failure is kept, and ranks of one process share it.
  void fail(const Error& error);
  std::optional<Error> failure() const;
  void check() const;

  Error timed_out(std::string_view what) const;

  // Polls until `ready`. `late` names who is awaited.
  void await(const std::function<bool()>& ready, const std::function<std::string()>& late);

 protected:
  struct Failure {
    std::mutex mutex;
    std::optional<Error> error;
    std::atomic<bool> happened = false;
  };

  // Messages number the ranks from `first`, as they were before any split().
  Peers(int rank, int size, std::shared_ptr<Failure> failure, int first);

  const std::shared_ptr<Failure>& shared_failure() const { return failure_; }
  int first() const { return first_; }

 private:
  virtual void all_gather(std::span<const std::byte> own, std::byte* all) = 0;

  int rank_;
  int size_;
  int first_;
  double timeout_;
  std::shared_ptr<Failure> failure_;
};

// For ranks that are threads of this process.
std::vector<std::unique_ptr<Peers>> thread_peers(int size);

// As aw_mpi describes them.
struct MpiHandles {
  std::string library;
  uintptr_t communicator = 0;
  uintptr_t byte_type = 0;
  uintptr_t float_type = 0;
  uintptr_t sum = 0;
};

std::unique_ptr<Peers> mpi_peers(const MpiHandles& handles);

}  // namespace anywarp

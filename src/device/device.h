#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "device/cpu/host.h"

namespace anywarp {

// A point in a device's queue that the host can wait for.
class Event {
 public:
  virtual ~Event() = default;
  virtual void record() = 0;
  virtual void wait() = 0;  // returns at once if never recorded
};

// An event that other streams can wait for too, and that notes the time at which it was reached.
class TimedEvent : public Event {
 public:
  virtual void hold_queue() = 0;                              // what is queued from now on waits for it
  virtual double seconds_since(const TimedEvent& start) = 0;  // both are of one device, and have been reached
};

// Memory and one in-order queue of work. One thread uses it at a time.
class Device {
 public:
  virtual ~Device() = default;

  const std::string& id() const { return id_; }      // "cpu", "nvidia:0", "sim:gfx928"
  const std::string& name() const { return name_; }  // for people: "NVIDIA H100 80GB HBM3"
  virtual bool is_gpu() const = 0;
  virtual MemoryInfo memory() = 0;

  // At least 256-byte aligned, with any content. Releasing waits for queued work.
  virtual void* allocate(int64_t bytes) = 0;
  virtual void release(void* data, int64_t bytes) noexcept = 0;

  // Pinned host memory. Queued copies use it in the background, so leave it alone until they are done.
  virtual std::shared_ptr<std::byte> allocate_staging(int64_t bytes) = 0;

  // Queued. Host memory that is not staging may be reused as soon as upload() returns. Read the result of download()
  // after synchronize().
  virtual void upload(void* to, const void* from, int64_t bytes) = 0;
  virtual void download(void* to, const void* from, int64_t bytes) = 0;
  virtual void zero(void* data, int64_t bytes) = 0;
  virtual void synchronize() = 0;
  virtual std::unique_ptr<Event> make_event() = 0;
  virtual std::unique_ptr<TimedEvent> make_timed_event() = 0;

  // Moves the queue to another stream, by the vendor's handle: one from make_stream(), which lasts as long as the
  // device, or another library's. Null is the vendor's default stream, which is not the one that a device starts on.
  virtual void use_stream(void* /*stream*/) {}
  virtual void* make_stream() { return nullptr; }

  // Queues `work`, which must queue the very same ops whenever `key` is the same. A GPU replays them as a graph.
  virtual void replay(uint64_t /*key*/, const std::function<void()>& work) { work(); }

  // Keeps at most `count` graphs, at least 1. The least recently used go first, which waits for the queue.
  virtual void limit_graphs(int /*count*/) {}

  // Calls `work`, which may wait for the device. Inside replay(), it is kept and called at this point of every replay.
  // A dry run calls it too, since the ops in it need scratch as well.
  virtual void host_callback(const std::function<void()>& work) { work(); }

  // Calls `work`: host code that reads or writes tensors, or waits for others. A dry run skips it.
  template <class Work>
  void execute(const Work& work) {
    if (!in_dry_run_) work();
  }

  // Calls `work` while the device skips all that it is given: launches, copies, zeroing, waits and execute(). That
  // finds which kernels and how much scratch the ops need, before any memory exists. Ops do not test for it.
  void dry_run(const std::function<void()>& work);
  // For the devices themselves, and for what measures its size by dry run: Workspace and Staging.
  bool in_dry_run() const { return in_dry_run_; }

  // Compiles and loads the kernels that dry runs noted, while `meanwhile` runs on this thread.
  virtual void prepare_kernels(const std::function<void()>& meanwhile) { meanwhile(); }

 protected:
  Device(std::string id, std::string name) : id_(std::move(id)), name_(std::move(name)) {}

 private:
  std::string id_;
  std::string name_;
  bool in_dry_run_ = false;
};

}  // namespace anywarp

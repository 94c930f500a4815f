// A device as arrays use it: one for the whole process, shared by its threads, with streams and a cache of memory.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "tensor/tensor.h"

namespace anywarp::arrays {

class ArrayDevice;

// Never destroyed, but used again once it is freed. So anything may keep a pointer to one.
struct Stream {
  ArrayDevice* device = nullptr;
  void* handle = nullptr;  // the vendor's
  int64_t last_turn = 0;
  bool freed = false;
};

class ArrayDevice {
 public:
  // By any name that open_device() takes.
  static ArrayDevice& open(const std::string& name);

  explicit ArrayDevice(std::unique_ptr<Device> device);

  // While one lives, the thread has the device to itself, and what it queues goes to one stream. Only the host's
  // turn may be taken inside another.
  class Turn {
   public:
    explicit Turn(ArrayDevice& device) : Turn(device, device.current_stream()) {}
    Turn(ArrayDevice& device, Stream* stream);
    ~Turn();

   private:
    std::lock_guard<std::mutex> lock_;
    ArrayDevice* outer_;
  };

  Device& device() const { return *device_; }

  // The one whose turn the calling thread has.
  static ArrayDevice& in_turn();

  // ---- Outside a turn. A null stream is the default one ----

  Stream* current_stream() const;
  void set_current_stream(Stream* stream);
  Stream* make_stream();
  void free_stream(Stream* stream);
  void synchronize();

  // Later work on the stream with that handle waits for what is on `stream` now.
  void precede(Stream* stream, void* handle);

  // Later work on `stream` waits for what is on the stream with that handle now.
  void follow(Stream* stream, void* handle);

  // Notes that another library may use this block, on the stream that it named to precede().
  void lend(void* data);

  // Another library's memory. `give_back` is called when the result dies, once no work of ours can overtake that
  // library's next use of it.
  std::shared_ptr<std::byte> borrow(std::byte* data, std::function<void()> give_back);

  // ---- In a turn ----

  // From the cache. It may be dropped at any time and on any thread, also while work that uses it is queued.
  std::shared_ptr<std::byte> allocate(int64_t bytes);
  void empty_cache();

  struct Usage {
    int64_t used = 0;
    int64_t cached = 0;
  };
  Usage usage();

  bool has_float64();

 private:
  struct Block {
    std::byte* data;
    std::vector<Stream*> users;  // the streams, besides its own, whose queued work may still use it
  };
  using Shelf = std::pair<Stream*, int64_t>;  // a block's own stream, and its size

  Stream& checked(Stream* stream);
  void order(void* earlier, void* later);
  std::vector<Stream*> used_since(int64_t turn, const Stream* except);
  void release_retired();
  std::byte* reuse(const Shelf& shelf);
  std::byte* allocate_fresh(int64_t bytes);

  std::unique_ptr<Device> device_;
  std::mutex turn_mutex_;
  Stream* active_ = nullptr;
  std::unique_ptr<TimedEvent> marker_;
  std::optional<bool> has_float64_;

  std::mutex books_mutex_;  // for what follows. Nothing waits for the device while holding it
  std::deque<Stream> streams_;
  int64_t turn_ = 0;
  std::map<Shelf, std::vector<Block>> cache_;
  Usage usage_;

  // Another library works on a stream of its own. That may be destroyed at any time, so we cannot wait for it later.
  bool has_foreign_streams_ = false;
  std::set<void*> lent_;
  std::vector<std::pair<std::byte*, int64_t>>
      retired_;  // lent blocks that such a stream may still use, and their sizes
};

// Dense and row-major, with any content, on the device whose turn it is.
Tensor empty(DType dtype, const Shape& shape);

// The number of elements. Throws if a size is negative, or if no memory could hold them.
int64_t checked_count(const Shape& shape);

}  // namespace anywarp::arrays

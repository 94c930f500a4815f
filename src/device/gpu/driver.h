#pragma once

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "device/device.h"
#include "device/gpu/kernel.h"
#include "device/gpu/tensor_map.h"

namespace anywarp {

// out (+)= x weight^T with float32 sums. All are row-major; x and weight have `stride` elements a row.
struct BlasProduct {
  void* out;  // [tokens, rows]
  const void* x;
  const void* weight;
  DType out_dtype;  // float32, or `dtype`
  DType dtype;
  int tokens;
  int rows;
  int stride;
  bool accumulate;
};

// A tensor of bytes, and the tiles of it that a kernel's bulk copies take. The innermost axis comes first.
struct TensorTiling {
  const void* data;  // it and the strides are multiples of 16
  std::array<int64_t, 4> sizes;
  std::array<int64_t, 3> strides;  // of the outer axes
  std::array<int64_t, 4> tile;     // each at most 256
  bool swizzled = false;           // for a tile that is 128 bytes wide
};

// Copies to a card beside its queue, where the vendor's library can.
class Uploader {
 public:
  struct Copy {
    void* to;
    const void* from;  // must stay as it is
    int64_t bytes;
  };

  virtual ~Uploader() = default;

  // They start when the work queued so far is done.
  virtual void start(const std::vector<Copy>& copies) = 0;

  // What is queued from now on waits for them.
  virtual void join() = 0;
};

// A card and one queue on it: a vendor's library, or the simulator. The calls mean what Device's do.
class Driver {
 public:
  // Queues a loaded kernel. `arguments` is its one struct.
  using Launcher = std::function<void(Grid grid, const void* arguments, size_t bytes)>;
  // Queues a recorded run of launches.
  using Graph = std::function<void()>;

  virtual ~Driver() = default;

  virtual MemoryInfo memory() = 0;
  virtual void* allocate(int64_t bytes) = 0;
  virtual void release(void* data) noexcept = 0;
  virtual std::shared_ptr<std::byte> allocate_staging(int64_t bytes) = 0;
  virtual void upload(void* to, const void* from, int64_t bytes) = 0;
  virtual void download(void* to, const void* from, int64_t bytes) = 0;
  virtual void zero(void* data, int64_t bytes) = 0;
  virtual void synchronize() = 0;
  virtual std::unique_ptr<Event> make_event() = 0;
  virtual std::unique_ptr<TimedEvent> make_timed_event() = 0;
  virtual void use_stream(void* stream) = 0;
  virtual void* make_stream() = 0;
  virtual std::unique_ptr<Uploader> make_uploader() = 0;

  // Makes the card the thread's current one, and gives the vendor's handle of its queue. The simulator has none.
  virtual void* native_stream() { return nullptr; }

  // Makes copies from this memory of the host fast, while the result lives. Null if the driver will not.
  virtual std::shared_ptr<void> pin(void* data, int64_t bytes) = 0;

  virtual Launcher load(const Kernel& kernel, const std::string& binary) = 0;

  // Only if the target has the feature.
  virtual void set_early_launch(bool /*on*/) {}  // for kernels compiled with it
  virtual void begin_recording() = 0;
  virtual Graph end_recording() = 0;
  virtual void abandon_recording() noexcept = 0;
  virtual std::shared_ptr<std::byte> allocate_mapped(int64_t bytes) = 0;  // staging, at the same address for kernels
  virtual void multiply(const BlasProduct& product) = 0;
  virtual TensorMap map_tensor(const TensorTiling& tiling) = 0;
};

}  // namespace anywarp

#include "device/cpu/cpu_device.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "core/error.h"
#include "core/system.h"

namespace anywarp {
namespace {

constexpr int64_t kHugePage = 2 << 20;
constexpr size_t kAlignment = 256;

struct DoneEvent final : TimedEvent {
  void record() override { clock = {}; }
  void wait() override {}
  void hold_queue() override {}
  double seconds_since(const TimedEvent& start) override {
    return clock.started_after(static_cast<const DoneEvent&>(start).clock);
  }

  Stopwatch clock;
};

}  // namespace

CpuDevice::CpuDevice(int threads, Isa isa) : Device("cpu", processor_name()), isa_(isa), pool_(threads) {}

// Large blocks are mapped: a cache then costs memory only as it fills, and weights stream from huge pages.
void* CpuDevice::allocate(int64_t bytes) {
  void* data = nullptr;
  if (bytes < kHugePage) {
    if (posix_memalign(&data, kAlignment, bytes) == 0) return data;
  } else {
    data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data != MAP_FAILED) {
      madvise(data, bytes, MADV_HUGEPAGE);
      return data;
    }
  }
  throw Error(Status::kOutOfMemory, "The host refused {} of memory. Lower --max-model-len, or raise `ulimit -v`.",
              Bytes(bytes));
}

void CpuDevice::release(void* data, int64_t bytes) noexcept {
  if (bytes < kHugePage) {
    std::free(data);
  } else {
    munmap(data, bytes);
  }
}

std::shared_ptr<std::byte> CpuDevice::allocate_staging(int64_t bytes) {
  return {static_cast<std::byte*>(allocate(bytes)), [this, bytes](std::byte* data) { release(data, bytes); }};
}

void CpuDevice::upload(void* to, const void* from, int64_t bytes) {
  if (bytes > 0 && !in_dry_run()) std::memcpy(to, from, bytes);
}

void CpuDevice::zero(void* data, int64_t bytes) {
  if (bytes > 0 && !in_dry_run()) std::memset(data, 0, bytes);
}

std::unique_ptr<TimedEvent> CpuDevice::make_timed_event() { return std::make_unique<DoneEvent>(); }

}  // namespace anywarp

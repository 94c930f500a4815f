#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "device/sim/fiber.h"
#include "device/sim/memory.h"
#include "device/sim/module.h"
#include "device/sim/profiles.h"

namespace anywarp::sim {

struct Launch {
  int64_t number;  // counts from 1 on each simulator
  const Function* function;
  const void* arguments;
  Index grid;
  int threads;
  int shared_bytes;  // dynamic
};

// Runs the threads of one block at a time as fibers. Each warp runs as far ahead as the barriers let it, and warps and
// lanes take their turns in an order that changes from block to block. So a missing barrier gives a wrong result here
// even if it rarely would on a card.
class BlockRunner {
 public:
  BlockRunner(const Profile& profile, const Buffers& global);

  // Empty, or what the block did wrong. One runner belongs to one host thread during a launch.
  std::string run(const Launch& launch, int64_t block);

 private:
  struct PendingCopy {
    void* to;
    const void* from;
    int group;
  };

  struct PendingProduct {
    void (*finish)(const void*);
    int group;
    alignas(8) std::array<std::byte, kProductBytes> product;
  };

  struct Fiber {
    Context context = nullptr;
    Fiber* next = nullptr;  // the next lane to run; after the last, the scheduler
    unsigned thread = 0;
    Wait waits_for = kBarrier;
    int committed_groups = 0;
    std::vector<PendingCopy> copies;
    int committed_products = 0;
    std::vector<PendingProduct> products;
  };

  struct OwnedCore : Core {
    BlockRunner* runner;
  };

  static BlockRunner& of(Core* core) { return *static_cast<OwnedCore*>(core)->runner; }

  // These run on a fiber.
  static void fiber_body();
  static void wait(Core* core, Wait reason);
  static void check(Core* core, Address address, Address bytes, bool writes);
  static void copy_async(Core* core, void* to, const void* from);
  static void await_copies(Core* core, int groups_left);
  static void start_product(Core* core, void (*finish)(const void*), const void* product, Address bytes);
  static void await_products(Core* core, int groups_left);
  static void fail(Core* core, const char* reason);
  bool owns(Address address, Address bytes, bool writes);
  void switch_to(Fiber& next);

  void start_launch(const Launch& launch);
  void start_threads(uint64_t order);
  void run_signalled_warps();
  void run_warp(Fiber& first);
  void run_diverging_warp(std::span<Fiber> lanes);

  const int lanes_;
  const Buffers& global_;
  std::shared_ptr<std::byte> arena_;
  OwnedCore* core_;
  Buffers own_memory_;
  std::byte* dynamic_shared_;
  std::span<std::byte> static_shared_;
  Launch launch_{};

  std::vector<Fiber> fibers_;  // in the order in which they run
  Fiber scheduler_;
  Fiber* current_ = &scheduler_;
  std::array<int, kWaits> waiting_{};  // lanes of the running warp
  const char* failure_ = nullptr;
  int failed_thread_ = -1;
  // Two sets: a lane fills the next while slower ones still read the last.
  alignas(64) char slots_[2][kMaxLanes][kSlotBytes] = {};
};

}  // namespace anywarp::sim

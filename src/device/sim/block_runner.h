#pragma once

#include <array>
#include <memory>
#include <vector>

#include "device/sim/abi.h"
#include "device/sim/fiber.h"

namespace anywarp::sim {

constexpr int kMaxThreads = 1024;
constexpr int kMaxWarpSize = 64;
constexpr int kPoison = 0xff;  // a NaN in every float type

struct Block {
  Entry entry;
  const void* arguments;
  Index index;
  Index grid_size;
  int threads;
  int warp_size;
  bool backwards;  // the order of warps and lanes
};

// Runs the threads of one block as fibers. Each warp runs as far ahead as the barriers let it, so a missing barrier
// gives a wrong result here even if it rarely would on a card.
class BlockRunner {
 public:
  BlockRunner();

  // Null, or what the block did wrong.
  const char* run(const Block& block);

 private:
  enum class State { kReady, kAtExchange, kAtBarrier, kDone };

  struct PendingCopy {
    void* to;
    const void* from;
    int group;
  };

  struct Fiber : Thread {
    BlockRunner* runner;
    Context context;
    State state;
    std::vector<PendingCopy> copies;
    int committed_groups;
  };

  static void fiber_body();
  static void suspend(Thread* thread, State state);
  static const char* exchange(Thread* thread, const void* mine, int bytes);
  static void copy_async(Thread* thread, void* to, const void* from);
  static void await_copies(Thread* thread, int groups_left);
  static void fail(Thread* thread, const char* reason);

  void run_warp(int first);
  int count(int first, int threads, State state) const;

  std::shared_ptr<std::byte> stacks_;
  std::vector<Fiber> fibers_;
  Block block_{};
  Context scheduler_ = nullptr;
  const char* failure_ = nullptr;
  // Two sets: a lane fills the next while slower ones still read the last.
  alignas(64) std::array<std::array<char, size_t{kMaxWarpSize} * kExchangeBytes>, 2> slots_{};
  int round_ = 0;
};

}  // namespace anywarp::sim

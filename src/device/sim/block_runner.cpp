#include "device/sim/block_runner.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <new>

namespace anywarp::sim {
namespace {

// Not a multiple of the page size, so that the stacks' tops do not all fall into the same cache sets.
constexpr size_t kStackBytes = (64 << 10) + 320;
constexpr size_t kCopyBytes = 16;

thread_local Thread* starting = nullptr;

std::shared_ptr<std::byte> map_stacks() {
  constexpr size_t kBytes = kStackBytes * kMaxThreads;
  void* stacks = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (stacks == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<std::byte*>(stacks), [](std::byte* mapped) { munmap(mapped, kBytes); }};
}

}  // namespace

BlockRunner::BlockRunner() : stacks_(map_stacks()), fibers_(kMaxThreads) {
  for (Fiber& fiber : fibers_) {
    fiber.runner = this;
    fiber.barrier = [](Thread* thread) { suspend(thread, State::kAtBarrier); };
    fiber.exchange = exchange;
    fiber.copy_async = copy_async;
    fiber.commit_copies = [](Thread* thread) { ++static_cast<Fiber*>(thread)->committed_groups; };
    fiber.await_copies = await_copies;
    fiber.fail = fail;
  }
}

const char* BlockRunner::run(const Block& block) {
  block_ = block;
  failure_ = nullptr;
  for (int i = 0; i < block.threads; ++i) {
    Fiber& fiber = fibers_[i];
    fiber.index = {static_cast<unsigned>(i), 0, 0};
    fiber.block = block.index;
    fiber.block_size = {static_cast<unsigned>(block.threads), 1, 1};
    fiber.grid_size = block.grid_size;
    fiber.context = make_context(stacks_.get() + (i + 1) * kStackBytes, fiber_body);
    fiber.state = State::kReady;
    fiber.copies.clear();
    fiber.committed_groups = 0;
  }
  while (true) {
    for (int first = 0; first < block.threads && failure_ == nullptr; first += block.warp_size)
      run_warp(block.backwards ? block.threads - block.warp_size - first : first);
    const int done = count(0, block.threads, State::kDone);
    if (failure_ != nullptr || done == block.threads) return failure_;
    if (done > 0) return "has a barrier that not all threads reach";
    for (int i = 0; i < block.threads; ++i) fibers_[i].state = State::kReady;
  }
}

void BlockRunner::run_warp(int first) {
  const int lanes = block_.warp_size;
  while (true) {
    for (int i = 0; i < lanes && failure_ == nullptr; ++i) {
      Fiber& fiber = fibers_[first + (block_.backwards ? lanes - 1 - i : i)];
      starting = &fiber;
      aw_switch_context(&scheduler_, fiber.context);
    }
    const int exchanging = count(first, lanes, State::kAtExchange);
    if (failure_ != nullptr || exchanging == 0) return;
    if (exchanging < lanes) {
      failure_ = "has a shuffle or matrix instruction that not all lanes reach";
      return;
    }
    round_ ^= 1;
  }
}

int BlockRunner::count(int first, int threads, State state) const {
  const auto begin = fibers_.begin() + first;
  return static_cast<int>(
      std::count_if(begin, begin + threads, [&](const Fiber& fiber) { return fiber.state == state; }));
}

void BlockRunner::fiber_body() {
  auto* const fiber = static_cast<Fiber*>(starting);
  fiber->runner->block_.entry(fiber, fiber->runner->block_.arguments);
  suspend(fiber, State::kDone);
}

void BlockRunner::suspend(Thread* thread, State state) {
  auto* const fiber = static_cast<Fiber*>(thread);
  fiber->state = state;
  aw_switch_context(&fiber->context, fiber->runner->scheduler_);
}

const char* BlockRunner::exchange(Thread* thread, const void* mine, int bytes) {
  BlockRunner& runner = *static_cast<Fiber*>(thread)->runner;
  char* slots = runner.slots_[runner.round_].data();
  std::memcpy(slots + size_t{thread->index.x & (runner.block_.warp_size - 1)} * kExchangeBytes, mine, bytes);
  suspend(thread, State::kAtExchange);
  return slots;
}

void BlockRunner::copy_async(Thread* thread, void* to, const void* from) {
  auto* const fiber = static_cast<Fiber*>(thread);
  if ((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % kCopyBytes != 0)
    fail(thread, "made a misaligned copy");
  std::memset(to, kPoison, kCopyBytes);  // until it is awaited, neither the old nor the new content can be trusted
  fiber->copies.push_back({to, from, fiber->committed_groups});
}

void BlockRunner::await_copies(Thread* thread, int groups_left) {
  auto* const fiber = static_cast<Fiber*>(thread);
  auto copy = fiber->copies.begin();
  for (; copy != fiber->copies.end() && copy->group < fiber->committed_groups - groups_left; ++copy) {
    if (copy->from == nullptr) {
      std::memset(copy->to, 0, kCopyBytes);
    } else {
      std::memcpy(copy->to, copy->from, kCopyBytes);
    }
  }
  fiber->copies.erase(fiber->copies.begin(), copy);
}

void BlockRunner::fail(Thread* thread, const char* reason) {
  static_cast<Fiber*>(thread)->runner->failure_ = reason;
  suspend(thread, State::kDone);
}

}  // namespace anywarp::sim

#include "device/sim/block_runner.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "core/format.h"
#include "device/sim/tile_product.h"

namespace anywarp::sim {
namespace {

// Not a multiple of the page size, so that the stacks' tops do not all fall into the same cache sets.
constexpr size_t kStackPitch = kStackBytes + 832;
constexpr size_t kCopyBytes = 16;

// Room for the Core, then a stack for each thread.
std::shared_ptr<std::byte> map_arena(int threads) {
  const size_t bytes = kArenaBytes + kStackPitch * (threads + 2);
  void* mapped = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const std::shared_ptr<void> owner(mapped, [bytes](void* start) { munmap(start, bytes); });
  std::byte* arena = static_cast<std::byte*>(mapped) + -reinterpret_cast<Address>(mapped) % kArenaBytes;
  if (mprotect(arena, bytes - kArenaBytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  madvise(arena, bytes - kArenaBytes, MADV_NOHUGEPAGE);  // only the top of each stack is ever touched
  return {owner, arena};
}

uint64_t scrambled(uint64_t value) {
  value *= 0x9e3779b97f4a7c15;
  return (value ^ value >> 29) * 0xbf58476d1ce4e5b9 >> 32;
}

}  // namespace

// A fiber ends without returning, so AddressSanitizer's marks around its last frames would stay on the stack and
// trip the next fiber there.
#define AW_MAY_NOT_RETURN __attribute__((no_sanitize("address")))

BlockRunner::BlockRunner(const Profile& profile, const Buffers& global)
    : lanes_(profile.lanes),
      global_(global),
      arena_(map_arena(profile.max_threads)),
      core_(new (arena_.get()) OwnedCore{}),
      dynamic_shared_(own_memory_.allocate(profile.shared_bytes)),
      fibers_(profile.max_threads) {
  static_assert(sizeof(OwnedCore) <= kStackPitch);
  core_->runner = this;
  core_->slots = slots_[0];
  core_->wait = wait;
  core_->check = check;
  core_->copy_async = copy_async;
  core_->commit_copies = [](Core* core) { ++of(core).current_->committed_groups; };
  core_->await_copies = await_copies;
  core_->start_product = start_product;
  core_->commit_products = [](Core* core) { ++of(core).current_->committed_products; };
  core_->await_products = await_products;
  core_->fail = fail;
}

std::string BlockRunner::run(const Launch& launch, int64_t block) {
  if (launch.number != launch_.number) start_launch(launch);
  const Index grid = launch.grid;
  core_->block = {static_cast<unsigned>(block % grid.x), static_cast<unsigned>(block / grid.x % grid.y),
                  static_cast<unsigned>(block / grid.x / grid.y)};
  std::memset(dynamic_shared_, kPoison, launch.shared_bytes);
  std::memset(static_shared_.data(), kPoison, static_shared_.size());
  launch.function->module->bind(dynamic_shared_);
  start_threads(scrambled(launch.number) + block);

  const bool may_diverge = launch.function->may_diverge;
  failure_ = nullptr;
  failed_thread_ = -1;
  while (failure_ == nullptr) {
    int first = 0;
    for (; first < launch.threads && failure_ == nullptr; first += lanes_)
      may_diverge ? run_diverging_warp(std::span(fibers_).subspan(first, lanes_)) : run_warp(fibers_[first]);
    run_signalled_warps();
    if (failure_ != nullptr) break;
    const auto ended = std::ranges::count(std::span(fibers_).first(first), kEnd, &Fiber::waits_for);
    if (ended == first) return {};
    if (ended > 0 && !may_diverge) failure_ = "has a barrier that not all threads reach";
  }
  return format("{} (block {}, {}, {}{})", failure_, core_->block.x, core_->block.y, core_->block.z,
                failed_thread_ < 0 ? "" : format("; thread {}", failed_thread_));
}

void BlockRunner::start_launch(const Launch& launch) {
  launch_ = launch;
  core_->block_size = {static_cast<unsigned>(launch.threads), 1, 1};
  core_->grid_size = launch.grid;
  std::ranges::fill(core_->recent, Range{});
  static_shared_ = launch.function->module->thread_storage();
}

// The lowest bit of `order` turns the order round, so of any two threads each goes first in one of two neighbouring
// blocks. The other bits choose the warp and the lane to start from.
void BlockRunner::start_threads(uint64_t order) {
  const int warps = (launch_.threads + lanes_ - 1) / lanes_;
  const bool backwards = order % 2 == 1;
  const uint64_t shift = scrambled(order / 2);
  Fiber* fiber = fibers_.data();
  for (int turn = 0; turn < warps; ++turn) {
    const uint64_t warp = (shift / kMaxLanes + (backwards ? warps - 1 - turn : turn)) % warps;
    for (int i = 0; i < lanes_; ++i, ++fiber) {
      fiber->thread = warp * lanes_ + ((shift + (backwards ? lanes_ - 1 - i : i)) & (lanes_ - 1));
      fiber->context = make_context(arena_.get() + (fiber - fibers_.data() + 2) * kStackPitch, fiber_body);
      fiber->next = i + 1 < lanes_ ? fiber + 1 : &scheduler_;
      fiber->waits_for = static_cast<int>(fiber->thread) < launch_.threads ? kBarrier : kEnd;
      fiber->committed_groups = 0;
      fiber->copies.clear();
      fiber->committed_products = 0;
      fiber->products.clear();
    }
  }
}

// Until no warp waits for another's signal.
void BlockRunner::run_signalled_warps() {
  for (bool waits = true; waits && failure_ == nullptr;) {
    const unsigned signals = core_->signals;
    waits = false;
    for (int first = 0; first < launch_.threads && failure_ == nullptr; first += lanes_) {
      if (fibers_[first].waits_for == kSignal) run_warp(fibers_[first]);
      waits = waits || fibers_[first].waits_for == kSignal;
    }
    if (waits && failure_ == nullptr && core_->signals == signals) failure_ = "waits for a signal that never comes";
  }
}

// Until every lane is at a barrier, waits for a signal, or has ended.
void BlockRunner::run_warp(Fiber& first) {
  core_->exchanging = ~Address{0};
  while (true) {
    waiting_ = {};
    switch_to(first);
    if (failure_ != nullptr || waiting_[kBarrier] + waiting_[kEnd] == lanes_ || waiting_[kSignal] == lanes_) return;
    if (waiting_[kFloat16Product] == lanes_ || waiting_[kBFloat16Product] == lanes_) {
      multiply_tiles(core_->tiles, waiting_[kBFloat16Product] > 0);
    } else if (waiting_[kInt8Product] == lanes_) {
      multiply_byte_tiles(core_->tiles);
    } else if (waiting_[kExchange] < lanes_) {
      failure_ = "has a shuffle or matrix instruction that not all lanes reach";
      return;
    }
    core_->slots = slots_[core_->slots == slots_[0] ? 1 : 0];
  }
}

// The lanes at the barrier go on, and then those at a shuffle, for as long as there are any.
void BlockRunner::run_diverging_warp(std::span<Fiber> lanes) {
  for (Wait released = kBarrier; failure_ == nullptr; released = kExchange) {
    Fiber* first = &scheduler_;
    core_->exchanging = 0;
    for (Fiber& fiber : lanes) {
      if (fiber.waits_for != released) continue;
      fiber.next = std::exchange(first, &fiber);
      core_->exchanging |= Address{1} << fiber.thread % lanes_;
    }
    if (first == &scheduler_) break;
    switch_to(*first);
    core_->slots = slots_[core_->slots == slots_[0] ? 1 : 0];
  }
}

AW_MAY_NOT_RETURN void BlockRunner::switch_to(Fiber& next) {
  Fiber* const previous = current_;
  current_ = &next;
  core_->thread = next.thread;
  aw_switch_context(&previous->context, next.context);
}

AW_MAY_NOT_RETURN void BlockRunner::fiber_body() {
  auto* const frame = static_cast<std::byte*>(__builtin_frame_address(0));
  auto* const core = reinterpret_cast<Core*>(frame - reinterpret_cast<Address>(frame) % kArenaBytes);
  const Launch& launch = of(core).launch_;
  launch.function->entry.run(launch.arguments);
  wait(core, kEnd);
}

// One lane hands over to the next, which stands at the same call, so the host's branch predictor is rarely wrong.
AW_MAY_NOT_RETURN void BlockRunner::wait(Core* core, Wait reason) {
  BlockRunner& runner = of(core);
  ++runner.waiting_[reason];
  runner.current_->waits_for = reason;
  runner.switch_to(*runner.current_->next);
}

bool BlockRunner::owns(Address address, Address bytes, bool writes) {
  Range range = range_of(dynamic_shared_, launch_.shared_bytes);
  if (!contains(range, address, bytes)) range = range_of(static_shared_.data(), static_shared_.size());
  if (!contains(range, address, bytes)) range = global_.find(address, bytes).value_or(Range{});
  if (!contains(range, address, bytes))
    return (!writes || launch_.function->may_diverge) && contains(launch_.function->module->image(), address, bytes);
  core_->recent[(address >> kRecentShift) % kRecentRanges] = range;
  return true;
}

AW_MAY_NOT_RETURN void BlockRunner::check(Core* core, Address address, Address bytes, bool writes) {
  if (!of(core).owns(address, bytes, writes))
    fail(core, writes ? "wrote outside its buffers and shared memory" : "read outside its buffers and shared memory");
}

AW_MAY_NOT_RETURN void BlockRunner::copy_async(Core* core, void* to, const void* from) {
  if ((reinterpret_cast<Address>(to) | reinterpret_cast<Address>(from)) % kCopyBytes != 0)
    fail(core, "made a misaligned copy");
  std::memset(to, kPoison, kCopyBytes);  // until it is awaited, neither the old nor the new content can be trusted
  Fiber& fiber = *of(core).current_;
  fiber.copies.push_back({to, from, fiber.committed_groups});
}

void BlockRunner::await_copies(Core* core, int groups_left) {
  Fiber& fiber = *of(core).current_;
  auto copy = fiber.copies.begin();
  for (; copy != fiber.copies.end() && copy->group < fiber.committed_groups - groups_left; ++copy) {
    if (copy->from == nullptr) {
      std::memset(copy->to, 0, kCopyBytes);
    } else {
      std::memcpy(copy->to, copy->from, kCopyBytes);
    }
  }
  fiber.copies.erase(fiber.copies.begin(), copy);
}

void BlockRunner::start_product(Core* core, void (*finish)(const void*), const void* product, Address bytes) {
  Fiber& fiber = *of(core).current_;
  fiber.products.push_back({finish, fiber.committed_products, {}});
  std::memcpy(fiber.products.back().product.data(), product, bytes);
}

AW_MAY_NOT_RETURN void BlockRunner::await_products(Core* core, int groups_left) {
  Fiber& fiber = *of(core).current_;
  auto pending = fiber.products.begin();
  for (; pending != fiber.products.end() && pending->group < fiber.committed_products - groups_left; ++pending)
    pending->finish(pending->product.data());
  fiber.products.erase(fiber.products.begin(), pending);
}

AW_MAY_NOT_RETURN void BlockRunner::fail(Core* core, const char* reason) {
  BlockRunner& runner = of(core);
  runner.failure_ = reason;
  runner.failed_thread_ = static_cast<int>(core->thread);
  runner.switch_to(runner.scheduler_);
}

#undef AW_MAY_NOT_RETURN

}  // namespace anywarp::sim

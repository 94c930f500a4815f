// Ranks in one process read each other's memory, between two barriers.
#include <algorithm>
#include <condition_variable>
#include <deque>

#include "core/math.h"
#include "device/ranks/link.h"

namespace anywarp {
namespace {

// The receiver reads a payload where the sender left it.
class ThreadLink final : public Link {
 public:
  struct Mailbox {
    std::mutex mutex;
    std::condition_variable filled;
    std::deque<Parcel> parcels;
    std::atomic<bool> sender_vouches = true;
  };

  ThreadLink(Peers& peers, int previous, std::shared_ptr<Mailbox> own, std::shared_ptr<Mailbox> next)
      : Link(peers, previous), own_(std::move(own)), next_(std::move(next)) {}

  void send(Parcel parcel) override {
    {
      const std::lock_guard lock(next_->mutex);
      next_->parcels.push_back(std::move(parcel));
    }
    next_->filled.notify_one();
  }

  void vouch(bool alive) override { next_->sender_vouches = alive; }
  void close() override { send({}); }

 private:
  std::optional<Parcel> take() override {
    const std::lock_guard lock(own_->mutex);
    if (own_->parcels.empty()) return std::nullopt;
    Parcel parcel = std::move(own_->parcels.front());
    own_->parcels.pop_front();
    return parcel;
  }

  void pause(double /*waited*/) override {
    std::unique_lock lock(own_->mutex);
    own_->filled.wait_for(lock, std::chrono::milliseconds(50), [this] { return !own_->parcels.empty(); });
  }

  bool heard() override { return own_->sender_vouches; }

  const std::shared_ptr<Mailbox> own_;
  const std::shared_ptr<Mailbox> next_;
};

class ThreadPeers final : public Peers {
 public:
  struct alignas(128) Desk {
    std::atomic<uint64_t> barriers = 0;  // that the rank has reached
    float* floats = nullptr;
    std::vector<std::byte> bytes;
    std::vector<int32_t> words;
    std::shared_ptr<void> offered;
  };

  struct Room {
    std::vector<Desk> desks;
    std::shared_ptr<Failure> failure = std::make_shared<Failure>();
    int first = 0;
  };

  ThreadPeers(int rank, const std::shared_ptr<Room>& room)
      : Peers(rank, static_cast<int>(room->desks.size()), room->failure, room->first), room_(room) {}

  // Each rank sums a part for all, in the order of the ranks.
  void sum(std::span<float> values) override {
    constexpr int64_t kBlock = 64;
    desks()[rank()].floats = values.data();
    barrier();
    const int64_t part = round_up(ceil_div(std::ssize(values), size()), kBlock);
    const int64_t end = std::min(part * (rank() + 1), std::ssize(values));
    int64_t at = part * rank();
    for (; at + kBlock <= end; at += kBlock) sum_block<kBlock>(at);
    for (; at < end; ++at) sum_block<1>(at);
    barrier();
  }

  void gather(std::span<const float> own, float* all) override {
    desks()[rank()].floats = all;
    barrier();
    std::ranges::copy(own, desks()[0].floats + rank() * own.size());
    barrier();
  }

  void broadcast(std::vector<int32_t>& words) override {
    if (rank() == 0) desks()[0].words = words;
    barrier();
    if (rank() > 0) words = desks()[0].words;
    barrier();
  }

  std::unique_ptr<Peers> split(int group_size) override {
    const int leader = rank() - rank() % group_size;
    const auto room = std::make_shared<Room>(Room{std::vector<Desk>(group_size), shared_failure(), leader});
    return std::make_unique<ThreadPeers>(rank() - leader, offer(room, leader));
  }

  std::unique_ptr<Link> ring(int stride) override {
    const auto own = std::make_shared<ThreadLink::Mailbox>();
    const auto next = offer(own, (rank() + stride) % size());
    if (rank() % stride != 0) return nullptr;
    return std::make_unique<ThreadLink>(*this, (rank() + size() - stride) % size(), own, next);
  }

 private:
  // Every rank offers an object, and gets the one of the rank that it names.
  template <class T>
  std::shared_ptr<T> offer(const std::shared_ptr<T>& own, int wanted) {
    desks()[rank()].offered = own;
    barrier();
    std::shared_ptr<T> taken = std::static_pointer_cast<T>(desks()[wanted].offered);
    barrier();
    return taken;
  }

  void all_gather(std::span<const std::byte> own, std::byte* all) override {
    desks()[rank()].bytes.assign(own.begin(), own.end());
    barrier();
    for (const Desk& desk : desks()) all = std::ranges::copy(desk.bytes, all).out;
    barrier();
  }

  std::vector<Desk>& desks() { return room_->desks; }

  // Of a fixed size, which compilers turn into vectors.
  template <int kCount>
  void sum_block(int64_t at) {
    float sums[kCount] = {};
    for (const Desk& desk : desks()) {
      for (int i = 0; i < kCount; ++i) sums[i] += desk.floats[at + i];
    }
    for (const Desk& desk : desks()) std::copy_n(sums, kCount, desk.floats + at);
  }

  void barrier() {
    check();
    const uint64_t reached = ++desks()[rank()].barriers;
    for (const Desk& desk : desks()) {
      await([&desk, reached] { return desk.barriers >= reached; },
            [this, &desk] { return format("rank {}", first() + (&desk - desks().data())); });
    }
  }

  std::shared_ptr<Room> room_;
};

}  // namespace

std::vector<std::unique_ptr<Peers>> thread_peers(int size) {
  const auto room = std::make_shared<ThreadPeers::Room>();
  room->desks = std::vector<ThreadPeers::Desk>(size);
  std::vector<std::unique_ptr<Peers>> peers;
  peers.reserve(size);
  for (int rank = 0; rank < size; ++rank) peers.push_back(std::make_unique<ThreadPeers>(rank, room));
  return peers;
}

}  // namespace anywarp

// Names and numbers are those of nccl.h, which RCCL and both MCCLs keep.
#include "device/ranks/communicator.h"

#include <future>
#include <utility>

namespace anywarp {
namespace {

constexpr int kNcclFloat32 = 7;
constexpr int kNcclSum = 0;
constexpr std::chrono::duration<double> kWatchdogTick(0.1);
constexpr const char* kHostRemedy = "ANYWARP_COLLECTIVES=host does without it.";

}  // namespace

struct Communicator::Api {
  struct UniqueId {
    char bytes[128];
  };

  template <class Function>
  Function* find(const char* name, bool needed = true) const {
    void* const found = library.find(prefix + name);
    if (found == nullptr && needed)
      throw Error(Status::kDevice, "{} has no {}{}. {}", library.path().string(), prefix, name, kHostRemedy);
    return reinterpret_cast<Function*>(found);
  }

  void check(int status) const {
    if (status != 0)
      throw Error(Status::kDevice, "{} failed: {}. {}", library.path().string(), describe(status), kHostRemedy);
  }

  SharedLibrary library;
  std::string prefix;
  const char* (*describe)(int) = find<const char*(int)>("GetErrorString");
  int (*make_id)(UniqueId*) = find<int(UniqueId*)>("GetUniqueId");
  int (*join)(void**, int, UniqueId, int) = find<int(void**, int, UniqueId, int)>("CommInitRank");
  int (*destroy)(void*) = find<int(void*)>("CommDestroy");
  int (*abort)(void*) = find<int(void*)>("CommAbort", /*needed=*/false);
  using AllReduce = int(const void*, void*, size_t, int, int, void*, void*);
  AllReduce* all_reduce = find<AllReduce>("AllReduce");
  using AllGather = int(const void*, void*, size_t, int, void*, void*);
  AllGather* all_gather = find<AllGather>("AllGather");
};

std::optional<fs::path> Communicator::find_library(const Card& card) {
  return card.api->toolkit.library(card.api->vendor.collectives.libraries);
}

Communicator::Communicator(const fs::path& library, const Card& card, GpuDevice& device, Peers& peers, bool record)
    : api_(std::make_shared<Api>(
          Api{SharedLibrary(library, card.api->toolkit.folders()), card.api->vendor.collectives.prefix})),
      name_(library.filename()),
      device_(device),
      peers_(peers),
      record_(record) {
  Api::UniqueId id{};
  device.native_stream();  // which makes the card current
  peers.together([&] { api_->check(peers.rank() == 0 ? api_->make_id(&id) : 0); });
  id = peers.exchange(id)[0];
  // Joining cannot be interrupted, so it gets a thread that can be left behind.
  std::packaged_task<void*()> join([&device, api = api_, id, rank = peers.rank(), size = peers.size()] {
    device.native_stream();
    void* communicator = nullptr;
    api->check(api->join(&communicator, size, id, rank));
    return communicator;
  });
  std::future<void*> joined = join.get_future();
  std::thread(std::move(join)).detach();
  peers.together([&] {
    for (const Stopwatch clock; joined.wait_for(kWatchdogTick) != std::future_status::ready; peers.check()) {
      if (clock.seconds() > peers.timeout())
        throw Error(Status::kDevice, "{} did not connect the cards in {} s. {}", name_, peers.timeout(), kHostRemedy);
    }
    communicator_ = joined.get();
  });
  watchdog_ = std::thread([this] { watch(); });
}

// The library frees a communicator only when no graph holds its work.
Communicator::~Communicator() {
  {
    const std::lock_guard lock(closing_mutex_);
    closing_ = true;
  }
  closing_changed_.notify_all();
  device_.forget_graphs();
  watchdog_.join();
  if (!peers_.failure()) api_->destroy(communicator_);
}

void Communicator::queue(const std::function<int(void*, void*)>& call) {
  const auto work = [this, call] {
    void* const stream = device_.native_stream();
    const std::lock_guard lock(calling_);
    peers_.check();
    api_->check(call(communicator_, stream));
  };
  record_ ? work() : device_.host_callback(work);
}

void Communicator::sum(float* values, size_t count) {
  queue([=, this](void* communicator, void* stream) {
    return api_->all_reduce(values, values, count, kNcclFloat32, kNcclSum, communicator, stream);
  });
}

void Communicator::all_gather(float* all, const float* own, size_t count) {
  queue([=, this](void* communicator, void* stream) {
    return api_->all_gather(own, all, count, kNcclFloat32, communicator, stream);
  });
}

void Communicator::watched(const std::function<void()>& work) {
  peers_.check();
  ticks_ = 0;
  work();
  ticks_ = -1;
  peers_.check();  // aborted collectives leave wrong results
}

void Communicator::watch() {
  for (;;) {
    std::unique_lock lock(closing_mutex_);
    const bool closing = closing_changed_.wait_for(lock, kWatchdogTick, [this] { return closing_; });
    lock.unlock();
    if (int ticks = ticks_; ticks >= 0 && ticks_.compare_exchange_strong(ticks, ticks + 1) &&
                            ticks * kWatchdogTick.count() >= peers_.timeout())
      peers_.fail(peers_.timed_out(name_));
    if (std::unique_lock calling(calling_, std::try_to_lock); calling && peers_.failure() && api_->abort != nullptr) {
      void* const communicator = std::exchange(communicator_, nullptr);
      calling.unlock();
      api_->abort(communicator);
      return;
    }
    if (closing) return;
  }
}

}  // namespace anywarp

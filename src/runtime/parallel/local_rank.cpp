#include "runtime/parallel/local_rank.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "device/vendors/vendors.h"

namespace anywarp {
namespace {

struct Whereabouts {
  Label host;
  pid_t process;
  cpu_set_t cores;
};

}  // namespace

std::vector<Card> cards_of_kind(const std::string& kind, int wanted) {
  if (kind == "auto") return cards_for_auto(take_inventory().cards);
  if (!means_any_vendor(kind) && !is_vendor(kind)) return {};
  return take_inventory(means_any_vendor(kind) ? "" : kind, wanted - 1).cards;
}

Memories memories_for(Device& device, const LoadOptions& options) {
  if (!options.host_share) return {device.memory(), host_memory()};
  Memories own{device.is_gpu() ? device.memory() : *options.host_share, *options.host_share};
  if (has_unified_memory(device)) own.device.available = std::min(own.device.available, own.host.available);
  return own;
}

LocalRank::LocalRank(Peers& peers) : rank_(peers.rank()), ranks_(peers.size()) {
  Whereabouts own{.process = getpid()};
  gethostname(own.host.letters.data(), own.host.letters.size() - 1);
  sched_getaffinity(0, sizeof own.cores, &own.cores);
  host_ = own.host;
  const std::vector<Whereabouts> all = peers.exchange(own);
  for (int rank = 0; rank < ranks_; ++rank) {
    if (all[rank].host != host_) continue;
    ++on_host_;
    place_ += rank < rank_ ? 1 : 0;
    in_process_ += all[rank].process == own.process ? 1 : 0;
    on_cores_ += CPU_EQUAL(&all[rank].cores, &own.cores) ? 1 : 0;
  }
}

int LocalRank::threads(int asked) const {
  if (asked < 0) return asked;  // open_device() reports the error
  return std::max(asked > 0 ? asked / in_process_ : default_threads().threads / on_cores_, 1);
}

// A launcher may show each process only its own card.
std::string LocalRank::nth_card(const std::string& kind) const {
  const std::vector<Card> cards = cards_of_kind(kind, on_host_);
  if (cards.empty()) return kind;
  if (cards.size() == 1 && in_process_ == 1) return cards[0].id;
  if (std::ssize(cards) >= on_host_) return cards[place_].id;
  std::vector<std::string> shared(on_host_);
  for (int place = 0; place < on_host_; ++place) shared[place] = cards[place % cards.size()].id;
  throw Error(Status::kDevice,
              "{} ranks need as many cards, but {} has {}. Ask for fewer ranks, use --device cpu, or let "
              "ranks share cards with --device {}.",
              on_host_, host_.text(), cards.size(), join(shared, ","));
}

OpenedDevice LocalRank::open(const std::string& devices, int threads) const {
  const std::vector<std::string> names = split(devices, ',');
  const auto count = static_cast<int>(names.size());
  require(count == 1 || count == ranks_ || count == on_host_,
          "--device names {} devices, but there are {} ranks. Name one for each rank, or one kind for all.", count,
          ranks_);
  return open_device(count == 1 ? nth_card(names[0]) : names[count == ranks_ ? rank_ : place_], threads);
}

Memories LocalRank::memories(Device& device, int on_device, const LoadOptions& options) const {
  const auto part = [](MemoryInfo memory, int parts) {
    return MemoryInfo{memory.total / parts, memory.available / parts};
  };
  const Memories whole = memories_for(device, options);
  Memories own{part(whole.device, device.is_gpu() ? on_device : on_host_), part(whole.host, on_host_)};
  if (has_unified_memory(device)) own.device.available = std::min(own.device.available, own.host.available);
  return own;
}

}  // namespace anywarp

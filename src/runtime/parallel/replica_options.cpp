#include "runtime/parallel/replica_options.h"

#include <algorithm>

#include "device/vendors/vendors.h"
#include "runtime/parallel/local_rank.h"

namespace anywarp {
namespace {

// A name for each rank of each replica.
std::vector<std::string> devices_of_all(const LoadOptions& options) {
  const int count = options.data_parallel_size * options.ranks();
  std::vector<std::string> names = split(options.device, ',');
  if (names.size() != 1) {
    require(std::ssize(names) == count,
            "--device names {} devices, but {} replicas of {} ranks need {}. Name them all, or one "
            "kind for all.",
            names.size(), options.data_parallel_size, options.ranks(), count);
    return names;
  }
  const std::vector<Card> cards = cards_of_kind(options.device, count);
  if (!cards.empty() && std::ssize(cards) < count)
    throw Error(Status::kDevice, "{} replicas of {} ranks need {} cards, but there are {}. Lower --data-parallel-size.",
                options.data_parallel_size, options.ranks(), count, cards.size());
  names.assign(count, options.device);
  const bool needs_cards = means_any_vendor(options.device) || is_vendor(options.device);
  for (int place = 0; place < count; ++place) {
    if (!cards.empty()) {
      names[place] = cards[place].id;
    } else if (needs_cards) {
      names[place] += format(":{}", place);  // opening it says why there is none
    }
  }
  return names;
}

// One engine batches all requests of a card better than two would, and keeps one copy of the weights.
void refuse_shared_cards(const std::vector<std::string>& names, int ranks) {
  for (int place = 0; place < std::ssize(names); ++place) {
    const std::string& name = names[place];
    const bool is_card = name != "cpu" && name != "auto" && !name.starts_with("sim:");
    require(!is_card || (std::ranges::find(names, name) - names.begin()) / ranks == place / ranks,
            "Two replicas would share {}. Give each its own cards, as in --device gpu:0,gpu:1.", name);
  }
}

}  // namespace

std::vector<LoadOptions> replica_options(const LoadOptions& options) {
  const int replicas = options.data_parallel_size;
  if (replicas == 1) return {options};
  check_options(options);
  const int ranks = options.ranks();
  const std::vector<std::string> names = devices_of_all(options);
  refuse_shared_cards(names, ranks);
  const int threads = options.threads != 0 ? options.threads : default_threads().threads;
  const MemoryInfo memory = host_memory();  // before any of them takes some

  std::vector<LoadOptions> shares(replicas, options);
  auto first = names.begin();
  for (int replica = 0; replica < replicas; ++replica, first += ranks) {
    LoadOptions& share = shares[replica];
    share.data_parallel_size = 1;
    share.device = join(std::vector<std::string>(first, first + ranks), ",");
    if (threads > 0) share.threads = std::max((threads + replicas - 1 - replica) / replicas, 1);
    share.host_share = MemoryInfo{memory.total / replicas, memory.available / replicas};
  }
  return shares;
}

}  // namespace anywarp

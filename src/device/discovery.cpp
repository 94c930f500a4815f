#include "device/discovery.h"

#include <algorithm>
#include <charconv>

#include "core/error.h"
#include "core/log.h"
#include "device/cpu/cpu_device.h"
#include "device/sim/simulator.h"
#include "device/vendors/vendors.h"

namespace anywarp {
namespace {

constexpr int kMaxThreads = 1024;

int resolve_threads(int threads) {
  if (threads > 0) return threads;
  const ThreadCount count = default_threads();
  log(LogLevel::kInfo, "Using {} threads: {}.", count.threads, count.reason);
  return count.threads;
}

void check_chosen_architectures() {
  for (const std::string& name : split(environment("ANYWARP_ARCH").value_or(""), ',')) {
    require(std::ranges::any_of(vendors(), [&](const Vendor* vendor) { return could_name(*vendor, name); }),
            "ANYWARP_ARCH names '{}'. Give an architecture such as {}.", name, kExampleArchitectures);
  }
}

// Strix Halo, MI300A, DGX Spark and Jetson Orin do. The display unit of a desktop processor does not.
bool beats_cpu(const Card& card) {
  constexpr int kLeastCores = 8;
  return !card.facts.integrated ||
         (card.facts.cores >= kLeastCores && card.api->vendor.target(card.facts).features.matrix);
}

// A vendor's runtime is started only if no discrete card before its own works.
OpenedDevice open_best(int threads, bool prove_again) {
  std::string reason = "no GPU was found";
  const auto open_first = [&](const std::vector<Card>& cards) -> std::unique_ptr<Device> {
    for (const Card& card : cards) {
      try {
        if (beats_cpu(card)) return open_card(card, prove_again);
        reason = format("{} is a small integrated GPU; --device {} picks it", card.facts.name, card.id);
      } catch (const Error& error) {
        if (error.status() == Status::kInvalidArgument) throw;
        log(LogLevel::kWarning, "Cannot use {} ({}). {}", card.id, card.facts.name, error.what());
        reason = format("{} cannot be used", card.id);
      }
    }
    return nullptr;
  };
  std::vector<Card> integrated;
  for (const Vendor* vendor : vendors()) {
    std::vector<Card> discrete;
    for (const Card& card : take_inventory(vendor->name).cards)
      (card.facts.integrated ? integrated : discrete).push_back(card);
    if (auto device = open_first(discrete)) return {std::move(device), "it is the first GPU that works"};
  }
  if (auto device = open_first(integrated))
    return {std::move(device), "it is a large integrated GPU, and no discrete one works"};
  return {std::make_unique<CpuDevice>(resolve_threads(threads)), reason};
}

std::unique_ptr<Device> open_gpu(const std::string& name, bool prove_again) {
  const size_t colon = name.find(':');
  const std::string kind = name.substr(0, colon);
  const bool any_vendor = means_any_vendor(kind);
  std::vector<std::string> kinds = {"gpu"};
  for (const Vendor* vendor : vendors()) kinds.emplace_back(vendor->name);
  size_t index = 0;
  bool valid = any_vendor || is_vendor(kind);
  if (colon != std::string::npos) {
    const char* end = name.data() + name.size();
    const std::from_chars_result parsed = std::from_chars(name.data() + colon + 1, end, index);
    valid = valid && parsed.ec == std::errc() && parsed.ptr == end;
  }
  require(valid, "There is no device called '{}'. Use auto, cpu, {}[:N] or sim:ARCH.", name, join(kinds, "[:N], "));

  const Inventory inventory = take_inventory(any_vendor ? "" : kind, index);
  if (index < inventory.cards.size()) return open_card(inventory.cards[index], prove_again);
  std::string found;
  for (const Card& card : inventory.cards) found += format(" Found {} ({}).", card.id, card.facts.name);
  for (const AbsentVendor& absent : inventory.absent) found += format("\n{}: {}", absent.vendor, absent.reason);
  throw Error(Status::kDevice, "The device {} is not available; --device cpu needs no GPU.{}", name, found);
}

}  // namespace

Inventory take_inventory(const std::string& vendor, size_t last_wanted) {
  check_chosen_architectures();
  Inventory inventory;
  for (const Vendor* candidate : vendors()) {
    if (inventory.cards.size() > last_wanted) break;
    if (!vendor.empty() && vendor != candidate->name) continue;
    try {
      std::ranges::move(find_cards(*candidate), std::back_inserter(inventory.cards));
    } catch (const Error& error) {
      inventory.absent.push_back({candidate->name, error.what()});
    }
  }
  return inventory;
}

std::vector<Card> cards_for_auto(std::vector<Card> cards) {
  std::erase_if(cards, [](const Card& card) { return !beats_cpu(card); });
  std::ranges::stable_partition(cards, [](const Card& card) { return !card.facts.integrated; });
  return cards;
}

OpenedDevice open_device(const std::string& name, int threads, bool prove_again) {
  require(threads >= 0 && threads <= kMaxThreads, "threads is {}. Use 1 to {}, or 0 for the default.", threads,
          kMaxThreads);
  if (name == "auto") return open_best(threads, prove_again);
  const std::string reason = "it was asked for";
  if (name == "cpu") return {std::make_unique<CpuDevice>(resolve_threads(threads)), reason};
  if (name.starts_with("sim:")) return {sim::open_simulator(name.substr(4), resolve_threads(threads)), reason};
  return {open_gpu(name, prove_again), reason};
}

}  // namespace anywarp

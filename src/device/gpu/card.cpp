#include "device/gpu/card.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/log.h"
#include "device/gpu/vendor_driver.h"

namespace anywarp {
namespace {

std::string architecture_of(const Vendor& vendor, const CardFacts& facts) {
  for (const std::string& name : split(environment("ANYWARP_ARCH").value_or(""), ',')) {
    if (name.starts_with(vendor.architecture_prefix)) return name;
  }
  return vendor.architecture(facts);
}

// False if it fails, which only costs speed.
bool blas_step(const std::function<void()>& step) {
  try {
    step();
    return true;
  } catch (const Error& error) {
    log(LogLevel::kInfo, "Long prompts will use anywarp's own matrix kernel, which is slower. {}", error.what());
    return false;
  }
}

}  // namespace

std::vector<Card> find_cards(const Vendor& vendor) {
  const VendorApi& api = VendorApi::of(vendor);
  int count = 0;
  api.device_count(&count);
  std::vector<Card> cards;
  for (int index = 0; index < count; ++index) {
    int handle = index;
    if (api.device_get) api.device_get(&handle, index);
    std::array<char, 64> bus{};
    api.device_bus.unchecked(bus.data(), bus.size() - 1, handle);
    Card& card = cards.emplace_back(
        Card{&api, handle, format("{}:{}", vendor.name, index), bus.data(), read_facts(api, handle)});
    card.facts.architecture = architecture_of(vendor, card.facts);
  }
  return cards;
}

int64_t memory_of(const Card& card) {
  if (card.facts.memory_bytes > 0) return card.facts.memory_bytes;
  try {
    return VendorDriver(card).memory().total;  // some drivers tell only a program that has opened the card
  } catch (const Error&) {
    return 0;
  }
}

std::vector<Toolchain> toolchains_for(const Card& card) {
  constexpr int kLeastSharedBytes = 16 << 10;
  const Vendor& vendor = card.api->vendor;
  const Target target = vendor.target(card.facts);
  if ((target.warp_size != 32 && target.warp_size != 64) || target.cores <= 0 ||
      target.shared_bytes < kLeastSharedBytes)
    throw Error(Status::kDevice,
                "The driver reports warps of {}, {} cores and {} of shared memory, which anywarp cannot work with. "
                "It needs {} or later.",
                target.warp_size, target.cores, Bytes(target.shared_bytes), vendor.oldest_toolkit);
  if (target.architecture.empty())
    throw Error(Status::kDevice,
                "Its architecture cannot be told from the capability {}.{}. Name it, as in ANYWARP_ARCH={}.",
                card.facts.major, card.facts.minor, vendor.architectures.back().names[0]);
  return card.api->toolkit.toolchains(card.facts);
}

std::unique_ptr<GpuDevice> open_card(const Card& card, bool prove_again) {
  const VendorApi& api = *card.api;
  const std::vector<Toolchain> toolchains = toolchains_for(card);
  Target target = api.vendor.target(card.facts);
  const Architectures* listed = api.vendor.find(target.architecture);
  if (listed == nullptr)
    log(LogLevel::kWarning,
        "The architecture {} of {} is new to anywarp, so it gets the plain primitives, which are slower.",
        target.architecture, card.id);
  Features& features = target.features = chosen_features(target.features, api.vendor.features_on_request);
  features.graphs &= api.capture_begin && api.graph_instantiate;
  features.early_launch &= static_cast<bool>(api.launch_with_attributes);

  auto driver = std::make_unique<VendorDriver>(card);
  fs::path blas;
  features.blas = features.blas && blas_step([&] { blas = Blas::find(api.vendor.blas, api.toolkit, card.facts); });
  features = consistent(features);
  std::error_code ignored;
  Proof proof = prove(*driver, target, toolchains,
                      {.id = card.id,
                       .subject = format("{} {} {} {} {}", card.facts.name, card.facts.driver_version,
                                         fs::file_size(api.library.path(), ignored), blas.filename().string(),
                                         fs::file_size(blas, ignored)),
                       .again = prove_again,
                       .may_flush_float16 = listed != nullptr && listed->flushes_float16,
                       .start_blas = [&] { return blas_step([&] { driver->start_blas(blas); }); }});
  driver->set_early_launch(proof.target.features.early_launch);
  return std::make_unique<GpuDevice>(card.id, card.facts.name, proof.target, toolchains[proof.toolchain],
                                     std::move(driver), std::move(proof.failures));
}

}  // namespace anywarp

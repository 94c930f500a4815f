#pragma once

#include "device/gpu/gpu_device.h"
#include "device/gpu/vendor_api.h"

namespace anywarp {

// A card as its driver describes it.
struct Card {
  const VendorApi* api;
  int handle;
  std::string id;
  std::string bus;  // "0000:3b:00.0"; empty if the driver does not tell
  CardFacts facts;
};

// Throws, with the reason and the remedy, if the vendor has no working driver here.
std::vector<Card> find_cards(const Vendor& vendor);

int64_t memory_of(const Card& card);  // in bytes; 0 if the driver does not tell

// Throws if the card cannot be used: it is not understood, or nothing here compiles for it.
std::vector<Toolchain> toolchains_for(const Card& card);

// With the fast paths that it has proved. `prove_again` ignores an earlier verdict.
std::unique_ptr<GpuDevice> open_card(const Card& card, bool prove_again = false);

}  // namespace anywarp

#include "device/gpu/vendor_api.h"

#include <array>
#include <map>
#include <mutex>

#include "core/error.h"

namespace anywarp {
namespace {

SharedLibrary open_driver(const Vendor& vendor) {
  std::string reasons;
  for (const std::string& name : vendor.driver_libraries) {
    try {
      return SharedLibrary(name);
    } catch (const Error& error) {
      reasons += format("{} ", error.what());
    }
  }
  throw Error(Status::kDevice, "{}{}", reasons, vendor.driver_hint);
}

Card describe_card(const VendorApi& api, int index) {
  const Vendor& vendor = api.vendor;
  int handle = 0;
  api.device_get(&handle, index);
  const auto attribute = [&](int number) {
    int value = 0;
    api.device_attribute(&value, number, handle);
    return value;
  };
  std::array<char, 256> name{};
  api.device_name(name.data(), name.size() - 1, handle);
  size_t memory = 0;
  api.device_memory(&memory, handle);
  CardFacts facts{.major = attribute(vendor.numbers.major), .minor = attribute(vendor.numbers.minor)};
  api.version(&facts.driver_version);

  Features features = vendor.features(facts);
  features.graphs = features.graphs && api.graph_instantiate;
  features.early_launch = features.early_launch && api.launch_with_attributes;
  return {.api = &api,
          .handle = handle,
          .id = format("{}:{}", vendor.name, index),
          .name = name.data(),
          .memory_bytes = static_cast<int64_t>(memory),
          .integrated = attribute(vendor.numbers.integrated) != 0,
          .facts = facts,
          .target = {.vendor = vendor.name,
                     .architecture = vendor.architecture(facts),
                     .prelude = vendor.prelude,
                     .warp_size = attribute(vendor.numbers.warp_size),
                     .cores = attribute(vendor.numbers.cores),
                     .shared_bytes = attribute(vendor.numbers.shared_bytes),
                     .features = features}};
}

}  // namespace

VendorApi::VendorApi(const Vendor& described) : vendor(described), library(open_driver(described)) {
  try {
    init(0);
  } catch (const Error& error) {
    throw Error(Status::kDevice, "{} {}", error.what(), vendor.driver_hint);
  }
}

const VendorApi& VendorApi::of(const Vendor& vendor) {
  static std::mutex mutex;
  static auto* const opened = new std::map<const Vendor*, const VendorApi*>;
  const std::lock_guard lock(mutex);
  const VendorApi*& api = (*opened)[&vendor];
  if (api == nullptr) api = new VendorApi(vendor);
  return *api;
}

void VendorApi::fail(const char* symbol, int status) const {
  if (library.find(symbol) == nullptr)
    throw Error(Status::kDevice, "The {} driver has no function {}. Install a newer driver.", vendor.name, symbol);
  if (status == vendor.numbers.out_of_memory)
    throw Error(Status::kOutOfMemory,
                "The {} card is out of memory ({}). Stop other programs that use it, or lower --max-model-len or "
                "--gpu-memory-utilization.",
                vendor.name, symbol);
  const char* text = nullptr;
  error_string.unchecked(status, &text);
  throw Error(Status::kDevice, "The {} driver failed in {}: {} (error {}).", vendor.name, symbol,
              text == nullptr ? "unknown error" : text, status);
}

std::vector<Card> find_cards(const Vendor& vendor) {
  const VendorApi& api = VendorApi::of(vendor);
  int count = 0;
  api.device_count(&count);
  if (count == 0) throw Error(Status::kDevice, "The {} driver sees no card. {}", vendor.name, vendor.driver_hint);
  std::vector<Card> cards;
  cards.reserve(count);
  for (int index = 0; index < count; ++index) cards.push_back(describe_card(api, index));
  return cards;
}

}  // namespace anywarp

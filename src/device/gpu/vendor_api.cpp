#include "device/gpu/vendor_api.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/error.h"

namespace anywarp {
namespace {

SharedLibrary open_driver(const Vendor& vendor, const fs::path& path, const Toolkit& toolkit) {
  // The first library opened under a name keeps it, so the rightful owner goes first.
  if (vendor.borrows_driver_name) dlopen(path.filename().c_str(), RTLD_LAZY | RTLD_LOCAL);
  const fs::path companion = path.parent_path() / vendor.driver_companion;
  if (std::error_code ignored; fs::is_regular_file(companion, ignored)) [[maybe_unused]]
    const SharedLibrary opened(companion, toolkit.folders(), {.global = true});
  return SharedLibrary(path, toolkit.folders(), {.own_thread = vendor.driver_needs_thread});
}

}  // namespace

CardFacts read_facts(const VendorApi& api, int handle) {
  const DriverNumbers& numbers = api.vendor.numbers;
  const auto attribute = [&](std::optional<int> number) {
    int value = 0;
    return number && api.device_attribute.unchecked(&value, *number, handle) == 0 ? value : 0;
  };
  std::array<char, 256> name{};
  api.device_name(name.data(), name.size() - 1, handle);
  CardFacts facts{.name = name.data(), .major = attribute(numbers.major), .minor = attribute(numbers.minor)};
  api.version.unchecked(&facts.driver_version);
  if (api.device_properties) {
    std::vector<char> buffer(8 << 10);  // far larger than any known layout
    api.device_properties(buffer.data(), handle);
    api.vendor.read_properties(buffer, facts);
  }
  if (facts.warp_size == 0) {
    facts.warp_size = attribute(numbers.warp_size);
    facts.cores = attribute(numbers.cores);
    facts.shared_bytes = std::max(attribute(numbers.shared_bytes), attribute(numbers.opt_in_shared_bytes));
  }
  facts.integrated = attribute(numbers.integrated) == 1 ||
                     std::ranges::count(api.vendor.integrated_architectures, facts.architecture) > 0;
  if (size_t bytes = 0; api.device_memory.unchecked(&bytes, handle) == 0)
    facts.memory_bytes = static_cast<int64_t>(bytes);
  return facts;
}

VendorApi::VendorApi(const Vendor& described, const fs::path& path, const Toolkit& searched)
    : vendor(described), library(open_driver(described, path, searched)) {
  if (!names.init.empty()) init(0);
  int count = 0;
  device_count(&count);
  if (count == 0) throw Error(Status::kDevice, "{} sees no card.", path.string());
  if (vendor.owns_card == nullptr) return;
  int handle = 0;
  device_get(&handle, 0);
  if (const CardFacts first = read_facts(*this, handle); !vendor.owns_card(first))
    throw Error(Status::kDevice, "{} is another vendor's driver, for the {}.", path.string(), first.name);
}

const VendorApi& VendorApi::of(const Vendor& vendor) {
  static std::mutex mutex;
  static auto* const opened = new std::map<const Vendor*, const VendorApi*>;
  const std::lock_guard lock(mutex);
  const VendorApi*& api = (*opened)[&vendor];
  if (api != nullptr) return *api;
  const Toolkit toolkit(vendor);
  std::vector<std::string> reasons;
  for (const fs::path& path : toolkit.drivers()) {
    try {
      return *(api = new VendorApi(vendor, path, toolkit));
    } catch (const Error& error) {
      if (std::ranges::count(reasons, error.what()) == 0) reasons.emplace_back(error.what());
    }
  }
  if (reasons.empty())
    reasons = {format("There is no {} in {}.", join(vendor.driver_libraries, " or "), toolkit.places())};
  throw Error(Status::kDevice, "{} {}", join(reasons, " "), vendor.driver_hint);
}

void VendorApi::fail(const std::string& symbol, int status) const {
  if (library.find(symbol) == nullptr)
    throw Error(Status::kDevice, "The {} driver has no function {}. Install a newer driver.", vendor.name, symbol);
  if (status == vendor.numbers.out_of_memory)
    throw Error(Status::kOutOfMemory,
                "The {} card is out of memory ({}). Stop other programs that use it, or lower --max-model-len or "
                "--gpu-memory-utilization.",
                vendor.name, symbol);
  const char* text = nullptr;
  error_string.unchecked(status, &text);
  if (const auto error_text = reinterpret_cast<const char* (*)(int)>(library.find(names.error_text)))
    text = error_text(status);
  throw Error(Status::kDevice, "The {} driver failed in {}: {} (error {}).", vendor.name, symbol,
              text == nullptr ? "unknown error" : text, status);
}

}  // namespace anywarp

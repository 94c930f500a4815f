#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "device/gpu/shared_library.h"
#include "device/gpu/toolkit.h"

namespace anywarp {

class VendorApi;

// A driver function. Calling it throws on failure.
template <class... Arguments>
class DriverCall {
 public:
  DriverCall(const VendorApi& api, const std::string& symbol);

  explicit operator bool() const { return function_ != nullptr; }
  void operator()(Arguments... arguments) const;

  // For clean-up, which must go on whatever happens.
  int unchecked(Arguments... arguments) const noexcept { return function_ ? function_(arguments...) : -1; }

 private:
  const VendorApi& api_;
  const std::string& symbol_;
  int (*function_)(Arguments...);
};

// The argument of a launch with attributes, laid out as CUlaunchConfig and CUlaunchAttribute are.
struct LaunchAttribute {
  int id = 0;
  alignas(8) int value[16] = {};
};
struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void* stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

// A vendor's driver library, opened and initialised. Handles and device addresses are all pointers.
class VendorApi {
 public:
  // One per vendor, for the life of the process. Throws if the driver is absent, does not start, or has no
  // card of that vendor.
  static const VendorApi& of(const Vendor& vendor);

  [[noreturn]] void fail(const std::string& symbol, int status) const;

  const Vendor& vendor;
  const SharedLibrary library;
  const Toolkit toolkit{vendor, library.path()};
  mutable std::mutex upload_mutex;  // copies from several threads at once have deadlocked DTK
  const DriverSymbols& names = vendor.symbols;

  const DriverCall<unsigned> init{*this, names.init};
  const DriverCall<int*> version{*this, names.version};
  const DriverCall<int, const char**> error_string{*this, names.error_string};
  const DriverCall<int*> device_count{*this, names.device_count};
  const DriverCall<int*, int> device_get{*this, names.device_get};
  const DriverCall<int> device_set{*this, names.device_set};
  const DriverCall<char*, int, int> device_name{*this, names.device_name};
  const DriverCall<char*, int, int> device_bus{*this, names.device_bus};
  const DriverCall<void*, int> device_properties{*this, names.device_properties};
  const DriverCall<int*, int, int> device_attribute{*this, names.device_attribute};
  const DriverCall<size_t*, int> device_memory{*this, names.device_memory};
  const DriverCall<void**, int> context_retain{*this, names.context_retain};
  const DriverCall<int> context_release{*this, names.context_release};
  const DriverCall<void*> context_set{*this, names.context_set};
  const DriverCall<size_t*, size_t*> memory_info{*this, names.memory_info};
  const DriverCall<void**, size_t> allocate{*this, names.allocate};
  const DriverCall<void*> release{*this, names.release};
  const DriverCall<void**, size_t, unsigned> host_allocate{*this, names.host_allocate};
  const DriverCall<void*> host_release{*this, names.host_release};
  const DriverCall<void*, size_t, unsigned> host_register{*this, names.host_register};
  const DriverCall<void*> host_unregister{*this, names.host_unregister};
  const DriverCall<void*, const void*, size_t, void*> upload{*this, names.upload};
  const DriverCall<void*, const void*, size_t, void*> download{*this, names.download};
  const DriverCall<void*, const void*, size_t, int, void*> copy{*this, names.copy};
  const DriverCall<void*, int, size_t, void*> fill{*this, names.fill};
  const DriverCall<void**, unsigned> stream_create{*this, names.stream_create};
  const DriverCall<void*> stream_synchronize{*this, names.stream_synchronize};
  const DriverCall<void*, void*, unsigned> stream_wait_event{*this, names.stream_wait_event};
  const DriverCall<void*> stream_destroy{*this, names.stream_destroy};
  const DriverCall<void**, unsigned> event_create{*this, names.event_create};
  const DriverCall<void*, void*> event_record{*this, names.event_record};
  const DriverCall<void*> event_synchronize{*this, names.event_synchronize};
  const DriverCall<float*, void*, void*> event_elapsed{*this, names.event_elapsed};
  const DriverCall<void*> event_destroy{*this, names.event_destroy};
  const DriverCall<void**, const void*> module_load{*this, names.module_load};
  const DriverCall<void*> module_unload{*this, names.module_unload};
  const DriverCall<void**, void*, const char*> module_function{*this, names.module_function};
  const DriverCall<void*, int, int> function_set_attribute{*this, names.function_set_attribute};
  const DriverCall<void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, const void**,
                   void**>
      launch{*this, names.launch};
  const DriverCall<const LaunchConfig*, void*, const void**, void**> launch_with_attributes{
      *this, names.launch_with_attributes};
  const DriverCall<void*, int, unsigned, const void*, const int64_t*, const int64_t*, const uint32_t*, const uint32_t*,
                   int, int, int, int>
      map_tensor{*this, names.map_tensor};
  const DriverCall<void*, int> capture_begin{*this, names.capture_begin};
  const DriverCall<void*, void**> capture_end{*this, names.capture_end};
  const DriverCall<void**, void*, void*, char*, size_t> graph_instantiate{*this, names.graph_instantiate};
  const DriverCall<void*, void*> graph_launch{*this, names.graph_launch};
  const DriverCall<void*> graph_destroy{*this, names.graph_destroy};
  const DriverCall<void*> graph_exec_destroy{*this, names.graph_exec_destroy};

 private:
  VendorApi(const Vendor& described, const fs::path& path, const Toolkit& searched);
};

template <class... Arguments>
DriverCall<Arguments...>::DriverCall(const VendorApi& api, const std::string& symbol)
    : api_(api), symbol_(symbol), function_(reinterpret_cast<int (*)(Arguments...)>(api.library.find(symbol))) {}

template <class... Arguments>
void DriverCall<Arguments...>::operator()(Arguments... arguments) const {
  if (const int status = unchecked(arguments...); status != 0) api_.fail(symbol_, status);
}

// What the driver says of the card with that handle. Asking makes no context, and so takes none of its memory.
CardFacts read_facts(const VendorApi& api, int handle);

}  // namespace anywarp

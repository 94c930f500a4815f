#include "device/gpu/vendor_driver.h"

#include "core/error.h"
#include "core/log.h"

namespace anywarp {

class VendorDriver::VendorEvent final : public Event {
 public:
  VendorEvent(VendorDriver& driver, Handle event) : driver_(driver), event_(std::move(event)) {}
  void record() override {
    driver_.api().event_record(event_.get(), driver_.stream_.get());
    recorded_ = true;
  }
  void wait() override {
    if (recorded_) driver_.api().event_synchronize(event_.get());
  }

 private:
  VendorDriver& driver_;
  Handle event_;
  bool recorded_ = false;
};

VendorDriver::VendorDriver(const Card& card) : api_(*card.api), numbers_(api_.vendor.numbers), card_(card.handle) {
  if (!api_.device_set) {
    void* context = nullptr;
    api_.context_retain(&context, card_);
    context_ = {context, [this](void*) { api_.context_release.unchecked(card_); }};
  }
  void* stream = nullptr;
  api().stream_create(&stream, numbers_.stream_non_blocking);
  stream_ = {stream, [this](void* owned) { api_.stream_destroy.unchecked(owned); }};
}

const VendorApi& VendorDriver::api() {
  if (api_.device_set) {
    api_.device_set(card_);
  } else {
    api_.context_set(context_.get());
  }
  return api_;
}

void VendorDriver::drain() noexcept {
  api_.device_set.unchecked(card_);
  api_.context_set.unchecked(context_.get());
  api_.stream_synchronize.unchecked(stream_.get());
}

VendorDriver::Handle VendorDriver::own(void* handle, const DriverCall<void*>& destroy) {
  return {handle, [this, &destroy](void* owned) {
            drain();
            destroy.unchecked(owned);
          }};
}

fs::path VendorDriver::start_blas(const CardFacts& card) {
  try {
    blas_ = std::make_unique<Blas>(api().vendor.blas, api_.toolkit, card, stream_.get());
    return blas_->path();
  } catch (const Error& error) {
    log(LogLevel::kInfo, "Long prompts will use anywarp's own matrix kernel, which is slower. {}", error.what());
    return {};
  }
}

MemoryInfo VendorDriver::memory() {
  size_t available = 0;
  size_t total = 0;
  api().memory_info(&available, &total);
  return {.total = static_cast<int64_t>(total), .available = static_cast<int64_t>(available)};
}

void* VendorDriver::allocate(int64_t bytes) {
  void* data = nullptr;
  api().allocate(&data, bytes);
  return data;
}

void VendorDriver::release(void* data) noexcept {
  drain();
  api_.release.unchecked(data);
}

// Without pinned memory, copies are slower but still right.
std::shared_ptr<std::byte> VendorDriver::allocate_staging(int64_t bytes) {
  if (void* data = nullptr; api().host_allocate.unchecked(&data, bytes, 0) == 0)
    return std::static_pointer_cast<std::byte>(own(data, api_.host_release));
  return {new std::byte[bytes], [this](const std::byte* owned) {
            drain();
            delete[] owned;
          }};
}

void VendorDriver::upload(void* to, const void* from, int64_t bytes) {
  const std::lock_guard lock(api_.upload_mutex);
  if (api().copy) return api_.copy(to, from, bytes, numbers_.to_device, stream_.get());
  api_.upload(to, from, bytes, stream_.get());
}

void VendorDriver::download(void* to, const void* from, int64_t bytes) {
  if (api().copy) return api_.copy(to, from, bytes, numbers_.to_host, stream_.get());
  api_.download(to, from, bytes, stream_.get());
}

std::unique_ptr<Event> VendorDriver::make_event() {
  void* event = nullptr;
  api().event_create(&event, numbers_.event_without_timing);
  return std::make_unique<VendorEvent>(*this, own(event, api_.event_destroy));
}

Driver::Launcher VendorDriver::load(const Kernel& kernel, const std::string& binary) {
  // HIP may read the image as late as the first launch.
  const auto image = std::make_shared<std::string>(binary);
  void* loaded = nullptr;
  api().module_load(&loaded, image->data());
  const Handle module(loaded, [image, owner = own(loaded, api_.module_unload)](void*) mutable { owner.reset(); });
  void* function = nullptr;
  api_.module_function(&function, loaded, kernel.entry().c_str());
  // A card that has no such limit may refuse the call. If it had one, the launch fails.
  if (kernel.shared_bytes() > 0 && numbers_.opt_in_shared_bytes)
    api_.function_set_attribute.unchecked(function, numbers_.function_shared_bytes, kernel.shared_bytes());
  return [this, module, function, threads = kernel.threads(), shared = kernel.shared_bytes()](
             Grid grid, const void* arguments, size_t) { launch(function, grid, threads, shared, arguments); };
}

void VendorDriver::launch(void* function, Grid grid, unsigned threads, unsigned shared_bytes, const void* arguments) {
  const auto x = static_cast<unsigned>(grid.x);
  const auto y = static_cast<unsigned>(grid.y);
  const auto z = static_cast<unsigned>(grid.z);
  if (!early_launch_)
    return api().launch(function, x, y, z, threads, 1, 1, shared_bytes, stream_.get(), &arguments, nullptr);
  const LaunchAttribute early{.id = numbers_.launch_early, .value = {1}};
  const LaunchConfig config{{x, y, z}, {threads, 1, 1}, shared_bytes, stream_.get(), &early, 1};
  api().launch_with_attributes(&config, function, &arguments, nullptr);
}

Driver::Graph VendorDriver::record(const std::function<void()>& work) {
  api().capture_begin(stream_.get(), numbers_.capture_mode);
  void* recorded = nullptr;
  try {
    work();
  } catch (...) {
    if (api_.capture_end.unchecked(stream_.get(), &recorded) == 0) api_.graph_destroy.unchecked(recorded);
    throw;
  }
  api_.capture_end(stream_.get(), &recorded);
  const Handle graph = own(recorded, api_.graph_destroy);
  void* instance = nullptr;
  api_.graph_instantiate(&instance, recorded, nullptr, nullptr, 0);
  return [this, graph, instance = own(instance, api_.graph_exec_destroy)] {
    api().graph_launch(instance.get(), stream_.get());
  };
}

void VendorDriver::multiply(const BlasProduct& product) {
  api();
  blas_->multiply(product);
}

}  // namespace anywarp

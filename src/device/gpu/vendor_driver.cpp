#include "device/gpu/vendor_driver.h"

#include <unistd.h>

#include <utility>

#include "core/error.h"

namespace anywarp {

class VendorDriver::VendorEvent final : public TimedEvent {
 public:
  VendorEvent(VendorDriver& driver, Handle event) : driver_(driver), event_(std::move(event)) {}
  void record() override {
    driver_.api().event_record(event_.get(), driver_.stream_.get());
    recorded_ = true;
  }
  void wait() override {
    if (recorded_) driver_.api().event_synchronize(event_.get());
  }
  void hold_queue() override {
    if (!recorded_ || !driver_.api().stream_wait_event) return wait();
    driver_.api_.stream_wait_event(driver_.stream_.get(), event_.get(), 0);
  }
  double seconds_since(const TimedEvent& start) override {
    float milliseconds = 0;
    driver_.api().event_elapsed(&milliseconds, static_cast<const VendorEvent&>(start).event_.get(), event_.get());
    return milliseconds / 1e3;
  }

 private:
  VendorDriver& driver_;
  Handle event_;
  bool recorded_ = false;
};

// A library that cannot make one stream wait for another copies in the queue itself.
class VendorDriver::VendorUploader final : public Uploader {
 public:
  explicit VendorUploader(VendorDriver& driver)
      : driver_(driver), may_start_(driver.new_event()), done_(driver.new_event()) {}

  void start(const std::vector<Copy>& copies) override {
    const Handle& side = driver_.side_stream_;
    if (side) {
      driver_.api().event_record(may_start_.get(), driver_.stream_.get());
      driver_.api().stream_wait_event(side.get(), may_start_.get(), 0);
    }
    for (const Copy& copy : copies) driver_.upload_on(side ? side : driver_.stream_, copy);
    if (side) driver_.api().event_record(done_.get(), side.get());
  }

  void join() override {
    if (driver_.side_stream_) driver_.api().stream_wait_event(driver_.stream_.get(), done_.get(), 0);
  }

 private:
  VendorDriver& driver_;
  Handle may_start_;
  Handle done_;
};

VendorDriver::VendorDriver(const Card& card) : api_(*card.api), numbers_(api_.vendor.numbers), card_(card.handle) {
  if (!api_.device_set) {
    void* context = nullptr;
    api_.context_retain(&context, card_);
    context_ = {context, [this](void*) { api_.context_release.unchecked(card_); }};
  }
  stream_ = streams_.emplace_back(new_stream());
  if (card.facts.integrated)
    unified_ = UnifiedMemory{.installed = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE),
                             .available_at_start = host_memory().available};
}

VendorDriver::Handle VendorDriver::new_stream() {
  void* stream = nullptr;
  api().stream_create(&stream, numbers_.stream_non_blocking);
  return {stream, [this](void* owned) { api_.stream_destroy.unchecked(owned); }};
}

VendorDriver::Handle VendorDriver::new_event() {
  void* event = nullptr;
  api().event_create(&event, numbers_.event_without_timing);
  return own(event, api_.event_destroy);
}

const VendorApi& VendorDriver::api() {
  if (api_.device_set) {
    api_.device_set(card_);
  } else {
    api_.context_set(context_.get());
  }
  return api_;
}

void VendorDriver::choose_card() noexcept {
  api_.device_set.unchecked(card_);
  api_.context_set.unchecked(context_.get());
}

void VendorDriver::drain() noexcept {
  choose_card();
  api_.stream_synchronize.unchecked(stream_.get());
  if (side_stream_) api_.stream_synchronize.unchecked(side_stream_.get());
}

VendorDriver::Handle VendorDriver::own(void* handle, const DriverCall<void*>& destroy) {
  return {handle, [this, &destroy](void* owned) {
            drain();
            destroy.unchecked(owned);
          }};
}

void VendorDriver::start_blas(const fs::path& library) {
  if (blas_) return;
  blas_ = std::make_unique<Blas>(api().vendor.blas, library, api_.toolkit, stream_.get());
  blas_stream_ = stream_.get();
}

MemoryInfo VendorDriver::memory() {
  size_t available = 0;
  size_t total = 0;
  api().memory_info(&available, &total);
  const MemoryInfo reported{.total = static_cast<int64_t>(total), .available = static_cast<int64_t>(available)};
  return unified_ ? unified_->usable(reported, host_memory().available) : reported;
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

std::shared_ptr<std::byte> VendorDriver::allocate_mapped(int64_t bytes) {
  void* data = nullptr;
  api().host_allocate(&data, bytes, numbers_.host_mapped);
  return std::static_pointer_cast<std::byte>(own(data, api_.host_release));
}

void* VendorDriver::native_stream() {
  api();
  return stream_.get();
}

std::shared_ptr<void> VendorDriver::pin(void* data, int64_t bytes) {
  if (!api().host_unregister || api_.host_register.unchecked(data, bytes, 0) != 0) return nullptr;
  return own(data, api_.host_unregister);
}

void VendorDriver::upload_on(const Handle& stream, const Uploader::Copy& copy) {
  const std::lock_guard lock(api_.upload_mutex);
  if (api().copy) return api_.copy(copy.to, copy.from, copy.bytes, numbers_.to_device, stream.get());
  api_.upload(copy.to, copy.from, copy.bytes, stream.get());
}

void VendorDriver::download(void* to, const void* from, int64_t bytes) {
  if (api().copy) return api_.copy(to, from, bytes, numbers_.to_host, stream_.get());
  api_.download(to, from, bytes, stream_.get());
}

std::unique_ptr<Event> VendorDriver::make_event() { return std::make_unique<VendorEvent>(*this, new_event()); }

// A driver keeps an event that is destroyed until it has been reached, so nothing has to wait.
std::unique_ptr<TimedEvent> VendorDriver::make_timed_event() {
  void* event = nullptr;
  api().event_create(&event, 0);
  return std::make_unique<VendorEvent>(*this, Handle(event, [this](void* owned) {
    choose_card();
    api_.event_destroy.unchecked(owned);
  }));
}

std::unique_ptr<Uploader> VendorDriver::make_uploader() {
  if (!side_stream_ && api_.stream_wait_event) side_stream_ = new_stream();
  return std::make_unique<VendorUploader>(*this);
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
  if (kernel.shared_bytes() > 0)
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

// The numbers are those of the enums of cuTensorMapEncodeTiled.
TensorMap VendorDriver::map_tensor(const TensorTiling& tiling) {
  constexpr int kBytes = 0;
  constexpr int kSwizzle128 = 3;
  constexpr int kFetchWholeLines = 2;
  constexpr std::array<uint32_t, 4> kEveryElement = {1, 1, 1, 1};
  std::array<uint32_t, 4> tile{};
  std::ranges::copy(tiling.tile, tile.begin());
  TensorMap map{};
  api().map_tensor(&map, kBytes, tile.size(), tiling.data, tiling.sizes.data(), tiling.strides.data(), tile.data(),
                   kEveryElement.data(), /*interleave=*/0, tiling.swizzled ? kSwizzle128 : 0, kFetchWholeLines,
                   /*fill=*/0);
  return map;
}

void VendorDriver::abandon_recording() noexcept {
  void* recorded = nullptr;
  if (api_.capture_end.unchecked(stream_.get(), &recorded) == 0) api_.graph_destroy.unchecked(recorded);
}

Driver::Graph VendorDriver::end_recording() {
  void* recorded = nullptr;
  api().capture_end(stream_.get(), &recorded);
  const Handle graph = own(recorded, api_.graph_destroy);
  void* instance = nullptr;
  api_.graph_instantiate(&instance, recorded, nullptr, nullptr, 0);
  return [this, graph, instance = own(instance, api_.graph_exec_destroy)] {
    api().graph_launch(instance.get(), stream_.get());
  };
}

void VendorDriver::multiply(const BlasProduct& product) {
  api();
  if (blas_stream_ != stream_.get()) {
    // The library has one scratch area, so products on two streams must not overlap.
    const std::unique_ptr<TimedEvent> earlier = make_timed_event();
    const Handle stream = std::exchange(stream_, Handle(Handle(), blas_stream_));
    earlier->record();
    stream_ = stream;
    earlier->hold_queue();
    blas_->set_stream(blas_stream_ = stream_.get());
  }
  blas_->multiply(product);
}

}  // namespace anywarp

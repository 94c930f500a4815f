#include "device/gpu/vendor_driver.h"

#include "core/error.h"
#include "core/log.h"
#include "core/tune.h"
#include "device/gpu/blas.h"

namespace anywarp {
namespace {

class VendorDriver final : public Driver {
 public:
  VendorDriver(const Card& card, bool early_launch)
      : api_(*card.api), numbers_(api_.vendor.numbers), early_launch_(early_launch) {
    void* context = nullptr;
    api_.context_retain(&context, card.handle);
    context_ = {context, [this, card = card.handle](void*) { api_.context_release.unchecked(card); }};
    void* stream = nullptr;
    api().stream_create(&stream, numbers_.stream_non_blocking);
    stream_ = {stream, [this](void* owned) { api_.stream_destroy.unchecked(owned); }};
  }

  ~VendorDriver() override { drain(); }  // also makes the context current for the members' clean-up

  bool start_blas(const Card& card) {
    try {
      blas_ = std::make_unique<Blas>(api().vendor, card.facts, stream_.get());
    } catch (const Error& error) {
      log(LogLevel::kInfo, "Long prompts will use anywarp's own matrix kernel, which is slower. {}", error.what());
    }
    return blas_ != nullptr;
  }

  MemoryInfo memory() override {
    size_t available = 0;
    size_t total = 0;
    api().memory_info(&available, &total);
    return {.total = static_cast<int64_t>(total), .available = static_cast<int64_t>(available)};
  }

  void* allocate(int64_t bytes) override {
    void* data = nullptr;
    api().allocate(&data, bytes);
    return data;
  }

  void release(void* data) noexcept override {
    drain();
    api_.release.unchecked(data);
  }

  std::shared_ptr<std::byte> allocate_staging(int64_t bytes) override {
    void* data = nullptr;
    api().host_allocate(&data, bytes, 0);
    return std::static_pointer_cast<std::byte>(own(data, api_.host_release));
  }

  void upload(void* to, const void* from, int64_t bytes) override { api().upload(to, from, bytes, stream_.get()); }
  void download(void* to, const void* from, int64_t bytes) override { api().download(to, from, bytes, stream_.get()); }
  void zero(void* data, int64_t bytes) override { api().fill(data, 0, bytes, stream_.get()); }
  void synchronize() override { api().stream_synchronize(stream_.get()); }

  std::unique_ptr<Event> make_event() override {
    void* event = nullptr;
    api().event_create(&event, numbers_.event_without_timing);
    return std::make_unique<VendorEvent>(*this, own(event, api_.event_destroy));
  }

  Launcher load(const Kernel& kernel, const std::string& binary) override {
    void* loaded = nullptr;
    api().module_load(&loaded, binary.data());
    Handle module = own(loaded, api_.module_unload);
    void* function = nullptr;
    api_.module_function(&function, loaded, kernel.entry().c_str());
    if (kernel.shared_bytes() > 0)
      api_.function_set_attribute(function, numbers_.function_shared_bytes, kernel.shared_bytes());
    if (const int percent = tune("carve", -1); percent >= 0 && kernel.shared_bytes() < 90000 &&
                                               kernel.entry() != "attention_prompt" && kernel.entry() != "matmul")
      api_.function_set_attribute(function, numbers_.function_shared_percent, percent);
    return [this, module = std::move(module), function, threads = kernel.threads(), shared = kernel.shared_bytes()](
               Grid grid, const void* arguments, size_t) { launch(function, grid, threads, shared, arguments); };
  }

  Graph record(const std::function<void()>& work) override {
    api().capture_begin(stream_.get(), numbers_.capture_relaxed);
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
    api_.graph_instantiate(&instance, recorded, 0);
    return [this, instance = own(instance, api_.graph_exec_destroy)] {
      api().graph_launch(instance.get(), stream_.get());
    };
  }

  void multiply(const BlasProduct& product) override {
    api();
    blas_->multiply(product);
  }

 private:
  using Handle = std::shared_ptr<void>;

  class VendorEvent final : public Event {
   public:
    VendorEvent(VendorDriver& driver, Handle event) : driver_(driver), event_(std::move(event)) {}
    void record() override { driver_.api().event_record(event_.get(), driver_.stream_.get()); }
    void wait() override { driver_.api().event_synchronize(event_.get()); }

   private:
    VendorDriver& driver_;
    Handle event_;
  };

  // The current context belongs to the thread, and other code in the process may change it between our calls.
  const VendorApi& api() {
    api_.context_set(context_.get());
    return api_;
  }

  void drain() noexcept {
    api_.context_set.unchecked(context_.get());
    api_.stream_synchronize.unchecked(stream_.get());
  }

  Handle own(void* handle, const DriverCall<void*>& destroy) {
    return {handle, [this, &destroy](void* owned) {
              drain();
              destroy.unchecked(owned);
            }};
  }

  void launch(void* function, Grid grid, unsigned threads, unsigned shared_bytes, const void* arguments) {
    const auto x = static_cast<unsigned>(grid.x);
    const auto y = static_cast<unsigned>(grid.y);
    const auto z = static_cast<unsigned>(grid.z);
    if (!early_launch_)
      return api().launch(function, x, y, z, threads, 1, 1, shared_bytes, stream_.get(), &arguments, nullptr);
    const LaunchAttribute early{.id = numbers_.launch_early, .value = {1}};
    const LaunchConfig config{{x, y, z}, {threads, 1, 1}, shared_bytes, stream_.get(), &early, 1};
    api().launch_with_attributes(&config, function, &arguments, nullptr);
  }

  const VendorApi& api_;
  const DriverNumbers& numbers_;
  const bool early_launch_;
  Handle context_;
  Handle stream_;
  std::unique_ptr<Blas> blas_;
};

}  // namespace

std::unique_ptr<GpuDevice> open_card(const Card& card) {
  Target target = card.target;
  target.features = without_disabled(target.features);
  Toolchain toolchain = find_toolchain(card.api->vendor, card.facts);
  auto driver = std::make_unique<VendorDriver>(card, target.features.early_launch);
  target.features.blas = target.features.blas && driver->start_blas(card);
  return std::make_unique<GpuDevice>(card.id, card.name, target, std::move(toolchain), std::move(driver));
}

}  // namespace anywarp

#pragma once

#include "device/gpu/blas.h"
#include "device/gpu/card.h"
#include "device/gpu/unified_memory.h"

namespace anywarp {

// A card, through its vendor's library.
class VendorDriver final : public Driver {
 public:
  explicit VendorDriver(const Card& card);
  ~VendorDriver() override { drain(); }  // also makes the card current for the members' clean-up

  // Does nothing the second time. Throws if the library does not start.
  void start_blas(const fs::path& library);

  MemoryInfo memory() override;
  void* allocate(int64_t bytes) override;
  void release(void* data) noexcept override;
  std::shared_ptr<std::byte> allocate_staging(int64_t bytes) override;
  void upload(void* to, const void* from, int64_t bytes) override { upload_on(stream_, {to, from, bytes}); }
  void download(void* to, const void* from, int64_t bytes) override;
  void zero(void* data, int64_t bytes) override { api().fill(data, 0, bytes, stream_.get()); }
  void synchronize() override { api().stream_synchronize(stream_.get()); }
  std::unique_ptr<Event> make_event() override;
  std::unique_ptr<TimedEvent> make_timed_event() override;
  void use_stream(void* stream) override { stream_ = Handle(Handle(), stream); }
  void* make_stream() override { return streams_.emplace_back(new_stream()).get(); }
  std::unique_ptr<Uploader> make_uploader() override;
  void* native_stream() override;
  std::shared_ptr<void> pin(void* data, int64_t bytes) override;
  Launcher load(const Kernel& kernel, const std::string& binary) override;
  void set_early_launch(bool on) override { early_launch_ = on; }
  void begin_recording() override { api().capture_begin(stream_.get(), numbers_.capture_mode); }
  Graph end_recording() override;
  void abandon_recording() noexcept override;
  std::shared_ptr<std::byte> allocate_mapped(int64_t bytes) override;
  void multiply(const BlasProduct& product) override;
  TensorMap map_tensor(const TensorTiling& tiling) override;

 private:
  using Handle = std::shared_ptr<void>;
  class VendorEvent;
  class VendorUploader;

  // The current card belongs to the thread, and other code in the process may change it between our calls.
  const VendorApi& api();
  void choose_card() noexcept;
  void drain() noexcept;
  Handle own(void* handle, const DriverCall<void*>& destroy);
  Handle new_stream();
  Handle new_event();
  void upload_on(const Handle& stream, const Uploader::Copy& copy);
  void launch(void* function, Grid grid, unsigned threads, unsigned shared_bytes, const void* arguments);

  const VendorApi& api_;
  const DriverNumbers& numbers_;
  const int card_;
  bool early_launch_ = false;
  std::optional<UnifiedMemory> unified_;
  Handle context_;
  std::vector<Handle> streams_;  // all that it has made, but the side stream
  Handle stream_;                // the one in use
  Handle side_stream_;           // of all uploaders
  std::unique_ptr<Blas> blas_;
  void* blas_stream_ = nullptr;
};

}  // namespace anywarp

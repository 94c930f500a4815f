#pragma once

#include <map>
#include <type_traits>
#include <unordered_map>

#include "device/gpu/proof.h"
#include "device/gpu/recording.h"

namespace anywarp {

namespace ops {
class PlanBook;
}

// Any GPU: a target, a compiler for it, and a driver. With no driver it can only do dry runs and compile.
class GpuDevice final : public Device {
 public:
  GpuDevice(std::string id, std::string name, const Target& target, Toolchain toolchain, std::unique_ptr<Driver> driver,
            Failures failures = {});

  const Target& target() const { return target_; }
  const Compiler& compiler() const { return compiler_; }
  const Failures& failures() const { return failures_; }  // the fast paths that failed the self-test

  // What dry runs have asked for since the last prepare_kernels().
  std::vector<Kernel> noted_kernels() const;
  void forget_noted_kernels() { noted_.clear(); }
  int64_t noted_launches() const { return noted_launches_; }  // in all dry runs so far, BLAS calls included
  int64_t noted_blas_calls() const { return noted_blas_calls_; }
  void forget_graphs() { graphs_.clear(); }
  int graph_count() const { return static_cast<int>(graphs_.size()); }

  // The card's tuned plans, which it only keeps for the ops. Null if they are to take their defaults.
  ops::PlanBook* plans() const { return plans_.get(); }
  void use_plans(std::shared_ptr<ops::PlanBook> plans) { plans_ = std::move(plans); }

  // As prepare_kernels(), but it leaves out those that fail. It asks `goes_on` ten times a second, and starts no more
  // compilers once that is false.
  void try_kernels(const std::function<bool()>& goes_on);

  // Calls `work`, and then unloads the kernels that it loaded.
  void with_passing_kernels(const std::function<void()>& work);

  // A kernel that no dry run noted is compiled now.
  template <class Arguments>
  void launch(const Kernel& kernel, Grid grid, const Arguments& arguments) {
    static_assert(std::is_trivially_copyable_v<Arguments>);
    launch(kernel, grid, &arguments, sizeof arguments);
  }
  void multiply(const BlasProduct& product);
  TensorMap map_tensor(const TensorTiling& tiling) { return in_dry_run() ? TensorMap{} : driver().map_tensor(tiling); }

  // For launches outside dry runs and graphs. It lasts as long as the device, or with_passing_kernels().
  const Driver::Launcher& launcher(const Kernel& kernel);

  // From now on a kernel starts only when the one before it has finished.
  void forgo_early_launch() { driver().set_early_launch(early_launch_ = false); }

  // Calls `launches`, whose kernels each start only when the one before has ended. So they may read at once what it
  // wrote.
  void without_early_launch(const std::function<void()>& launches);

  // As Driver describes them.
  std::unique_ptr<Uploader> make_uploader() { return driver().make_uploader(); }
  void* native_stream() { return queue().native_stream(); }
  std::shared_ptr<void> pin(void* data, int64_t bytes) { return driver().pin(data, bytes); }
  std::shared_ptr<std::byte> allocate_mapped(int64_t bytes) { return driver().allocate_mapped(bytes); }

  bool is_gpu() const override { return true; }
  MemoryInfo memory() override { return driver().memory(); }
  void* allocate(int64_t bytes) override { return driver().allocate(bytes); }
  void release(void* data, int64_t /*bytes*/) noexcept override { driver_->release(data); }
  std::shared_ptr<std::byte> allocate_staging(int64_t bytes) override { return driver().allocate_staging(bytes); }
  void upload(void* to, const void* from, int64_t bytes) override;
  void download(void* to, const void* from, int64_t bytes) override;
  void zero(void* data, int64_t bytes) override;
  void synchronize() override;
  std::unique_ptr<Event> make_event() override { return driver().make_event(); }
  std::unique_ptr<TimedEvent> make_timed_event() override { return driver().make_timed_event(); }
  void use_stream(void* stream) override { driver().use_stream(stream); }
  void* make_stream() override { return driver().make_stream(); }
  void replay(uint64_t key, const std::function<void()>& work) override;
  void limit_graphs(int count) override;
  void host_callback(const std::function<void()>& work) override;
  void prepare_kernels(const std::function<void()>& meanwhile) override;

 private:
  struct KeptGraph {
    Driver::Graph launch;
    uint64_t last_use;
  };

  Driver& driver();
  Driver& queue();  // the driver, for work that a graph can record
  Driver::Graph record(const std::function<void()>& work);
  void drop_graphs_beyond(int count);
  void launch(const Kernel& kernel, Grid grid, const void* arguments, size_t bytes);

  Target target_;
  bool early_launch_ = target_.features.early_launch;
  Compiler compiler_;
  std::unique_ptr<Driver> driver_;
  Failures failures_;
  std::shared_ptr<ops::PlanBook> plans_;
  std::map<std::string, Kernel> noted_;
  int64_t noted_launches_ = 0;
  int64_t noted_blas_calls_ = 0;
  std::unordered_map<std::string, Driver::Launcher> loaded_;
  std::unordered_map<uint64_t, KeptGraph> graphs_;
  int graph_limit_ = 128;
  uint64_t replays_ = 0;
  std::optional<Recording> recording_;
};

}  // namespace anywarp

#include "ops/transfer/collectives.h"

#include <algorithm>

#include "device/ranks/communicator.h"
#include "kernels/shared/ranks.h"
#include "ops/dispatch.h"

namespace anywarp::ops {
namespace {

constexpr int64_t kTrialFloats = 64;

void check_exchanged(const Tensor& tensor) {
  check_operand("An operand of a collective", tensor, tensor.shape(), tensor);
  check_dtype("An operand of a collective", tensor, DType::kFloat32);
}

}  // namespace

Collectives::Collectives(Device& device, Peers& peers)
    : device_(device), peers_(peers), staging_bytes_((peers.size() + 1) * kTrialFloats * size_of(DType::kFloat32)) {}

Collectives::~Collectives() = default;

bool Collectives::leads() const { return peers_.rank() == 0; }

void Collectives::connect(std::unique_ptr<Communicator> library) {
  library_ = std::move(library);
  peers_.together([&] {
    if (device_.is_gpu() && !library_) staging_ = device_.allocate_staging(staging_bytes_);
    trial_ = Tensor::empty(device_, DType::kFloat32, {peers_.size() + 1, kTrialFloats});
  });
  library_ ? library_->watched([this] { prove(); }) : prove();
}

// It also has the library make its connections, which it does on first use.
void Collectives::prove() {
  const int ranks = peers_.size();
  const Tensor own = trial_.rows(ranks, 1);
  std::vector<float> values(trial_.count());
  for (int i = 0; i < kTrialFloats; ++i) values[i] = static_cast<float>(i * (peers_.rank() + 1));
  own.upload(values.data());
  gather(trial_.rows(0, ranks), own);
  sum(own);
  trial_.download(values.data());
  for (int row = leads() ? 0 : ranks; row <= ranks; ++row) {
    for (int i = 0; i < kTrialFloats; ++i) {
      const int expected = i * (row < ranks ? row + 1 : ranks * (ranks + 1) / 2);
      if (values[row * kTrialFloats + i] == static_cast<float>(expected)) continue;
      throw Error(
          Status::kDevice, "A trial of the collectives gave {} wrong values. {}", device_.id(),
          library_ ? "ANYWARP_COLLECTIVES=host does without " + library_->name() + "." : "Check the MPI library.");
    }
  }
}

bool Collectives::only_notes(int64_t staged_bytes) {
  if (device_.in_dry_run()) staging_bytes_ = std::max(staging_bytes_, staged_bytes);
  if (staged_bytes > staging_bytes_) throw Error(Status::kInternal, "A collective is larger than was planned.");
  return device_.in_dry_run();
}

// The staging is free again: the download comes after the last upload in the card's queue.
void Collectives::sum(const Tensor& x) {
  check_exchanged(x);
  if (only_notes(x.bytes()) || x.count() == 0) return;
  const auto count = static_cast<size_t>(x.count());
  if (library_) return library_->sum(x.data<float>(), count);
  if (!device_.is_gpu()) return peers_.sum({x.data<float>(), count});
  device_.host_callback([this, count, data = x.data(), bytes = x.bytes()] {
    device_.download(staging(), data, bytes);
    device_.synchronize();
    peers_.sum({staging(), count});
    device_.upload(data, staging(), bytes);
  });
}

void Collectives::gather(const Tensor& all, const Tensor& own) {
  check_exchanged(all);
  check_exchanged(own);
  require(all.count() == peers_.size() * own.count(), "Shape {} cannot hold {} of {}.", all.shape(), peers_.size(),
          own.shape());
  if (only_notes(own.bytes() + all.bytes()) || own.count() == 0) return;
  const auto count = static_cast<size_t>(own.count());
  if (library_) return library_->all_gather(all.data<float>(), own.data<float>(), count);
  if (!device_.is_gpu()) return peers_.gather({own.data<float>(), count}, all.data<float>());
  device_.host_callback([this, count, to = all.data(), from = own.data(), bytes = own.bytes()] {
    device_.download(staging(), from, bytes);
    device_.synchronize();
    peers_.gather({staging(), count}, staging() + count);
    if (leads()) device_.upload(to, staging() + count, bytes * peers_.size());
  });
}

// A kernel rather than the driver's fill, so that early launch goes on through it.
void clear(const Tensor& x) {
  check_exchanged(x);
  if (GpuDevice* gpu = gpu_of(x.device()))
    return gpu->launch(Kernel("rows/clear", kBlockThreads), {ceil_div(x.count(), kBlockThreads)},
                       ClearArguments{x.data<float>(), x.count()});
  if (!x.device().in_dry_run()) std::fill_n(x.data<float>(), x.count(), 0.0F);
}

void renumber(const Tensor& ids, int first, int count) {
  check_operand("The list of ids", ids, ids.shape(), ids);
  check_dtype("The list of ids", ids, DType::kInt32);
  if (GpuDevice* gpu = gpu_of(ids.device()))
    return gpu->launch(Kernel("moe/renumber", kBlockThreads), {ceil_div(ids.count(), kBlockThreads)},
                       RenumberArguments{ids.data<int>(), static_cast<int>(ids.count()), first, count});
  if (ids.device().in_dry_run()) return;
  for (int32_t& id : std::span(ids.data<int32_t>(), ids.count())) id = (id + count - first) % count;
}

}  // namespace anywarp::ops

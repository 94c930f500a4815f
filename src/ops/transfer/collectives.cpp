#include "ops/transfer/collectives.h"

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

Collectives::Collectives(Device& device, Peers& peers) : device_(device), peers_(peers), staging_(device) {
  staging_.reserve((peers.size() + 1) * kTrialFloats * size_of(DType::kFloat32));
}

Collectives::~Collectives() = default;

bool Collectives::leads() const { return peers_.rank() == 0; }

void Collectives::connect(std::unique_ptr<Communicator> library) {
  library_ = std::move(library);
  peers_.together([&] {
    if (device_.is_gpu() && !library_) staging_.allocate();
    trial_ = Tensor::empty(device_, DType::kFloat32, {peers_.size() + 1, kTrialFloats});
  });
  library_ ? library_->watched([this] { prove(); }) : prove();
}

// The self-test. It also makes the library connect, which it does on first use.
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

// The staging can be reused at once: this download is queued after the upload that last read it.
void Collectives::sum(const Tensor& x) {
  check_exchanged(x);
  const auto count = static_cast<size_t>(x.count());
  if (count == 0) return;
  auto* const staged = reinterpret_cast<float*>(staging_.at(0, x.bytes()));
  device_.execute([&] {
    if (library_) return library_->sum(x.data<float>(), count);
    if (!device_.is_gpu()) return peers_.sum({x.data<float>(), count});
    device_.host_callback([this, count, staged, data = x.data(), bytes = x.bytes()] {
      device_.download(staged, data, bytes);
      device_.synchronize();
      peers_.sum({staged, count});
      device_.upload(data, staged, bytes);
    });
  });
}

void Collectives::gather(const Tensor& all, const Tensor& own) {
  check_exchanged(all);
  check_exchanged(own);
  require(all.count() == peers_.size() * own.count(), "Shape {} cannot hold {} of {}.", all.shape(), peers_.size(),
          own.shape());
  const auto count = static_cast<size_t>(own.count());
  if (count == 0) return;
  auto* const staged = reinterpret_cast<float*>(staging_.at(0, own.bytes() + all.bytes()));
  device_.execute([&] {
    if (library_) return library_->all_gather(all.data<float>(), own.data<float>(), count);
    if (!device_.is_gpu()) return peers_.gather({own.data<float>(), count}, all.data<float>());
    device_.host_callback([this, count, staged, to = all.data(), from = own.data(), bytes = own.bytes()] {
      device_.download(staged, from, bytes);
      device_.synchronize();
      peers_.gather({staged, count}, staged + count);
      if (leads()) device_.upload(to, staged + count, bytes * peers_.size());
    });
  });
}

// A kernel rather than the driver's memset, which would stop the next kernel from launching early.
void renumber(const Tensor& ids, int first, int count) {
  check_operand("The list of ids", ids, ids.shape(), ids);
  check_dtype("The list of ids", ids, DType::kInt32);
  if (GpuDevice* gpu = gpu_of(ids.device()))
    return gpu->launch(Kernel("moe/renumber", kBlockThreads), {ceil_div(ids.count(), kBlockThreads)},
                       RenumberArguments{ids.data<int>(), static_cast<int>(ids.count()), first, count});
  ids.device().execute([&] {
    for (int32_t& id : std::span(ids.data<int32_t>(), ids.count())) id = (id + count - first) % count;
  });
}

}  // namespace anywarp::ops

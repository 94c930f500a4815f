#include "ops/moe/expert_stream.h"

#include <algorithm>
#include <set>

#include "core/system.h"
#include "ops/gemm/linear_gpu.h"
#include "ops/moe/host_panels.h"

namespace anywarp::ops {
namespace {

// PCIe takes about 10 ms to fill the ring, which is longer than a layer's attention takes.
constexpr int64_t kRingBytes = 384 << 20;
constexpr int64_t kMostSlots = 8;

int64_t bytes_of(const std::vector<Matrix>& wave) {
  int64_t bytes = 0;
  for (const Matrix& part : wave) bytes += part.tensor().bytes();
  return bytes;
}

// `arguments` has the pointers, and where the part's outputs belong.
void expand_panels(GpuDevice& card, const Matrix& part, PanelArguments arguments) {
  auto [kernel, panels, panel_bytes] =
      PanelKernel(part.quantized() ? "quant/panels_expand" : "quant/panels_copy", part);
  kernel.shared_memory(cpu::kPanelRows * (PanelKernel::kBlockCols * size_of(part.dtype()) + kVectorBytes))
      .type("Out", part.dtype())
      .constant("kStride", part.stride());
  arguments.member_bytes = part.member_bytes();
  arguments.panel_bytes = panel_bytes;
  arguments.outputs = static_cast<int>(part.outputs());
  card.launch(kernel, {ceil_div(part.stride(), PanelKernel::kBlockCols), panels, part.count()}, arguments);
}

}  // namespace

ExpertStream::ExpertStream(Device& card) : card_(*gpu_of(card)) {}

int64_t ExpertStream::slot_bytes() const {
  int64_t most = 0;
  for (const Wave& wave : waves_) most = std::max(most, bytes_of(wave));
  return most;
}

int64_t ExpertStream::ring_size() const {
  if (waves_.empty()) return 0;
  return std::min(std::clamp<int64_t>(kRingBytes / slot_bytes(), 2, kMostSlots), std::ssize(waves_) / 2 + 1);
}

void ExpertStream::allocate() {
  const auto storage = std::make_shared<Storage>(card_);
  ring_.resize(ring_size());
  for (Slot& slot : ring_)
    slot = {Tensor::append_to(storage, DType::kInt32, {slot_bytes() / 4}), card_.make_uploader()};
  storage->allocate();
}

bool ExpertStream::pin() {
  std::set<const Storage*> storages;
  for (const Wave& wave : waves_) {
    for (const Matrix& part : wave) storages.insert(&part.tensor().storage());
  }
  for (const Storage* storage : storages) pins_.push_back(card_.pin(storage->data(), storage->bytes()));
  return std::ranges::count(pins_, nullptr) == 0;
}

double ExpertStream::measure_seconds() {
  double seconds = 0;
  for (int trial = 0; trial < 2; ++trial) {  // the first is a warm-up
    const Stopwatch clock;
    begin_step();
    for (const Slot& slot : ring_) slot.uploader->join();
    card_.synchronize();
    seconds = clock.seconds();
  }
  int64_t sent = 0;
  int64_t all = 0;
  for (size_t i = 0; i < waves_.size(); ++i) {
    all += bytes_of(waves_[i]);
    sent += i < ring_.size() ? bytes_of(waves_[i]) : 0;
  }
  return seconds * static_cast<double>(all) / static_cast<double>(sent);
}

void ExpertStream::send(size_t wave) {
  if (wave >= waves_.size()) return;
  std::vector<Uploader::Copy> copies;
  auto* to = slot_of(wave).memory.data<std::byte>();
  for (const Matrix& part : waves_[wave]) {
    copies.push_back({to, part.tensor().data(), part.tensor().bytes()});
    to += part.tensor().bytes();
  }
  slot_of(wave).uploader->start(copies);
}

void ExpertStream::begin_step() {
  next_ = 0;
  card_.execute([&] {
    for (size_t wave = 0; wave < ring_.size(); ++wave) send(wave);
  });
}

void ExpertStream::unpack_next(const Tensor& dense, const Wave& wave) {
  if (ring_.empty() && next_ == waves_.size()) waves_.push_back(wave);  // the plan is open until allocate()
  if (next_ >= waves_.size() || waves_[next_][0].tensor().data() != wave[0].tensor().data())
    throw Error(Status::kInternal, "Experts are needed in another order than was planned. Please report it.");
  PanelArguments arguments{.out = dense.data()};
  card_.execute([&] { slot_of(next_).uploader->join(); });
  for (const Matrix& part : wave) arguments.all_outputs += static_cast<int>(part.outputs());
  int64_t used = 0;
  for (const Matrix& part : wave) {
    card_.execute([&] { arguments.panels = slot_of(next_).memory.data<std::byte>() + used; });
    expand_panels(card_, part, arguments);
    used += part.tensor().bytes();
    arguments.first_output += static_cast<int>(part.outputs());
  }
  card_.execute([&] { send(next_ + ring_.size()); });
  ++next_;
}

void ExpertStream::for_each_wave(Workspace& workspace, const Experts& on_host, Matrix Experts::Slice::*set,
                                 const Use& use) {
  const Matrix& sample = on_host.slices[0].*set;
  int64_t rows = 0;
  for (const Experts::Slice& slice : on_host.slices) rows += (slice.*set).rows();
  // Weights that are not quantised go in smaller waves, so that the ring still holds several.
  const int64_t most =
      wave_size(on_host.count(), rows * sample.stride() * size_of(sample.dtype()) * (sample.quantized() ? 1 : 2));
  const Workspace::Scope scope(workspace);
  const Tensor dense = workspace.take(sample.dtype(), {most * rows, sample.stride()});
  for (int64_t first = 0; first < on_host.count(); first += most) {
    const int64_t count = std::min(most, on_host.count() - first);
    Wave wave;
    for (const Experts::Slice& slice : on_host.slices) wave.push_back((slice.*set).members(first, count));
    unpack_next(dense, wave);
    use({dense.rows(0, count * rows), sample.gated(), count}, first);
  }
}

}  // namespace anywarp::ops

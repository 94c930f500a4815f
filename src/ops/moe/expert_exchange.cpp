#include "ops/moe/expert_exchange.h"

#include <algorithm>

#include "kernels/shared/exchange.h"
#include "ops/dispatch.h"
#include "ops/moe/host_panels.h"

namespace anywarp::ops {
namespace {

// `panels` is a copy of `part` on the card. It has the outputs of `whole` from `first_output` on.
void exchange_panels(GpuDevice& card, const Matrix& whole, const Matrix& part, void* panels, int64_t first_output) {
  auto [kernel, count, panel_bytes] =
      PanelKernel(part.quantized() ? "transfer/panels_exchange" : "transfer/panels_exchange_dense", part);
  if (!part.quantized())
    kernel.type("Weight", part.dtype())
        .constant("kCols", part.cols())
        .constant("kRowBytes", whole.stride() * size_of(part.dtype()));
  card.launch(kernel, {ceil_div(part.cols(), PanelKernel::kBlockCols), count},
              PanelExchangeArguments{.rows = whole.tensor().data(),
                                     .panels = panels,
                                     .panel_bytes = panel_bytes,
                                     .outputs = static_cast<int>(part.outputs()),
                                     .first_output = static_cast<int>(first_output),
                                     .all_outputs = static_cast<int>(whole.outputs())});
}

}  // namespace

ExpertExchange::ExpertExchange(Device& card) : card_(*gpu_of(card)) {}

void ExpertExchange::declare(const Experts& on_card, const Experts& on_host) {
  for (const Experts::Slice& slice : on_host.slices) {
    for (const auto set : slice.sets()) buffer_bytes_ = std::max(buffer_bytes_, (slice.*set).member_bytes());
  }
  card_.dry_run([&] { exchange(on_card, 0, on_host, 0); });
}

void ExpertExchange::allocate() {
  buffer_ = Tensor::empty(card_, DType::kInt32, {ceil_div(buffer_bytes_, 4)});
  stream_ = card_.make_stream();
  queued_ = card_.make_timed_event();
}

void ExpertExchange::beside_queue(Event& done, const std::function<void()>& work) {
  queued_->record();
  void* const own = card_.native_stream();
  card_.use_stream(stream_);
  try {
    queued_->hold_queue();
    work();
    done.record();
  } catch (...) {
    card_.use_stream(own);
    throw;
  }
  card_.use_stream(own);
}

void ExpertExchange::exchange(const Experts& on_card, int64_t on_card_member, const Experts& on_host,
                              int64_t on_host_member) {
  for (const auto set : on_card.slices[0].sets()) {
    const Matrix whole = (on_card.slices[0].*set).members(on_card_member, 1);
    int64_t first_output = 0;
    for (const Experts::Slice& slice : on_host.slices) {
      const Matrix part = (slice.*set).members(on_host_member, 1);
      card_.upload(buffer_.data(), part.tensor().data(), part.member_bytes());
      exchange_panels(card_, whole, part, buffer_.data(), first_output);
      card_.download(part.tensor().data(), buffer_.data(), part.member_bytes());
      first_output += part.outputs();
    }
  }
}

void exchange_rows(const Tensor& table, int64_t a, int64_t b) {
  require(size_of(table.dtype()) == 4 && table.contiguous(), "Only rows of whole words can change places.");
  const int64_t words = table.count() / table.size(0);
  auto* const first = table.rows(a, 1).data<unsigned>();
  auto* const second = table.rows(b, 1).data<unsigned>();
  if (GpuDevice* gpu = gpu_of(table.device()))
    return gpu->launch(Kernel("transfer/exchange_words", kBlockThreads), {ceil_div(words, kBlockThreads)},
                       WordExchangeArguments{first, second, static_cast<int>(words)});
  table.device().execute([&] {
    const auto bytes = std::as_writable_bytes(std::span(first, words));
    std::swap_ranges(bytes.begin(), bytes.end(), reinterpret_cast<std::byte*>(second));
  });
}

void look_up(const Tensor& ids, const Tensor& table) {
  check_operand("The table of ids", table, table.shape(), ids);
  for (const Tensor* operand : {&ids, &table}) check_dtype("An operand of look_up", *operand, DType::kInt32);
  if (GpuDevice* gpu = gpu_of(ids.device()))
    return gpu->launch(Kernel("transfer/look_up", kBlockThreads), {ceil_div(ids.count(), kBlockThreads)},
                       LookUpArguments{ids.data<int>(), table.data<int>(), static_cast<int>(ids.count())});
  ids.device().execute([&] {
    for (int32_t& id : std::span(ids.data<int32_t>(), ids.count())) id = table.data<int32_t>()[id];
  });
}

}  // namespace anywarp::ops

#include "ops/transfer/host_link.h"

#include <algorithm>
#include <atomic>

#include "core/system.h"
#include "device/cpu/lookahead.h"
#include "device/gpu/probe.h"
#include "ops/dispatch.h"
#include "ops/rows/elementwise.h"

namespace anywarp::ops {

HostLink::HostLink(Device& card, Device& host) : card_(*gpu_of(card)), workspace_(host), inbox_(card), outbox_(card) {}

void HostLink::allocate() {
  const bool mapped = card_.target().features.mapped_memory;
  workspace_.allocate();
  for (Staging* staging : {&inbox_, &outbox_}) {
    mapped && staging->bytes() > 0 ? staging->allocate(card_.allocate_mapped(staging->bytes())) : staging->allocate();
  }
  copied_ = card_.make_event();
  if (!mapped) return;
  signals_ = std::reinterpret_pointer_cast<Signals>(card_.allocate_mapped(sizeof(Signals)));
  *signals_ = {};
}

bool HostLink::maps(const Tensor& rows) const {
  return card_.target().features.mapped_memory && rows.size(0) <= kMaxReplayTokens;
}

void HostLink::start(const std::vector<Tensor>& tensors) {
  sent_ = tensors;
  HandOverArguments parts{.arrived = signals_ ? signals_->arrived : nullptr};
  int64_t used = 0;
  for (size_t i = 0; i < tensors.size(); used += tensors[i++].bytes()) {
    parts.to[i] = reinterpret_cast<unsigned*>(inbox_.at(used, tensors[i].bytes()));
    parts.from[i] = tensors[i].data<unsigned>();
    parts.words[i] = static_cast<int>(tensors[i].size(1));
  }
  if (maps(tensors[0])) return card_.launch(probe::hand_over_kernel(), {tensors[0].size(0)}, parts);
  card_.host_callback([this, parts, tensors] {
    for (size_t i = 0; i < tensors.size(); ++i) card_.download(parts.to[i], parts.from[i], tensors[i].bytes());
    card_.execute([&] { copied_->record(); });
  });
}

void HostLink::send_guess(int turn, const Tensor& ids) {
  card_.launch(probe::hand_over_kernel(), {},
               HandOverArguments{.to = {reinterpret_cast<unsigned*>(guess(turn))},
                                 .from = {ids.data<unsigned>()},
                                 .words = {static_cast<int>(ids.count())},
                                 .arrived = signals_ ? &signals_->unwatched : nullptr});
}

// Polling the flags has the least latency. After a while it waits through the driver instead, since only that can
// report a failed card.
void HostLink::await_flags(int64_t tokens) {
  constexpr double kWatchSeconds = 2e-3;
  const Stopwatch clock;
  Lookahead& expected = Lookahead::while_idle();
  while (std::atomic_ref(signals_->arrived[0]).load(std::memory_order_relaxed) == 0 && expected.fetch_some()) {
  }
  for (unsigned& flag : std::span(signals_->arrived, tokens)) {
    while (std::atomic_ref(flag).load(std::memory_order_acquire) == 0 && clock.seconds() < kWatchSeconds) {
    }
    if (std::atomic_ref(flag).load(std::memory_order_acquire) == 0) card_.synchronize();
  }
  std::fill_n(signals_->arrived, tokens, 0);
}

// The outbox is free: the data that arrives here was queued after the card's last read of it.
std::byte* HostLink::fill_outbox(const std::vector<Tensor>& sent, const Work& work) {
  card_.execute([&] { maps(sent[0]) ? await_flags(sent[0].size(0)) : copied_->wait(); });
  const Workspace::Scope scope(workspace_);
  std::vector<Tensor> arrived;
  int64_t used = 0;
  for (const Tensor& tensor : sent) {
    arrived.push_back(workspace_.take(tensor.dtype(), tensor.shape()));
    arrived.back().upload(inbox_.at(used, tensor.bytes()));
    used += tensor.bytes();
  }
  const Tensor result = work(arrived);
  std::byte* const staged = outbox_.at(0, result.bytes());
  result.download(staged);
  return staged;
}

void HostLink::finish(const Tensor& to, const Work& work) {
  card_.host_callback([=, this, sent = sent_] { to.upload(fill_outbox(sent, work)); });
}

void HostLink::finish_adding(Workspace& on_card, const Tensor& to, const Work& work) {
  if (!maps(to)) {
    const Workspace::Scope scope(on_card);
    const Tensor result = on_card.take(DType::kFloat32, to.shape());
    finish(result, work);
    return add(on_card, to, to, result);
  }
  card_.host_callback([=, this, sent = sent_] { fill_outbox(sent, work); });
  card_.launch(Kernel("transfer/hand_back", kBlockThreads), {ceil_div(to.count(), kBlockThreads)},
               HandBackArguments{to.data<float>(), reinterpret_cast<const float*>(outbox_.at(0, to.bytes())),
                                 static_cast<int>(to.count())});
}

}  // namespace anywarp::ops

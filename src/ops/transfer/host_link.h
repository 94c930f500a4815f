#pragma once

#include <vector>

#include "device/gpu/gpu_device.h"
#include "kernels/shared/routing.h"
#include "ops/gemm/linear.h"
#include "tensor/staging.h"

namespace anywarp::ops {

// Carries activations between a card and the host, where part of a model lies. A few tokens go through mapped memory,
// if the card has it. Otherwise it takes only copies and an event. The card never waits inside a kernel, so a host that
// is stopped cannot hang it.
class HostLink {
 public:
  // Gets the tensors of start() in the host's workspace, and returns the result there. A replayed step keeps it.
  using Work = std::function<Tensor(const std::vector<Tensor>&)>;

  HostLink(Device& card, Device& host);

  Device& host() const { return workspace_.device(); }
  Workspace& workspace() { return workspace_; }

  // Of the host's memory. Both go by what dry runs needed.
  int64_t bytes() const { return workspace_.bytes() + inbox_.bytes() + outbox_.bytes(); }
  void allocate();

  // Sends up to kMaxHandedParts tensors of [tokens, any words]. What the card is given next runs while the host works.
  void start(const std::vector<Tensor>& tensors);

  // Waits for them and calls `work`. Its result replaces `to`, or is added to it. Both are float32.
  void finish(const Tensor& to, const Work& work);
  void finish_adding(Workspace& on_card, const Tensor& to, const Work& work);

  // Sends a lone token's guessed routes, which nobody waits for. They stay until the next guess but one. Without mapped
  // memory there are none, and guess() is null.
  bool takes_guesses(const Tensor& x) const { return x.size(0) == 1 && maps(x); }
  void send_guess(int turn, const Tensor& ids);
  int32_t* guess(int turn) const { return signals_ ? signals_->guesses[turn % 2] : nullptr; }

 private:
  struct Signals {
    unsigned arrived[kMaxReplayTokens];
    int32_t guesses[2][kMaxChosenExperts];
    unsigned unwatched;
  };

  bool maps(const Tensor& rows) const;
  void await_flags(int64_t tokens);
  std::byte* fill_outbox(const std::vector<Tensor>& sent, const Work& work);

  GpuDevice& card_;
  Workspace workspace_;
  Staging inbox_;
  Staging outbox_;
  std::shared_ptr<Signals> signals_;  // in mapped memory
  std::unique_ptr<Event> copied_;
  std::vector<Tensor> sent_;
};

}  // namespace anywarp::ops

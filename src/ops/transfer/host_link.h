#pragma once

#include <vector>

#include "device/gpu/gpu_device.h"
#include "kernels/shared/routing.h"
#include "ops/gemm/linear.h"
#include "tensor/staging.h"

namespace anywarp::ops {

// Carries activations between a card and the host, when part of a model is offloaded to the host. A few tokens go
// through mapped memory, if the card has it; otherwise ordinary copies and an event are used. The card never waits
// inside a kernel, so a stopped host cannot hang it.
class HostLink {
 public:
  // Gets the tensors of start(), copied to the host's workspace, and returns its result there. A recorded step keeps
  // this function and calls it at every replay.
  using Work = std::function<Tensor(const std::vector<Tensor>&)>;

  HostLink(Device& card, Device& host);

  Device& host() const { return workspace_.device(); }
  Workspace& workspace() { return workspace_; }

  // The host memory that it needs, as dry runs found.
  int64_t bytes() const { return workspace_.bytes() + inbox_.bytes() + outbox_.bytes(); }
  void allocate();

  // Sends up to kMaxHandedParts tensors of [tokens, any words]. What the card is given next runs while the host works.
  void start(const std::vector<Tensor>& tensors);

  // Waits for them and calls `work`. Its result replaces `to`, or is added to it. Both are float32.
  void finish(const Tensor& to, const Work& work);
  void finish_adding(Workspace& on_card, const Tensor& to, const Work& work);

  // Sends the predicted expert ids of a step of one token, without waiting. There are two buffers, used in turn.
  // Without mapped memory there are no predictions, and guess() is null.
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

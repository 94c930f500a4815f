#pragma once

#include <vector>

#include "tensor/workspace.h"

namespace anywarp::ops {

// Carries activations between a card and the host, where part of a model lies. It needs only copies and an event, so it
// works on every card. A fetch and a send take turns.
class HostLink {
 public:
  HostLink(Device& card, Device& host) : card_(card), workspace_(host) {}

  Device& host() const { return workspace_.device(); }
  Workspace& workspace() { return workspace_; }

  // Of the host's memory. Both go by what rehearsals needed.
  int64_t bytes() const { return workspace_.bytes() + inbox_.bytes + outbox_.bytes; }
  void allocate();

  // Queues copies. What the card is given after this runs while the host works.
  void start_fetch(std::vector<Tensor> tensors);

  // Waits for them, and returns them in the host's workspace.
  std::vector<Tensor> finish_fetch();

  void send(const Tensor& to, const Tensor& from);

 private:
  struct Staging {
    int64_t bytes = 0;
    std::shared_ptr<std::byte> data;

    void hold(int64_t needed, bool rehearsing);
  };

  Device& card_;
  Workspace workspace_;
  Staging inbox_;
  Staging outbox_;
  std::unique_ptr<Event> fetched_;
  std::vector<Tensor> fetching_;
};

}  // namespace anywarp::ops

#pragma once

#include "runtime/offload/offload.h"
#include "runtime/parallel/sharding.h"
#include "runtime/weights.h"

namespace anywarp {

// A layer's routed experts as the runtime has placed them: on its device, on the host, and on other ranks.
class PlacedExperts final : public RoutedExperts {
 public:
  // `offload` may be null if none of them is on the host. `ranks` is null if there is one rank.
  PlacedExperts(Weights::LayerExperts held, const Split& split, Router router, Offload* offload,
                ops::Collectives* ranks);

  // Lets this layer guess the routes of the one after it, so that the host can prefetch those experts.
  void precede(PlacedExperts& next);

  bool fuses_norm(const Step& step) const override;
  void add_to(const Step& step, const Tensor& residual, const Input& x, const Input& routed_by,
              const std::function<void()>& add_shared) const override;

 private:
  ops::Routes route(const Step& step, const Input& x) const;
  ops::Guess guess() const;
  Tensor compute_on_host(const Tensor& x, const ops::Routes& routes) const;

  Weights::LayerExperts held_;
  int count_;  // in the whole layer
  int first_;  // of this rank
  Router router_;
  Offload* offload_;
  ops::Collectives* ranks_;
  ExpertMover::Layer* moving_ = nullptr;  // null unless its experts move between the card and the host
  const PlacedExperts* next_ = nullptr;
  int turn_ = 0;  // how many such layers come before it in a row
};

}  // namespace anywarp

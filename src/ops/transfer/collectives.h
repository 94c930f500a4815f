#pragma once

#include "tensor/staging.h"
#include "tensor/tensor.h"

namespace anywarp {
class Communicator;
class Peers;
}  // namespace anywarp

namespace anywarp::ops {

// Exchanges contiguous float32 tensors among the ranks of a model. Cards use their vendor's library if they are given
// one, and otherwise go through the host. Either way the calls may be part of a replayed step.
class Collectives {
 public:
  Collectives(Device& device, Peers& peers);
  ~Collectives();
  Collectives(const Collectives&) = delete;
  Collectives& operator=(const Collectives&) = delete;

  bool leads() const;  // this is rank 0

  // All ranks call it after their dry runs, all with a library or all without. It ends with a self-test.
  void connect(std::unique_ptr<Communicator> library);
  Communicator* library() const { return library_.get(); }

  // All-reduce: every rank ends with the sum over all ranks.
  void sum(const Tensor& x);

  // Rank 0's `all`: [ranks, ...] gets each rank's `own`. The others' may be overwritten.
  void gather(const Tensor& all, const Tensor& own);

 private:
  void prove();

  Device& device_;
  Peers& peers_;
  std::unique_ptr<Communicator> library_;
  Staging staging_;  // allocated only for a card without a library
  Tensor trial_;
};

// ids: int32 = (ids - first) modulo count
void renumber(const Tensor& ids, int first, int count);

}  // namespace anywarp::ops

#pragma once

#include "device/gpu/gpu_device.h"
#include "ops/moe/experts.h"

namespace anywarp::ops {

// Lets an expert on a card change places with one on the host, beside the card's queue. The host's matrix is copied to
// a buffer on the card, a kernel exchanges the two while it converts their layouts, and the buffer is copied back. So
// each expert is held once, and the CPU does no work.
class ExpertExchange {
 public:
  explicit ExpertExchange(Device& card);

  // Before allocate(): notes the kernels and the buffer that these experts of a layer need.
  void declare(const Experts& on_card, const Experts& on_host);
  int64_t bytes() const { return buffer_bytes_; }
  void allocate();

  // Queues what `work` gives the card on a stream of its own, behind all that the card has been given so far. Then it
  // records `done` there. The card's own queue does not wait.
  void beside_queue(Event& done, const std::function<void()>& work);

  // Queues the exchange of member `on_card_member` of the card's sets with member `on_host_member` of the host's.
  // Neither may be used until it is done.
  void exchange(const Experts& on_card, int64_t on_card_member, const Experts& on_host, int64_t on_host_member);

 private:
  GpuDevice& card_;
  int64_t buffer_bytes_ = 0;
  Tensor buffer_;
  void* stream_ = nullptr;
  std::unique_ptr<TimedEvent> queued_;
};

// Two rows of a table of 32-bit elements change places.
void exchange_rows(const Tensor& table, int64_t a, int64_t b);

// ids[i] = table[ids[i]]. Both are int32.
void look_up(const Tensor& ids, const Tensor& table);

}  // namespace anywarp::ops

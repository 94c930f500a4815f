#include "ops/host_link.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"

namespace anywarp::ops {

void HostLink::Staging::hold(int64_t needed, bool rehearsing) {
  if (rehearsing) bytes = std::max(bytes, needed);
  if (needed > bytes) throw Error(Status::kInternal, "A hand-over to the host is larger than was planned.");
}

void HostLink::allocate() {
  workspace_.allocate();
  for (Staging* staging : {&inbox_, &outbox_}) staging->data = card_.allocate_staging(staging->bytes);
  fetched_ = card_.make_event();
}

void HostLink::start_fetch(std::vector<Tensor> tensors) {
  fetching_ = std::move(tensors);
  int64_t used = 0;
  for (const Tensor& tensor : fetching_) {
    inbox_.hold(used + tensor.bytes(), card_.rehearsing());
    if (!card_.rehearsing()) card_.download(inbox_.data.get() + used, tensor.data(), tensor.bytes());
    used += tensor.bytes();
  }
  if (!card_.rehearsing()) fetched_->record();
}

std::vector<Tensor> HostLink::finish_fetch() {
  if (!card_.rehearsing()) fetched_->wait();
  int64_t used = 0;
  for (Tensor& tensor : fetching_) {
    tensor = workspace_.take(tensor.dtype(), tensor.shape());
    if (!card_.rehearsing()) std::memcpy(tensor.data(), inbox_.data.get() + used, tensor.bytes());
    used += tensor.bytes();
  }
  return std::move(fetching_);
}

// The last send has left the outbox, since a fetch that was queued after it has arrived.
void HostLink::send(const Tensor& to, const Tensor& from) {
  outbox_.hold(from.bytes(), card_.rehearsing());
  if (card_.rehearsing()) return;
  std::memcpy(outbox_.data.get(), from.data(), from.bytes());
  to.upload(outbox_.data.get());
}

}  // namespace anywarp::ops

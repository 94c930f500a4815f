#pragma once

#include "ops/batch.h"
#include "ops/moe/expert_stream.h"
#include "ops/transfer/host_link.h"

namespace anywarp {

// The way between a card and the part of its model that lies on the host: experts, or whole layers.
class Offload {
 public:
  // With `may_stream`, long steps may bring the host's experts to the card.
  Offload(Device& card, Device& host, bool may_stream, bool has_layers)
      : link_(card, host),
        stream_(may_stream ? std::make_unique<ops::ExpertStream>(card) : nullptr),
        batches_(has_layers ? std::make_unique<ops::BatchBuffer>(host) : nullptr) {}

  ops::HostLink& link() { return link_; }
  ops::ExpertStream* stream() const { return stream_.get(); }   // null unless it may stream
  ops::BatchBuffer* batches() const { return batches_.get(); }  // null unless it has layers

  // Both go by what dry runs needed.
  int64_t card_bytes() const { return stream_ ? stream_->bytes() : 0; }
  int64_t host_bytes() const { return link_.bytes(); }

  void allocate(int64_t batch_bytes) {
    link_.allocate();
    if (stream_) stream_->allocate();
    if (batches_) batches_->allocate(batch_bytes);
  }

  // No step streams until this names the fewest tokens that do.
  void stream_from(int tokens) { least_streamed_ = tokens; }
  bool streams(int tokens) const { return stream_ && tokens > ops::kMaxReplayTokens && tokens >= least_streamed_; }

 private:
  ops::HostLink link_;
  std::unique_ptr<ops::ExpertStream> stream_;
  std::unique_ptr<ops::BatchBuffer> batches_;
  int least_streamed_ = INT32_MAX;
};

}  // namespace anywarp

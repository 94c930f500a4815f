#pragma once

#include "ops/batch.h"
#include "ops/moe/expert_stream.h"
#include "ops/transfer/host_link.h"
#include "runtime/offload/expert_mover.h"

namespace anywarp {

// The way between a card and the part of its model that lies on the host: experts, or whole layers.
class Offload {
 public:
  // With `may_stream`, long steps may bring the host's experts to the card. With `moves`, busy experts change places
  // with idle ones on the card.
  Offload(Device& card, Device& host, bool may_stream, bool has_layers, bool moves)
      : link_(card, host),
        stream_(may_stream ? std::make_unique<ops::ExpertStream>(card) : nullptr),
        batches_(has_layers ? std::make_unique<ops::BatchBuffer>(host) : nullptr),
        mover_(moves ? std::make_unique<ExpertMover>(card) : nullptr) {}

  ops::HostLink& link() { return link_; }
  ops::ExpertStream* stream() const { return stream_.get(); }   // null unless it may stream
  ops::BatchBuffer* batches() const { return batches_.get(); }  // null unless it has layers
  ExpertMover* mover() const { return mover_.get(); }           // null unless experts move

  // Both go by what dry runs needed.
  int64_t card_bytes() const { return (stream_ ? stream_->bytes() : 0) + (mover_ ? mover_->card_bytes() : 0); }
  int64_t host_bytes() const { return link_.bytes(); }

  void allocate(int64_t batch_bytes) {
    link_.allocate();
    if (stream_) stream_->allocate();
    if (batches_) batches_->allocate(batch_bytes);
    if (mover_) mover_->allocate();
  }

  // Before each step that is not a dry run, replayed or not.
  void begin_step(int tokens) {
    if (mover_) mover_->begin_step(streams(tokens));
  }

  // The routes to experts that the host has computed for the card. Safe from any thread.
  void count_host_routes(int64_t routes) { host_routes_ += routes; }
  int64_t host_routes() const { return host_routes_; }

  // No step streams until this names the fewest tokens that do.
  void stream_from(int tokens) { least_streamed_ = tokens; }
  bool streams(int tokens) const { return stream_ && tokens > ops::kMaxReplayTokens && tokens >= least_streamed_; }

 private:
  ops::HostLink link_;
  std::unique_ptr<ops::ExpertStream> stream_;
  std::unique_ptr<ops::BatchBuffer> batches_;
  std::unique_ptr<ExpertMover> mover_;  // it waits for its copies, so it goes before the stream unpins their memory
  int least_streamed_ = INT32_MAX;
  std::atomic<int64_t> host_routes_ = 0;
};

}  // namespace anywarp

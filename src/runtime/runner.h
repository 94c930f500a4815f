#pragma once

#include <array>

#include "engine/schedule/scheduler.h"
#include "models/decoder.h"
#include "ops/moe/expert_stream.h"
#include "ops/sampling/sample.h"

namespace anywarp {

// Runs the scheduler's plans on a device: the model, its cache, and the buffers of a step.
class Runner {
 public:
  // Makes a dry run of the steps that `limits` allow, to learn their kernels and their scratch. Takes no memory yet,
  // and so does not look at limits.positions and limits.pages.
  Runner(Device& device, const Decoder& model, DType dtype, int vocab_size, const Limits& limits,
         const Placement& placement = {});

  // What the layers on one side keep, together.
  struct CacheSizes {
    int64_t page_bytes = 0;
    int64_t state_bytes = 0;

    int64_t states_bytes(const Limits& limits) const { return state_bytes * (limits.sequences + limits.snapshots); }
    int64_t bytes(const Limits& limits) const { return page_bytes * limits.pages + states_bytes(limits); }
  };

  CacheSizes cache() const { return sizes_of(0, model_.card_layers()); }
  CacheSizes host_cache() const { return sizes_of(model_.card_layers(), model_.layers().size()); }
  int64_t scratch_bytes() const { return workspace_.bytes() + state_->bytes() + (stream_ ? stream_->bytes() : 0); }
  int64_t host_scratch_bytes() const { return link_ ? link_->bytes() : 0; }
  void allocate(const Limits& limits);

  // Null unless the placement allows streaming. No step streams until stream_from() names the fewest tokens that do.
  ops::ExpertStream* stream() const { return stream_.get(); }
  void stream_from(int tokens) { least_streamed_ = tokens; }
  bool streams(int tokens) const { return stream_ && tokens > ops::kMaxReplayTokens && tokens >= least_streamed_; }

  // Steps that may be in flight. On a GPU the next is queued before the last is read, so the card never waits.
  // Where the host computes, queueing a step takes as long as running it.
  int depth() const { return device_.is_gpu() && !link_ ? 2 : 1; }

  // `announce` hears the key under which the step is replayed, or 0, before any of it runs.
  void enqueue(const StepPlan& plan, const std::function<void(uint64_t)>& announce = {});

  // Queues another rank's part of such a step. Graphs that hold collectives must match on all ranks, hence the key.
  void follow(std::vector<ops::BatchItem> items, uint64_t key);

  // Waits for the oldest step in flight.
  StepResult collect();

  // Runs a step outside any plan, and shows the stream hook the logits last.
  void trace(const ops::BatchItem& item, const DebugHooks& hooks);

 private:
  struct Result {
    std::shared_ptr<std::byte> tokens;
    std::shared_ptr<std::byte> logprobs;
    std::unique_ptr<Event> done;
  };

  CacheSizes sizes_of(size_t first_layer, size_t end_layer) const;
  Tensor forward(const ops::Batch& batch, std::span<const ops::BatchItem> items, const DebugHooks& hooks = {});
  void lay_out_cache(int pages, int states);
  void dry_run(const Limits& limits);
  void restore_history(const Sequence& sequence);
  void draw(const Tensor& logits, const ops::Batch& batch);
  uint64_t replay_key(const ops::Batch& batch, const StepPlan& plan) const;
  void step(const ops::Batch& batch, const StepPlan& plan, uint64_t key = 0);

  Device& device_;
  const Decoder& model_;
  DType dtype_;
  Workspace workspace_;
  ops::BatchBuffer batches_;
  std::unique_ptr<ops::HostLink> link_;
  std::unique_ptr<ops::BatchBuffer> host_batches_;  // if whole layers are there
  std::unique_ptr<ops::ExpertStream> stream_;
  int least_streamed_ = INT32_MAX;
  std::shared_ptr<Storage> state_;
  ops::SamplerState sampler_;
  Tensor drawn_;
  Tensor logprobs_;
  std::shared_ptr<Storage> cache_;
  std::shared_ptr<Storage> host_cache_;
  std::vector<Tensor> caches_;
  std::array<Result, 2> results_;
  int64_t enqueued_ = 0;
  int64_t collected_ = 0;
};

}  // namespace anywarp

#pragma once

#include "runtime/draft/draft_runner.h"
#include "runtime/parallel/relay.h"
#include "runtime/pooling/pooled_output.h"
#include "runtime/vision/vision_runner.h"

namespace anywarp {

// Runs the scheduler's steps on a device: the model's stages and then the sampler, as graphs where it can.
class Runner {
 public:
  // Makes a dry run of the steps that `limits` allow, to learn their kernels and their scratch. It takes no memory yet,
  // and so does not look at limits.positions and the numbers of pages. Each pointer may be null.
  Runner(Device& device, const Pipeline& pipeline, const CacheStore& caches, Offload* offload, int vocab_size,
         const Limits& limits, const DraftNetwork* network, int most_drafts, VisionRunner* vision);

  // Device memory for scratch, including what the driver takes for graphs.
  int64_t scratch_bytes(const Limits& limits) const;
  void allocate(const Limits& limits);

  // Steps that may be in flight. On a GPU the next is queued before the last is read, so the card never waits.
  // Where the host computes, queueing a step takes as long as running it.
  int depth() const { return device_.is_gpu() && offload_ == nullptr ? 2 : 1; }

  // Whether that step replays as a graph. Graphs that hold collectives must match on all ranks, so rank 0 decides.
  bool replays(const StepInput& input) const;

  void enqueue(const StepInput& input, bool replayed);

  // Waits for the oldest step in flight.
  StepResult collect();

  // In a pipeline these two take the place of enqueue(). Each stage runs its layers, and waits for them. Then the first
  // queues the head and the sampler. A `payload` is what the stage before returned; see Relay.
  std::span<const std::byte> run_layers(const StepInput& input, bool replayed, std::span<const std::byte> payload);
  void enqueue_head(const StepInput& input, bool replayed, std::span<const std::byte> payload);

  // Runs a step outside any plan, for debugging. The last call of hooks.stream gets the logits.
  void trace(const ops::BatchItem& item, const DebugHooks& hooks);

 private:
  void dry_run(const Limits& limits);
  int model_graphs(const Limits& limits) const;
  int verify_graphs(const Limits& limits) const;
  bool may_replay() const { return offload_ == nullptr || offload_->batches() == nullptr; }
  bool compute(const StepInput& input, std::span<const ops::Batch> batches, bool replayed);
  Tensor forward(std::span<const ops::Batch> batches, std::span<const ops::BatchItem> items,
                 const DebugHooks& hooks = {});
  Tensor replay_forward(std::span<const ops::Batch> batches, std::span<const ops::BatchItem> items);
  void enqueue_padded(std::vector<ops::BatchItem> items);
  ImageRows begin_pass(std::span<const ops::Batch> batches, std::span<const ops::BatchItem> items);
  void forward_layers(std::span<const ops::Batch> batches, std::span<const ops::BatchItem> items);
  Tensor forward_head(std::span<const ops::Batch> batches, std::span<const ops::BatchItem> items,
                      const DebugHooks& hooks);

  Device& device_;
  const Pipeline& pipeline_;
  const CacheStore& caches_;
  Offload* offload_;
  VisionRunner* vision_;
  int groups_;
  Workspace workspace_;
  ops::BatchBuffer batches_;
  Sampler sampler_;
  std::optional<PooledOutput> pooled_;  // if set, the sampler draws nothing
  std::optional<DraftRunner> drafts_;
  std::optional<Relay> relay_;                  // if set, this is a stage of a pipeline
  int most_padded_ = 0;                         // tokens of the largest step that enqueue_padded() takes
  int64_t graph_nodes_ = 0;                     // kernel launches in the largest replayed step
  int64_t verify_graph_nodes_ = 0;              // the same with drafts
  std::map<uint64_t, Tensor> replayed_logits_;  // by a graph's key: where it writes the logits
};

}  // namespace anywarp

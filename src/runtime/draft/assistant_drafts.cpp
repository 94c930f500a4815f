#include "runtime/draft/assistant_drafts.h"

#include "runtime/parallel/shard_planner.h"

namespace anywarp {
namespace {

// A rank has only its own key heads in the model's caches. So the assistant is split too, with the same key heads.
Sharding shard_assistant(const Assistant& assistant, DType dtype, const ModelBuilder& beside) {
  const Sharding& of_model = beside.sharding();
  if (of_model.ranks == 1) return {};
  const Sharding whole;
  ShardPlanner planner;
  Weights surveyed(*assistant.model.checkpoint, beside.device(), dtype, {},
                   std::bind_front(&ShardPlanner::observe, &planner));
  ModelBuilder builder = beside.sharing_caches_with(surveyed, whole);
  const AssistantLayers layers(builder, assistant);
  Sharding own = planner.plan(of_model.rank, of_model.ranks);
  own.collectives = of_model.collectives;
  for (const auto& [axis, share] : own.shares) {
    for (const auto& [theirs, held] : of_model.shares) {
      if (axis.kind != Axis::kHeads || theirs.kind != Axis::kHeads || axis.groups != theirs.groups) continue;
      require(share.groups.first == held.groups.first && share.groups.count == held.groups.count,
              "The assistant's quantised heads cannot be split among {} ranks as the model's are. Use its bfloat16 "
              "version, or --speculative auto.",
              of_model.ranks);
    }
  }
  return own;
}

// The caches have the model's type, so the assistant takes it too.
class AssistantDrafts final : public DraftNetwork {
 public:
  AssistantDrafts(const Assistant& assistant, DType dtype, const Pipeline& pipeline)
      : DraftNetwork(*assistant.model.checkpoint, pipeline.builder().device(), dtype),
        pipeline_(pipeline),
        feature_width_(assistant.feature_width),
        sharding_(shard_assistant(assistant, dtype, pipeline.builder())) {
    ModelBuilder builder = pipeline.builder().sharing_caches_with(weights(), sharding_);
    layers_ = std::make_unique<AssistantLayers>(builder, assistant);
    rotary_tables_ = builder.take_rotary_tables();
    assistant.model.checkpoint->check_all_used();
  }

  int64_t feature_width() const override { return feature_width_; }
  bool is_sharded() const override { return true; }
  bool has_cache() const override { return false; }

  void read(const Pass& pass, const Tensor& hidden, const Tensor& features) const override {
    const Input last = pipeline_.final_norm(pass.step, hidden);
    ops::rms_norm(pass.step.workspace, features, last.x, last.norm);
  }

  Tensor draft(const Pass& pass, const Tensor& features) const override {
    Step step = pass.step;
    const std::vector<Tensor> angles = rotary_tables_.angles(step.workspace, step.batches[0]);
    step.rotary_angles = angles;
    const Input last =
        layers_->advance(step, features, pipeline_.embed(step, step.batches[0].token_ids, pass.last_tokens));
    return sharding_.rank == 0 ? layers_->output()(step, last).as(DType::kFloat32) : Tensor();
  }

 private:
  const Pipeline& pipeline_;
  int feature_width_;
  Sharding sharding_;
  std::unique_ptr<AssistantLayers> layers_;
  RotaryTables rotary_tables_;
};

}  // namespace

std::unique_ptr<DraftNetwork> make_assistant_drafts(const Assistant& assistant, const Pipeline& pipeline) {
  if (pipeline.card_layers() < pipeline.config().num_layers())
    throw Error(Status::kOutOfMemory,
                "An assistant needs all of the model's layers on {}, which has no room for them. Use --speculative "
                "auto, or --quantize.",
                pipeline.builder().device().id());
  return std::make_unique<AssistantDrafts>(assistant, pipeline.builder().dtype(), pipeline);
}

}  // namespace anywarp

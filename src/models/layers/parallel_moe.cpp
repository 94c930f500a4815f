// Routed experts in parallel with a dense MLP. The two and the router each normalise the input in their own way, and
// the two results are normalised apart, so the dense MLP is no shared expert.
#include "models/layers/parallel_moe.h"

#include "models/layers/mlp.h"
#include "ops/rows/copy.h"

namespace anywarp {
namespace {

class ParallelMoe final : public Block, Operation {
 public:
  ParallelMoe(const BlockSite& site, const MoeSpec& spec)
      : routing_(spec.routing),
        hidden_size_(site.hidden_size),
        dense_(site, {.activation = spec.activation}, site.builder.split(Axis::width("MLP", spec.dense_width))),
        post_dense_norm_(site, "post_dense_norm"),
        router_norm_(site, "router_norm"),
        gate_(site, {{"gate", routing_.experts}}, hidden_size_, {.exact = true}),
        expert_scales_(spec.expert_scales ? site.builder.vector({site.name("expert_scales"), routing_.experts})
                                          : Tensor()),
        pre_experts_norm_(site, "pre_experts_norm"),
        experts_(site.builder.experts(site.name("experts"),
                                      site.builder.split(Axis::experts(routing_.experts, spec.width)), hidden_size_,
                                      {.activation = spec.activation}, std::bind_front(&ParallelMoe::route, this))),
        post_experts_norm_(site, "post_experts_norm") {}

  Pending operator()(const Step& step, const Input& input) const override { return {step, *this, input}; }

 private:
  int64_t outputs() const override { return hidden_size_; }

  // The norm of `input` is the dense MLP's.
  void run(const Step& step, const Tensor& out, const Input& input, bool accumulate) const override {
    Workspace& workspace = step.workspace;
    const Workspace::Scope scope(workspace);
    const Tensor x = workspace.take(DType::kFloat32, input.x.shape());
    const Tensor routed = workspace.take(DType::kFloat32, input.x.shape());
    ops::rms_norm(workspace, x, input.x, pre_experts_norm_.norm());
    ops::clear(routed);
    experts_->add_to(step, routed, {x}, router_norm_(input.x), [&] {
      const Workspace::Scope of_dense(workspace);
      const Tensor dense = dense_(step, input).as(DType::kFloat32);
      accumulate ? ops::add_rms_norm(workspace, out, dense, post_dense_norm_.norm())
                 : ops::rms_norm(workspace, out, dense, post_dense_norm_.norm());
    });
    ops::add_rms_norm(workspace, out, routed, post_experts_norm_.norm());
  }

  ops::Routes route(const Step& step, const Input& x) const {
    return ops::route(step.workspace, gate_(step, x).as(DType::kFloat32), {}, routing_, expert_scales_);
  }

  Routing routing_;
  int hidden_size_;
  GatedMlp dense_;
  RmsNorm post_dense_norm_;
  RmsNorm router_norm_;
  Linear gate_;
  Tensor expert_scales_;
  RmsNorm pre_experts_norm_;
  std::unique_ptr<RoutedExperts> experts_;
  RmsNorm post_experts_norm_;
};

}  // namespace

std::unique_ptr<Block> make_parallel_moe(const BlockSite& site, const MoeSpec& spec) {
  return std::make_unique<ParallelMoe>(site, spec);
}

}  // namespace anywarp

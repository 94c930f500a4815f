// A mixture of experts: those that a router chooses for each token, and perhaps a shared one that every token takes.
#include "models/layers/blocks.h"
#include "models/layers/mlp.h"
#include "models/layers/parallel_moe.h"
#include "ops/rows/copy.h"

namespace anywarp {
namespace {

class Moe final : public Block, Operation {
 public:
  Moe(const BlockSite& site, const MoeSpec& spec)
      : routing_(spec.routing),
        hidden_size_(site.hidden_size),
        gate_(site, {{"gate", routing_.experts}}, hidden_size_, {.bias = spec.bias, .exact = true}),
        choice_bias_(spec.choice_bias
                         ? site.builder.vector({site.name("gate.e_score_correction_bias"), routing_.experts})
                         : Tensor()),
        table_(spec.routed_tokens > 0 ? site.builder.index_table(site.name("gate.tid2eid"), spec.routed_tokens,
                                                                 routing_.chosen, routing_.experts)
                                      : Tensor()),
        experts_(site.builder.experts(site.name("experts"),
                                      site.builder.split(Axis::experts(routing_.experts, spec.width)), hidden_size_,
                                      {spec.width, spec.bias, spec.activation}, std::bind_front(&Moe::route, this))) {
    if (spec.shared_width == 0) return;
    const Split width = site.builder.split(Axis::width("shared expert", spec.shared_width, /*may_be_empty=*/true));
    if (width.groups() == 0) return;
    shared_.emplace(site.inside(spec.shared_name), MlpSpec{.activation = spec.activation}, width,
                    /*inside_experts=*/true);
    if (spec.shared_gate) shared_gate_ = Linear(site, {{spec.shared_name + "_gate", 1}}, hidden_size_, {.exact = true});
  }

  Pending operator()(const Step& step, const Input& input) const override { return {step, *this, input}; }

 private:
  int64_t outputs() const override { return hidden_size_; }

  void run(const Step& step, const Tensor& out, const Input& input, bool accumulate) const override {
    if (accumulate && !shared_ && experts_->fuses_norm(step)) return experts_->add_to(step, out, input, input, [] {});
    const Tensor x = input.norm.gain ? step.workspace.take(DType::kFloat32, input.x.shape()) : input.x;
    if (input.norm.gain) ops::rms_norm(step.workspace, x, input.x, input.norm);
    if (!accumulate) ops::clear(out);
    experts_->add_to(step, out, {x}, {x}, [&] { add_shared(step, out, x); });
  }

  ops::Routes route(const Step& step, const Input& x) const {
    return ops::route(step.workspace, gate_(step, x).as(DType::kFloat32), choice_bias_, routing_, {},
                      {table_, step.token_ids});
  }

  // Its gate is a router with one expert.
  void add_shared(const Step& step, const Tensor& residual, const Tensor& x) const {
    if (!shared_) return;
    const Workspace::Scope scope(step.workspace);
    if (!shared_gate_) return residual += (*shared_)(step, {x});
    const ops::Routes only = ops::route(step.workspace, (*shared_gate_)(step, {x}).as(DType::kFloat32), {},
                                        {.experts = 1, .chosen = 1, .sigmoid = true});
    ops::weighted_sum(residual, (*shared_)(step, {x}).as(DType::kFloat32), only, {}, 0, 1);
  }

  Routing routing_;
  int hidden_size_;
  Linear gate_;
  Tensor choice_bias_;
  Tensor table_;  // of each token's experts, if they are fixed
  std::unique_ptr<RoutedExperts> experts_;
  std::optional<GatedMlp> shared_;
  std::optional<Linear> shared_gate_;
};

}  // namespace

std::unique_ptr<Block> make_block(const BlockSite& layer, const MoeSpec& spec) {
  if (spec.dense_width > 0) return make_parallel_moe(layer.inside("mlp"), spec);
  return std::make_unique<Moe>(layer.inside("mlp"), spec);
}

}  // namespace anywarp

#include "models/mixture.h"

#include "ops/elementwise.h"

namespace anywarp {

Mixture::Mixture(Weights& weights, const std::string& name, const ModelConfig& config, Options options)
    : routing_(config.mixture.routing),
      gate_({{weights.exact_matrix({name + ".gate.weight", routing_.experts}, config.hidden_size)}}),
      choice_bias_(config.mixture.biased ? weights.vector({{name + ".gate.e_score_correction_bias", routing_.experts}})
                                         : Tensor()),
      experts_(weights.experts(name + ".experts", routing_.experts, config.mixture.width, config.hidden_size)) {
  if (config.mixture.shared_width == 0) return;
  const std::string shared = name + "." + options.shared;
  shared_.emplace(weights, shared, config, GatedMlp::Options{.width = config.mixture.shared_width});
  if (options.shared_gate)
    shared_gate_.emplace(ops::Stack{{weights.exact_matrix({shared + "_gate.weight", 1}, config.hidden_size)}});
}

// The card's part is queued before the host starts on its own, so the two overlap.
void Mixture::add_to(const Tensor& residual, const Step& step, const Input& input) const {
  const Tensor x = step.workspace.take(DType::kFloat32, input.x.shape());
  ops::rms_norm(step.workspace, x, input.x, input.norm);
  const ops::Routes routes = ops::route(step.workspace, gate_(step, {x}).as(DType::kFloat32), choice_bias_, routing_);
  if (experts_.on_host) step.host->start_fetch({x, routes.ids, routes.weights});
  if (experts_.here) ops::experts(step.workspace, residual, x, routes, experts_.here, routing_.experts);
  add_shared(residual, step, x);
  if (experts_.on_host) add_from_host(residual, step);
}

void Mixture::add_shared(const Tensor& residual, const Step& step, const Tensor& x) const {
  if (!shared_) return;
  const Workspace::Scope scope(step.workspace);
  if (!shared_gate_) return residual += (*shared_)(step, {x});
  const ops::Routes only = ops::route(step.workspace, (*shared_gate_)(step, {x}).as(DType::kFloat32), {},
                                      {.experts = 1, .chosen = 1, .sigmoid = true});
  ops::weighted_sum(residual, (*shared_)(step, {x}).as(DType::kFloat32), only, {}, 0, 1);
}

void Mixture::add_from_host(const Tensor& residual, const Step& step) const {
  Workspace& on_host = step.host->workspace();
  const Workspace::Scope scope(on_host);
  const std::vector<Tensor> fetched = step.host->finish_fetch();
  const Tensor sums = on_host.take(DType::kFloat32, residual.shape());
  if (!on_host.device().rehearsing()) on_host.device().zero(sums.data(), sums.bytes());
  ops::experts(on_host, sums, fetched[0], {fetched[1], fetched[2]}, experts_.on_host, routing_.experts);
  const Tensor arrived = step.workspace.take(DType::kFloat32, residual.shape());
  step.host->send(arrived, sums);
  ops::add(step.workspace, residual, residual, arrived);
}

}  // namespace anywarp

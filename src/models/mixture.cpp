#include "models/mixture.h"

namespace anywarp {

Mixture::Mixture(Weights& weights, const std::string& name, const ModelConfig& config, Options options)
    : routing_(config.mixture.routing),
      first_expert_(config.rank.first_expert),
      gate_({{weights.exact_matrix({name + ".gate.weight", routing_.experts}, config.hidden_size)}}),
      choice_bias_(config.mixture.biased ? weights.vector({{name + ".gate.e_score_correction_bias", routing_.experts}})
                                         : Tensor()),
      experts_(weights.experts(name + ".experts", routing_.experts - config.rank.absent_experts, config.mixture.width,
                               config.hidden_size)) {
  if (config.mixture.shared_width == 0) return;
  const std::string shared = name + "." + options.shared;
  shared_.emplace(weights, shared, config, GatedMlp::Options{.width = config.mixture.shared_width});
  if (options.shared_gate)
    shared_gate_.emplace(ops::Stack{{weights.exact_matrix({shared + "_gate.weight", 1}, config.hidden_size)}});
}

void Mixture::precede(Mixture& next) {
  if (!experts_.on_host || !next.experts_.on_host) return;
  next_ = &next;
  next.turn_ = turn_ + 1;
}

ops::Routes Mixture::route(const Step& step, const Tensor& x) const {
  ops::Routes routes = ops::route(step.workspace, gate_(step, {x}).as(DType::kFloat32), choice_bias_, routing_);
  if (first_expert_ > 0) ops::renumber(routes.ids, first_expert_, routing_.experts);
  return routes;
}

// The card's part is queued before the host starts on its own, so the two overlap.
void Mixture::add_to(const Tensor& residual, const Step& step, const Input& input) const {
  const Tensor x = step.workspace.take(DType::kFloat32, input.x.shape());
  ops::rms_norm(step.workspace, x, input.x, input.norm);
  if (step.ranks != nullptr && !step.ranks->leads()) ops::clear(residual);
  const ops::Routes routes = route(step, x);
  if (step.hooks.routes) step.hooks.routes(routes);
  const bool host_computes = experts_.on_host && step.stream == nullptr;
  if (host_computes) step.host->start({x, routes.ids, routes.weights});
  // The residual stream changes little in one layer, so the next router mostly chooses the same from this input.
  if (next_ != nullptr && step.host->takes_guesses(x)) step.host->send_guess(next_->turn_, next_->route(step, x).ids);
  ops::experts(step.workspace, residual, x, routes, experts_.here, routing_.experts, {step.stream, &experts_.on_host});
  add_shared(residual, step, x);
  if (host_computes) {
    step.host->finish_adding(step.workspace, residual, [this, host = step.host](const std::vector<Tensor>& sent) {
      return compute_on_host(*host, sent[0], {sent[1], sent[2]});
    });
  }
  if (step.ranks != nullptr) step.ranks->sum(residual);
}

void Mixture::add_shared(const Tensor& residual, const Step& step, const Tensor& x) const {
  if (!shared_) return;
  const Workspace::Scope scope(step.workspace);
  if (!shared_gate_) return residual += (*shared_)(step, {x}).term();
  const ops::Routes only = ops::route(step.workspace, (*shared_gate_)(step, {x}).as(DType::kFloat32), {},
                                      {.experts = 1, .chosen = 1, .sigmoid = true});
  ops::weighted_sum(residual, (*shared_)(step, {x}).term().as(DType::kFloat32), only, {}, 0, 1);
}

Tensor Mixture::compute_on_host(ops::HostLink& link, const Tensor& x, const ops::Routes& routes) const {
  Tensor sums = link.workspace().take(DType::kFloat32, x.shape());
  if (!link.host().in_dry_run()) link.host().zero(sums.data(), sums.bytes());
  ops::Guesses guesses;
  if (link.takes_guesses(x) && turn_ > 0) guesses.own = link.guess(turn_);
  if (link.takes_guesses(x) && next_ != nullptr)
    guesses = {guesses.own, link.guess(next_->turn_), &next_->experts_.on_host};
  ops::experts_on_cpu(link.workspace(), sums, x, routes, experts_.on_host, guesses);
  return sums;
}

}  // namespace anywarp

#include "runtime/model_builder.h"

#include "ops/attention/rope.h"
#include "ops/image/image.h"
#include "ops/transfer/collectives.h"
#include "runtime/products.h"

namespace anywarp {

RotaryHandle RotaryTables::add(const RotarySpec& spec, Weights& weights) {
  const auto table = std::ranges::find_if(tables_,
                                          [&](const auto& known) {
                                            return known.spec.inverse_frequencies == spec.inverse_frequencies &&
                                                   known.spec.magnitude == spec.magnitude &&
                                                   known.spec.axes == spec.axes;
                                          }) -
                     tables_.begin();
  if (table == std::ssize(tables_))
    tables_.push_back(
        {spec, weights.constants(spec.inverse_frequencies), spec.axes.empty() ? Tensor() : weights.indices(spec.axes)});
  return {static_cast<int>(table)};
}

std::vector<Tensor> RotaryTables::angles(Workspace& workspace, const ops::Batch& batch) const {
  std::vector<Tensor> all;
  for (const auto& [spec, frequencies, axes] : tables_) {
    all.push_back(workspace.take(DType::kFloat32, {batch.tokens, spec.dim()}));
    if (axes && batch.axis_positions) {
      ops::axial_angles(all.back(), batch.axis_positions, axes, frequencies, spec.magnitude);
    } else {
      ops::rotary_angles(all.back(), batch.positions, frequencies, spec.magnitude);
    }
  }
  return all;
}

void ModelBuilder::begin_layer(std::optional<int> layer) {
  weights_.begin_layer(layer);
  layer_ = layer;
  previous_experts_ = std::exchange(layer_experts_, nullptr);
}

CacheHandle ModelBuilder::cache(const CacheSpec& spec) {
  const CacheHandle handle = caches_.declare(spec, device());
  if (layer_) layer_caches_.emplace(*layer_, handle);
  return handle;
}

std::function<void(const Tensor&)> ModelBuilder::sum_over_ranks() const {
  if (sharding_.ranks == 1) return {};
  return std::bind_front(&ops::Collectives::sum, sharding_.collectives);
}

std::unique_ptr<Operation> ModelBuilder::linear(const std::vector<Part>& modules, const Extent& cols,
                                                const LinearSpec& spec) {
  return make_product(weights_, sharding_, modules, cols, spec);
}

std::unique_ptr<RoutedExperts> ModelBuilder::experts(const std::string& name, const Split& experts, int64_t hidden,
                                                     const MlpSpec& each, RoutedExperts::Router router) {
  auto placed = std::make_unique<PlacedExperts>(weights_.experts(name, experts, hidden, each), experts,
                                                std::move(router), offload_, sharding_.collectives);
  layer_experts_ = placed.get();
  if (previous_experts_ != nullptr) previous_experts_->precede(*placed);
  return placed;
}

}  // namespace anywarp

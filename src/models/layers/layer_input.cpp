#include "models/layers/layer_input.h"

#include "ops/rows/elementwise.h"

namespace anywarp {
namespace {

class LayerInput final : public Block {
 public:
  LayerInput(const BlockSite& site, const LayerInputSpec& spec)
      : layer_(spec.layer),
        gate_(site, {{"per_layer_input_gate", spec.width}}, site.hidden_size),
        projection_(site, {{"per_layer_projection", site.hidden_size}}, spec.width) {}

  Pending operator()(const Step& step, const Input& input) const override {
    const Tensor gated = gate_(step, input).as(DType::kFloat32);
    const Tensor embedding = step.layer_inputs.rows(layer_, 1).reshape(gated.shape());
    ops::glu(step.workspace, gated, gated, embedding, Activation::kGeluTanh);
    return projection_(step, {gated});
  }

 private:
  int layer_;
  Linear gate_;
  Linear projection_;
};

}  // namespace

std::unique_ptr<Block> make_block(const BlockSite& layer, const LayerInputSpec& spec) {
  return std::make_unique<LayerInput>(layer, spec);
}

}  // namespace anywarp

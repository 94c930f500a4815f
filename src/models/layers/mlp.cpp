#include "models/layers/mlp.h"

#include "models/layers/blocks.h"
#include "ops/gemm/linear.h"

namespace anywarp {

GatedMlp::GatedMlp(const BlockSite& site, const MlpSpec& spec, const Split& width, bool inside_experts)
    : dtype_(site.builder.dtype()),
      gate_up_proj_(site, {{"gate_proj", width.per_group()}, {"up_proj", width.per_group()}}, site.hidden_size,
                    {.bias = spec.bias, .gate = spec.activation}),
      down_proj_(site, {{"down_proj", site.hidden_size}}, width.per_group(),
                 {.bias = spec.bias, .inside_experts = inside_experts}) {}

Pending GatedMlp::operator()(const Step& step, const Input& input) const {
  return down_proj_(step, {gate_up_proj_(step, input).as(ops::activation_dtype(step.workspace.device(), dtype_))});
}

std::unique_ptr<Block> make_block(const BlockSite& layer, const MlpSpec& spec) {
  return std::make_unique<GatedMlp>(layer.inside("mlp"), spec, layer.builder.split(Axis::width("MLP", spec.width)));
}

}  // namespace anywarp

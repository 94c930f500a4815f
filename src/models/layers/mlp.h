#pragma once

#include "models/layers/basic.h"

namespace anywarp {

// down(activation(gate(x)) * up(x)). Ranks divide its width.
class GatedMlp final : public Block {
 public:
  // `inside_experts` is as in LinearSpec.
  GatedMlp(const BlockSite& site, const MlpSpec& spec, const Split& width, bool inside_experts = false);

  Pending operator()(const Step& step, const Input& input) const override;

 private:
  DType dtype_;
  Linear gate_up_proj_;
  Linear down_proj_;
};

}  // namespace anywarp

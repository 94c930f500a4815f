// The smallest parts of a layer. Each takes its weights by the checkpoint's names.
#pragma once

#include "models/builder.h"

namespace anywarp {

// Where a block stands in its model.
struct BlockSite {
  std::string name(std::string_view module) const { return format(prefix.empty() ? "{}{}" : "{}.{}", prefix, module); }
  BlockSite inside(std::string_view module) const { return {builder, name(module), hidden_size, rms_norm_eps}; }

  Builder& builder;
  std::string prefix;  // such as "model.layers.3.self_attn"; empty for the model itself
  int hidden_size;
  float rms_norm_eps;
};

// Attention or an MLP: what a layer adds to the residual stream.
class Block {
 public:
  virtual ~Block() = default;
  virtual Pending operator()(const Step& step, const Input& input) const = 0;
};

class RmsNorm {
 public:
  RmsNorm(Builder& builder, const std::string& name, int64_t width, float eps)
      : norm_{builder.vector({name + ".weight", width}), eps} {}
  // Of the residual stream, with a name within the block.
  RmsNorm(const BlockSite& site, std::string_view module)
      : RmsNorm(site.builder, site.name(module), site.hidden_size, site.rms_norm_eps) {}

  Input operator()(const Tensor& x) const { return {x, norm_}; }
  const ops::Norm& norm() const { return norm_; }

 private:
  ops::Norm norm_;
};

class Linear {
 public:
  // As Builder::linear(), with names within the block.
  Linear(const BlockSite& site, std::vector<Part> modules, const Extent& cols, const LinearSpec& spec = {}) {
    for (Part& module : modules) module.name = site.name(module.name);
    product_ = site.builder.linear(modules, cols, spec);
  }

  Pending operator()(const Step& step, const Input& input) const { return {step, *product_, input}; }

 private:
  std::unique_ptr<Operation> product_;
};

}  // namespace anywarp

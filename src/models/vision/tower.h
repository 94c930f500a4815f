// A vision transformer and its projector: from an image's pixels to rows of the text model's residual stream.
#pragma once

#include "core/image.h"
#include "models/layers/basic.h"
#include "models/vision/spec.h"

namespace anywarp {

class VisionTower {
 public:
  // Tables that follow from the spec alone. Whoever builds the tower puts them on its device.
  struct Rotation {
    static std::vector<float> frequencies_of(const VisionSpec& spec);
    static std::vector<int32_t> axes_of(const VisionSpec& spec);

    Tensor inverse_frequencies;
    Tensor axes;
  };

  // `rotation` is needed only if the spec has a theta.
  VisionTower(Builder& builder, const VisionSpec& spec, int text_width, Rotation rotation);
  ~VisionTower();
  VisionTower(const VisionTower&) = delete;
  VisionTower& operator=(const VisionTower&) = delete;

  // out[0] gets the image's tokens, row by row, and out[1 + i] what is added to them after text layer i. Each is
  // [tokens, text_width]. A dry run does not read the pixels.
  void encode(Workspace& workspace, std::span<const Tensor> out, const Image& image) const;

 private:
  class Layer;
  class Projector;

  Tensor embed(const Step& step, const Image& image, const Tensor& places) const;

  VisionSpec spec_;
  Rotation rotation_;
  Linear patch_embd_;
  Tensor position_embd_;
  std::vector<Layer> layers_;
  std::vector<Projector> projectors_;  // in the order of `out`
};

}  // namespace anywarp

// How a block, or the output, reads several residual streams. ops/streams/streams.h gives the arithmetic.
#pragma once

#include "models/layers/basic.h"

namespace anywarp {

class StreamMixer {
 public:
  enum Reader { kAttention, kMlp, kOutput };

  struct Mixture {
    Input input;     // [tokens, hidden]
    Tensor weights;  // for ops::add_to_streams(). The output has none
  };

  virtual ~StreamMixer() = default;

  // streams: [tokens, count, hidden]. The result lies in the workspace.
  virtual Mixture operator()(const Step& step, const Tensor& streams) const = 0;
};

// `site` is the layer, or the model itself. `norm` is the whole name of the RMS norm that the reader would have in a
// model with one stream; gated streams do without it.
std::unique_ptr<StreamMixer> make_stream_mixer(const BlockSite& site, const StreamsSpec& spec,
                                               StreamMixer::Reader reader, const std::string& norm);

}  // namespace anywarp

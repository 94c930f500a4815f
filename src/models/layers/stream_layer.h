// The parts of a model that has several residual streams. Its hidden states are [tokens, streams x hidden].
#pragma once

#include "models/layers/draft_head.h"
#include "models/layers/ngram_embedding.h"
#include "models/layers/stream_mixer.h"

namespace anywarp {

// In place of DecoderLayer.
class StreamLayer {
 public:
  StreamLayer(Builder& builder, const ModelConfig& config, int index);
  StreamLayer(const BlockSite& site, const LayerSpec& spec, const StreamsSpec& streams);

  void forward(const Step& step, const Tensor& x) const;
  void fill_cache(const Step& step, const Tensor& x) const;

 private:
  int streams_;
  std::optional<NgramEmbedding> ngrams_;
  std::unique_ptr<StreamMixer> attention_mixer_;
  std::unique_ptr<Block> attention_;
  std::unique_ptr<StreamMixer> mlp_mixer_;
  std::unique_ptr<Block> mlp_;
};

// From the last layer's hidden states to what the output matrix multiplies, with one stream or several.
class FinalNorm {
 public:
  // Of the model itself, or with the names of its draft head.
  FinalNorm(Builder& builder, const ModelConfig& config, const std::string& prefix = "",
            const std::string& norm = "model.norm");

  Input operator()(const Step& step, const Tensor& x) const;

 private:
  int streams_;
  std::optional<RmsNorm> norm_;  // one of the two
  std::unique_ptr<StreamMixer> mixer_;
};

// make_mtp_head() for such a model. `site` is the head's layer.
std::unique_ptr<DraftHead> make_stream_mtp_head(const BlockSite& site, const ModelConfig& config);

}  // namespace anywarp

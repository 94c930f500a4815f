// One checked description of a model, whatever files it came from.
#pragma once

#include "core/dtype.h"
#include "formats/generation.h"
#include "formats/limits.h"
#include "formats/tensor_layout.h"
#include "models/pooling_specs.h"
#include "models/specs.h"

namespace anywarp {

struct ModelConfig {
  // The first block of that kind, such as first<MoeSpec>(), or null.
  template <class Spec>
  const Spec* first() const {
    for (const LayerSpec& layer : layers) {
      if constexpr (std::is_constructible_v<decltype(layer.mlp), Spec>) {
        if (const Spec* found = std::get_if<Spec>(&layer.mlp)) return found;
      } else {
        if (const Spec* found = std::get_if<Spec>(&layer.attention)) return found;
      }
    }
    return nullptr;
  }

  int num_layers() const { return static_cast<int>(layers.size()); }
  Task task() const { return !pooling ? Task::kGenerate : pooling->reranks() ? Task::kRerank : Task::kEmbed; }
  int pooled_width() const { return task() == Task::kRerank ? 1 : hidden_size; }  // the results of one text
  void set_all_layers(const LayerSpec& layer) { layers.assign(layers.size(), layer); }

  // Chooses LongRoPE's frequencies, for an engine whose sequences have at most so many tokens.
  void fit_rotation(int context);

  // The most leading layers that can lie on another device than the rest. Layers that share a cache stay together.
  int latest_split() const;

  int stream_width() const { return streams.count * hidden_size; }  // of all residual streams

  // Whether Step::token_ids is needed, and the width of Step::choice, or 0 if that is not.
  bool reads_token_ids() const;
  int shared_budget() const;

  std::string model_type;  // the family's first
  int vocab_size = 0;
  int hidden_size = 0;
  int max_positions = 0;  // the longest context that the model is meant for, rotary scaling included
  float rms_norm_eps = 0;
  float embedding_scale = 1;
  float logit_cap = 0;  // if set, logits become cap * tanh(logit / cap)
  bool tie_word_embeddings = false;
  std::optional<DType> dtype;  // as the config states it
  std::vector<LayerSpec> layers;
  StreamsSpec streams;
  std::optional<LayerSpec> mtp_layer;  // of the model's own draft head; see layers/mtp_head.cpp. Files may lack it
  std::optional<EncoderSpec> encoder;  // if set, every layer is this, and `layers` only counts them
  std::optional<PoolingSpec> pooling;  // of an embedder or a reranker, which has no output head
  TensorLayout tensors;
  GenerationConfig generation;
};

}  // namespace anywarp

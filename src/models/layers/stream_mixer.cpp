#include "models/layers/stream_mixer.h"

#include <array>

#include "ops/streams/streams.h"

namespace anywarp {
namespace {

Tensor streams_side_by_side(const Tensor& streams) {
  return streams.reshape({streams.size(0), streams.size(1) * streams.size(2)});
}

// Each element of each normalised stream has a gate, which comes through a narrow latent.
class GatedMixer final : public StreamMixer {
 public:
  GatedMixer(const BlockSite& site, const StreamsSpec& spec, bool adds)
      : rank_(spec.gate_rank),
        adds_(adds),
        norm_(site.builder, site.name("hc_norm"), int64_t{spec.count} * site.hidden_size, site.rms_norm_eps),
        down_(site,
              adds ? std::vector<Part>{{"input_mix_weight_down", rank_}, {"block_inject_weight", spec.count}}
                   : std::vector<Part>{{"input_mix_weight_down", rank_}},
              int64_t{spec.count} * site.hidden_size),
        up_(site, {{"input_mix_weight_up", int64_t{spec.count} * site.hidden_size}}, rank_) {}

  Mixture operator()(const Step& step, const Tensor& streams) const override {
    const auto take = [&](int64_t width) { return step.workspace.take(DType::kFloat32, {streams.size(0), width}); };
    Mixture mixture{{take(streams.size(2))}, adds_ ? take(streams.size(1)) : Tensor()};
    const Workspace::Scope scope(step.workspace);
    const Tensor normed = step.workspace.take(DType::kFloat32, streams.shape());
    const Tensor latent = take(rank_);
    ops::normalize_streams(normed, streams, norm_.norm());
    ops::activate_stream_gates(latent, mixture.weights, down_(step, {streams_side_by_side(normed)}).as(DType::kFloat32),
                               static_cast<int>(streams.size(1)));
    ops::gated_mean_of_streams(mixture.input.x, normed,
                               up_(step, {latent}).as(DType::kFloat32).reshape(streams.shape()));
    return mixture;
  }

 private:
  int rank_;
  bool adds_;
  RmsNorm norm_;
  Linear down_;
  Linear up_;
};

// Each stream has one weight, and a nearly doubly stochastic matrix mixes the streams when the block's result is added.
class WeighingMixer final : public StreamMixer {
 public:
  WeighingMixer(const BlockSite& site, const StreamsSpec& spec, bool adds, const std::string& norm)
      : weight_count_(adds ? (1 + spec.count) * spec.count : 0),
        plain_norm_{site.builder.constants(std::vector(static_cast<size_t>(spec.count) * site.hidden_size, 1.0F)),
                    site.rms_norm_eps},
        logits_(site, {{"fn", spec.count + weight_count_}}, int64_t{spec.count} * site.hidden_size, {.exact = true}),
        weighing_{site.builder.vector({site.name("base"), spec.count + weight_count_}),
                  site.builder.vector({site.name("scale"), adds ? 3 : 1}), spec.eps, spec.iterations},
        norm_(site.builder, norm, site.hidden_size, site.rms_norm_eps) {}

  Mixture operator()(const Step& step, const Tensor& streams) const override {
    const auto take = [&](int64_t width) { return step.workspace.take(DType::kFloat32, {streams.size(0), width}); };
    Mixture mixture{norm_(take(streams.size(2))), weight_count_ > 0 ? take(weight_count_) : Tensor()};
    const Workspace::Scope scope(step.workspace);
    const Tensor logits = logits_(step, {streams_side_by_side(streams), plain_norm_}).as(DType::kFloat32);
    ops::weighted_sum_of_streams(mixture.input.x, mixture.weights, streams, logits, weighing_);
    return mixture;
  }

 private:
  int weight_count_;
  ops::Norm plain_norm_;  // of all streams together, with no gain
  Linear logits_;
  ops::StreamWeighing weighing_;
  RmsNorm norm_;
};

}  // namespace

std::unique_ptr<StreamMixer> make_stream_mixer(const BlockSite& site, const StreamsSpec& spec,
                                               StreamMixer::Reader reader, const std::string& norm) {
  constexpr std::array kGatedNames{"attn_hyper_connection", "mlp_hyper_connection", "hyper_connection_mixer"};
  constexpr std::array kWeighingNames{"attn_hc", "ffn_hc", "hc_head"};
  const bool adds = reader != StreamMixer::kOutput;
  if (spec.gate_rank > 0) return std::make_unique<GatedMixer>(site.inside(kGatedNames[reader]), spec, adds);
  return std::make_unique<WeighingMixer>(site.inside(kWeighingNames[reader]), spec, adds, norm);
}

}  // namespace anywarp

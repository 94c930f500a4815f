// An EAGLE-3 head is one dense layer, whose attention reads a token's embedding beside its features. Its files have the
// layout of EAGLE's own code and SpecForge, or that of the speculators library.
#include "models/eagle3.h"

#include <algorithm>
#include <numeric>

#include "formats/safetensors_checkpoint.h"
#include "formats/tensor_index.h"
#include "models/config/hf.h"
#include "models/layers/blocks.h"
#include "ops/rows/copy.h"

namespace anywarp {
namespace eagle3 {
namespace {

class Head final : public DraftHead {
 public:
  Head(const BlockSite& site, const Eagle3& files)
      : tapped_layers_(files.tapped_layers),
        norm_before_residual_(files.norm_before_residual),
        fc_(site.builder.linear({{"fc", site.hidden_size}}, std::ssize(tapped_layers_) * site.hidden_size, {})),
        input_layernorm_(site, "input_layernorm"),
        hidden_norm_(site, "hidden_norm"),
        attention_(make_block(site, std::get<AttentionSpec>(files.model.config.layers[0].attention))),
        post_attention_layernorm_(site, "post_attention_layernorm"),
        mlp_(make_block(site, std::get<MlpSpec>(files.model.config.layers[0].mlp))),
        norm_(site.builder, "model.norm", site.hidden_size, site.rms_norm_eps) {}

  std::vector<int> tapped_layers() const override { return tapped_layers_; }

  void make_features(const Step& step, const Tensor& features, const Tensor& hidden) const override {
    fc_->run(step, features, {hidden}, /*accumulate=*/false);
  }

  void fill_cache(const Step& step, const Tensor& features, const Tensor& embeddings) const override {
    (*attention_)(step, {side_by_side(step, input_layernorm_(embeddings), hidden_norm_(features))});
  }

  Input advance(const Step& step, const Tensor& features, const Tensor& embeddings) const override {
    const Tensor both = side_by_side(step, input_layernorm_(embeddings), hidden_norm_(features));
    if (norm_before_residual_) ops::copy(features, both.slice(1, features.size(1), features.size(1)));
    features += (*attention_)(step, {both});
    features += (*mlp_)(step, post_attention_layernorm_(features));
    return norm_(features);
  }

 private:
  std::vector<int> tapped_layers_;
  bool norm_before_residual_;
  std::unique_ptr<Operation> fc_;
  RmsNorm input_layernorm_;
  RmsNorm hidden_norm_;
  std::unique_ptr<Block> attention_;
  RmsNorm post_attention_layernorm_;
  std::unique_ptr<Block> mlp_;
  RmsNorm norm_;
};

// The first heads to be published name an ordinary model's architecture, and are known only by draft_vocab_size.
bool describes_head(const Json& whole) {
  const auto names_it = [](const Json& name) { return name.string().find("Eagle3") != std::string::npos; };
  return whole["draft_vocab_size"].stated() || std::ranges::any_of(whole["architectures"].items(), names_it);
}

void refuse_variants(const Json& whole) {
  constexpr std::string_view kReason =
      "That variant of EAGLE is not supported. Use another head, or --speculative auto.";
  for (const char* key : {"fc_norm", "norm_output", "norm_before_fc"}) {
    if (whole[key].boolean_or(false)) throw whole[key].unsupported(kReason);
  }
  for (const char* key : {"use_aux_hidden_state", "use_input_layernorm_in_first_layer", "use_last_layernorm"}) {
    if (const Json used = whole["eagle_config"][key]; !used.boolean_or(true)) throw used.unsupported(kReason);
  }
}

ModelConfig read_layer(const HfConfig& config, const ModelConfig& target) {
  ModelConfig model{.model_type = "eagle3"};
  if (target.streams.count > 1)
    throw Error(Status::kUnsupported,
                "An EAGLE-3 head cannot read the {} residual streams of a {} model. Use --speculative auto.",
                target.streams.count, target.model_type);
  const HfDefaults defaults{.vocab_size = target.vocab_size, .intermediate_size = 11008, .max_positions = 2048};
  const MlpSpec mlp = config.read_sizes(defaults, model);
  if (model.num_layers() != 1) throw config["num_hidden_layers"].unsupported("An EAGLE-3 head must have one layer.");
  for (const auto& [key, own, wanted] : {std::tuple{"hidden_size", model.hidden_size, target.hidden_size},
                                         {"vocab_size", model.vocab_size, target.vocab_size}}) {
    if (own != wanted)
      throw config[key].unsupported(format("The model's is {}. Use a head that was trained for this model.", wanted));
  }
  AttentionSpec attention = config.read_attention(defaults, model);
  attention.qkv_bias = attention.output_bias = config["attention_bias"].boolean_or(false);
  attention.input_width = 2 * model.hidden_size;
  model.set_all_layers({attention, mlp});
  model.tensors.skipped_prefixes = {"d2t", "t2d"};
  return model;
}

// Under eagle_config, a number names the layer whose output is read. At the top, it names the one whose input is.
std::vector<int> read_tapped_layers(const Json& whole, int layers) {
  const Json of_inputs = whole["eagle_aux_hidden_state_layer_ids"];
  const int shift = of_inputs ? 0 : 1;
  std::vector<int> tapped;
  for (const Json& id : of_inputs.or_else(whole["eagle_config"]["eagle_aux_hidden_state_layer_ids"]).items())
    tapped.push_back(static_cast<int>(id.integer(-shift, layers - shift)) + shift);
  if (!tapped.empty()) return tapped;
  require(layers >= 3, "An EAGLE-3 head reads three layers, but the model has {}. Use a head that was trained for it.",
          layers);
  return {2, layers / 2, layers - 3};
}

// d2t holds, for each row of the output matrix, what to add to its number to get a token.
std::vector<int32_t> read_tokens(TensorIndex& tensors, int count, int vocab_size) {
  std::vector<int32_t> tokens(count);
  std::iota(tokens.begin(), tokens.end(), 0);
  if (count == vocab_size) return tokens;
  const IndexedTensor& stored = tensors.take("d2t");
  stored.expect_type("I64");
  stored.expect_shape({count});
  std::vector<int64_t> offsets(count);
  stored.file->read(stored.offset, count * int64_t{sizeof(int64_t)}, offsets.data());
  for (int row = 0; row < count; ++row) {
    if (offsets[row] < (row > 0 ? offsets[row - 1] : 0) || offsets[row] >= vocab_size - row)
      throw stored.mismatch(format("does not give rising tokens below {}", vocab_size));
    tokens[row] += static_cast<int32_t>(offsets[row]);
  }
  return tokens;
}

}  // namespace
}  // namespace eagle3

std::unique_ptr<DraftHead> Eagle3::make_head(Builder& builder) const {
  return std::make_unique<eagle3::Head>(
      BlockSite{builder, layer_name, model.config.hidden_size, model.config.rms_norm_eps}, *this);
}

std::optional<Eagle3> open_eagle3(const fs::path& path, const ModelConfig& target) {
  const fs::path home = find_model(path);
  if (is_gguf(home)) return std::nullopt;
  const HfConfig config(home / "config.json");
  const Json& whole = config.whole();
  if (!eagle3::describes_head(whole)) return std::nullopt;
  eagle3::refuse_variants(whole);
  const bool nested = static_cast<bool>(whole["transformer_layer_config"]);
  Eagle3 head;
  head.model.config = eagle3::read_layer(nested ? config.inside("transformer_layer_config") : config, target);
  head.tapped_layers = eagle3::read_tapped_layers(whole, target.num_layers());
  head.norm_before_residual = whole["norm_before_residual"].boolean_or(false);
  head.model.checkpoint = open_safetensors(home, path, head.model.config.tensors);
  head.layer_name = head.model.checkpoint->has("midlayer.hidden_norm.weight") ? "midlayer" : "model.layers.0";
  TensorIndex tensors(home, find_weight_files(home, path));
  head.tokens = eagle3::read_tokens(tensors, whole["draft_vocab_size"].size_or(target.vocab_size, target.vocab_size),
                                    target.vocab_size);
  return head;
}

}  // namespace anywarp

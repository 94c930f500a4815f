// BERT and XLM-RoBERTa: embedders such as bge and e5, and cross-encoders.
//
// RoBERTa's positions start after the id of its padding token, and its classifier has a pooler of its own. GGUF's
// converter cuts off the unused positions, and stores both as one architecture.
#include "models/config/pooling.h"
#include "models/families/list.h"

namespace anywarp {
namespace bert {
namespace {

struct Variant {
  std::string holder;  // before the encoder's tensors in a model that has a head
  std::string pooler;
  std::string score;
  int first_position;
};

// What layers ask for, and what transformers calls it.
constexpr std::pair<std::string_view, std::string_view> kModules[] = {
    {"model.embed_tokens", "embeddings.word_embeddings"},
    {"model.embed_positions", "embeddings.position_embeddings"},
    {"model.embed_types", "embeddings.token_type_embeddings"},
    {"model.embed_norm", "embeddings.LayerNorm"},
    {"model.layers", "encoder.layer"},
    {"self_attn.q_proj", "attention.self.query"},
    {"self_attn.k_proj", "attention.self.key"},
    {"self_attn.v_proj", "attention.self.value"},
    {"self_attn.o_proj", "attention.output.dense"},
    {"attention_sum_norm", "attention.output.LayerNorm"},
    {"mlp.up_proj", "intermediate.dense"},
    {"mlp.down_proj", "output.dense"},
    {"mlp_sum_norm", "output.LayerNorm"}};

void find_tensor(const Variant& variant, Alias& alias) {
  if (alias.name.starts_with("model.embed_positions") && alias.shape.size() == 2) {
    alias.first_row = variant.first_position;
    alias.shape[0] += variant.first_position;
  }
  if (!alias.rename(kScoreModule, variant.score) && !alias.rename(kPoolerModule, variant.pooler)) {
    for (const auto& [asked, stored] : kModules) alias.rename(asked, stored);
  }
  // The first checkpoints have TensorFlow's names for a norm's tensors.
  Alias older{alias.name};
  if (!older.rename("LayerNorm.weight", "LayerNorm.gamma")) older.rename("LayerNorm.bias", "LayerNorm.beta");
  alias.other_names = {variant.holder + alias.name, older.name, variant.holder + older.name};
}

void set_encoder(const EncoderSpec& encoder, const Json& heads, bool reranks, ModelConfig& model) {
  if (model.hidden_size % encoder.heads != 0) throw heads.invalid(format("a divisor of {}", model.hidden_size));
  check_heads({.heads = encoder.heads, .kv_heads = encoder.heads, .head_dim = model.hidden_size / encoder.heads}, heads,
              heads);
  model.encoder = encoder;
  model.max_positions = encoder.positions;
  model.pooling = reranks ? PoolingSpec{.rows = PoolingSpec::Rows::kFirst, .logit = PoolingSpec::Logit::kTanh}
                          : PoolingSpec{.rows = PoolingSpec::Rows::kMean};
}

void read_variant(const HfConfig& config, const Variant& variant, ModelConfig& model) {
  const MlpSpec mlp = config.read_sizes(
      {.vocab_size = 30522, .hidden_size = 768, .intermediate_size = 3072, .num_layers = 12, .max_positions = 512},
      model);
  if (model.max_positions <= variant.first_position)
    throw config["max_position_embeddings"].invalid("more than pad_token_id + 1");
  check_choice(config["position_embedding_type"], {"absolute"});
  for (const char* key : {"is_decoder", "add_cross_attention"}) {
    if (config[key].boolean_or(false)) throw config[key].unsupported("This family is supported only as an encoder.");
  }
  const Json activation = config["hidden_act"];
  check_choice(activation, {"gelu", "gelu_new", "gelu_pytorch_tanh"});
  const bool reranks = has_classifier(config);
  set_encoder({.heads = config["num_attention_heads"].size_or(12, kMaxCount),
               .mlp_width = mlp.width,
               .positions = model.max_positions - variant.first_position,
               .token_types = config["type_vocab_size"].size_or(2, kMaxCount),
               .layer_norm_eps = static_cast<float>(config["layer_norm_eps"].number_or(1e-12, 0, 1)),
               .gelu = !activation || activation.string() == "gelu" ? ops::Gelu::kExact : ops::Gelu::kTanh},
              config["num_attention_heads"], reranks, model);
  model.tensors.alias = std::bind_front(find_tensor, variant);
  // The heads of pretraining. A pooler that is needed is asked for, whatever this list says.
  model.tensors.skipped_prefixes = {"cls.", "lm_head.", "pooler.", variant.holder + "pooler."};
}

void read_bert(const HfConfig& config, ModelConfig& model) {
  read_variant(config, {"bert.", "pooler.dense", "classifier", 0}, model);
}

void read_roberta(const HfConfig& config, ModelConfig& model) {
  const int padding = config["pad_token_id"].count_or(1, kMaxVocabulary);
  read_variant(config, {"roberta.", "classifier.dense", "classifier.out_proj", padding + 1}, model);
}

void read_gguf(const GgufConfig& config, ModelConfig& model) {
  config.read_sizes(model, "attention.layer_norm_epsilon");
  if (const Json causal = config["attention.causal"]; causal.boolean_or(false))
    throw causal.unsupported("This family is supported only as an encoder.");
  const bool reranks = config.has_tensor("cls.output.weight");
  if (reranks != config.has_tensor("cls.weight"))
    throw config.settings()["general.architecture"].unsupported(
        "The file has only one of a cross-encoder's two last layers, so its scores would be wrong. llama.cpp's "
        "converter leaves out BERT's pooler. Use the model's safetensors version.");
  set_encoder({.heads = config["attention.head_count"].size(kMaxCount),
               .mlp_width = config["feed_forward_length"].size(kMaxWidth),
               .positions = config["context_length"].size(kMaxPositions),
               .token_types = config.settings()["tokenizer.ggml.token_type_count"].size_or(2, kMaxCount),
               .layer_norm_eps = model.rms_norm_eps},
              config["attention.head_count"], reranks, model);
}

}  // namespace
}  // namespace bert

Family bert_family() { return {{"bert"}, bert::read_bert, "bert", bert::read_gguf}; }
Family xlm_roberta_family() { return {{"xlm-roberta", "roberta", "camembert"}, bert::read_roberta}; }

}  // namespace anywarp

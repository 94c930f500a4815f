#include <sys/resource.h>

#include <cmath>
#include <ctime>
#include <map>
#include <nlohmann/json.hpp>

#include "fixture.h"
#include "formats/checkpoint.h"
#include "formats/gguf/blocks.h"

namespace anywarp {
namespace {

template <class T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string counted(std::string_view text) { return raw<uint64_t>(text.size()) + std::string(text); }

// Values, each after its type.
std::string whole(uint32_t value) { return raw<uint32_t>(4) + raw(value); }
std::string real(float value) { return raw<uint32_t>(6) + raw(value); }
std::string words(std::string_view value) { return raw<uint32_t>(8) + counted(value); }
std::string array_of(uint32_t type, uint64_t count) { return raw<uint32_t>(9) + raw(type) + raw(count); }

std::string start_of_file(uint64_t tensors, uint64_t keys, uint32_t version = 3) {
  return "GGUF" + raw(version) + raw(tensors) + raw(keys);
}

// A file in the making. It starts as the settings and the embedding of a Llama with heads of 4.
struct Draft {
  struct Tensor {
    std::string name;
    std::vector<uint64_t> sides;  // innermost first
    uint32_t type;
    uint64_t offset;
  };

  std::map<std::string, std::string> keys = {{"general.architecture", words("llama")},
                                             {"llama.embedding_length", whole(32)},
                                             {"llama.feed_forward_length", whole(64)},
                                             {"llama.block_count", whole(2)},
                                             {"llama.attention.head_count", whole(8)},
                                             {"llama.context_length", whole(100)},
                                             {"llama.attention.layer_norm_rms_epsilon", real(1e-5F)}};
  std::vector<Tensor> tensors = {{"token_embd.weight", {32, 8}, 1, 0}};
  std::string data = std::string(512, '\0');
  uint32_t version = 3;

  Draft with(const std::string& key, const std::string& value) const {
    Draft changed = *this;
    changed.keys[key] = value;
    return changed;
  }

  Draft plus(const std::string& name, const std::vector<uint64_t>& sides, uint32_t type, std::string_view bytes) const {
    Draft changed = *this;
    changed.data.resize((data.size() + 31) / 32 * 32);
    changed.tensors.push_back({name, sides, type, changed.data.size()});
    changed.data += bytes;
    return changed;
  }

  Draft as_part(int number, int count, int all_tensors) const {
    return with("split.no", whole(number))
        .with("split.count", whole(count))
        .with("split.tensors.count", whole(all_tensors));
  }

  std::string bytes() const {
    std::string file = start_of_file(tensors.size(), keys.size(), version);
    for (const auto& [key, value] : keys) file += counted(key) + value;
    for (const Tensor& tensor : tensors) {
      file += counted(tensor.name) + raw<uint32_t>(tensor.sides.size());
      for (const uint64_t side : tensor.sides) file += raw(side);
      file += raw(tensor.type) + raw(tensor.offset);
    }
    file.resize((file.size() + 31) / 32 * 32);
    return file + data;
  }
};

class Gguf : public ModelFilesTest {
 protected:
  std::unique_ptr<Checkpoint> open(const Draft& draft) const { return open_at(write("model.gguf", draft.bytes())); }
  std::unique_ptr<Checkpoint> open_at(const fs::path& path) const { return open_checkpoint(root() / path); }
  ModelConfig config_of(const Draft& draft) const { return open_model(write("model.gguf", draft.bytes())).config; }

  testing::AssertionResult refused_at(const fs::path& path, std::string_view why,
                                      Status status = Status::kBadModel) const {
    return fails([&] { open_at(path); }, status, why);
  }

  testing::AssertionResult refused(std::string_view file, std::string_view why,
                                   Status status = Status::kBadModel) const {
    return refused_at(write("model.gguf", file), why, status);
  }
};

TEST_F(Gguf, ReadsSettings) {
  Draft draft;
  for (const uint32_t version : {2, 3}) {
    draft.version = version;
    const auto checkpoint = open(draft);
    const ModelConfig config = config_of(draft);
    EXPECT_EQ(std::tuple(config.vocab_size, attention_of(config).kv_heads, attention_of(config).head_dim,
                         config.max_positions),
              std::tuple(8, 8, 4, 100));
    EXPECT_TRUE(config.tie_word_embeddings);
    EXPECT_FALSE(config.generation.sampling.temperature);
    EXPECT_EQ(checkpoint->dtype(), DType::kFloat16);
    EXPECT_EQ(checkpoint->folder(), root());
  }
  const Draft with_output = draft.plus("output.weight", {32, 8}, 8, std::string(272, '\0'));
  const auto untied = open(with_output);
  EXPECT_FALSE(config_of(with_output).tie_word_embeddings);
  EXPECT_EQ(untied->dtype(), DType::kBFloat16);
  EXPECT_EQ(untied->expect("lm_head.weight", {8, 32}).quant, quant::kQ8_0);

  const SamplingDefaults sampling = config_of(draft.with("general.sampling.temp", real(0.6F))
                                                  .with("general.sampling.top_k", whole(20))
                                                  .with("general.sampling.penalty_repeat", real(1.1F)))
                                        .generation.sampling;
  EXPECT_EQ(std::tuple(sampling.temperature, sampling.top_k, sampling.top_p, sampling.repetition_penalty),
            std::tuple(0.6F, 20, std::nullopt, 1.1F));
}

TEST_F(Gguf, StopsAtEveryEndToken) {
  const ModelConfig config =
      config_of(Draft()
                    .with("tokenizer.ggml.eos_token_id", whole(5))
                    .with("tokenizer.ggml.eot_token_id", whole(3))
                    .with("tokenizer.ggml.eom_token_id", whole(8))
                    .with("tokenizer.ggml.tokens", array_of(8, 2) + counted("a") + counted("<|eot_id|>")));
  EXPECT_EQ(config.generation.eos_token_ids, (std::vector<int32_t>{5, 3, 1}));
}

TEST_F(Gguf, ScalesRotation) {
  const Draft draft = Draft().with("llama.rope.freq_base", real(100));
  const auto frequencies = [&](const Draft& of) { return attention_of(config_of(of)).rotary.inverse_frequencies; };
  EXPECT_EQ(frequencies(draft), (std::vector{1.0F, 0.1F}));
  EXPECT_EQ(frequencies(draft.with("llama.rope.scale_linear", real(2))), (std::vector{0.5F, 0.05F}));
  EXPECT_EQ(
      frequencies(draft.with("llama.rope.scaling.factor", real(2)).with("llama.rope.scaling.type", words("none"))),
      frequencies(draft));
  EXPECT_EQ(frequencies(draft.plus("rope_freqs.weight", {2}, 0, raw(1.0F) + raw(4.0F))), (std::vector{1.0F, 0.025F}));
  EXPECT_EQ(attention_of(config_of(draft.with("llama.rope.scaling.attn_factor", real(1.5F)))).rotary.magnitude, 1.5F);
  EXPECT_TRUE(refused(draft.plus("rope_freqs.weight", {2}, 0, raw(1.0F) + raw(0.0F)).bytes(), "2 positive F32 values"));
}

// The converter writes both of config.json's spellings to one key.
TEST_F(Gguf, TellsYarnsMagnitudeFromAFactorThatCancelsIt) {
  const Draft draft = Draft().with("llama.rope.scaling.type", words("yarn")).with("llama.rope.scaling.factor", real(8));
  const auto with = [&](float value) { return draft.with("llama.rope.scaling.yarn_attn_factor", real(value)); };
  EXPECT_FLOAT_EQ(attention_of(config_of(with(1 / 1.20794415F))).rotary.magnitude, 1);
  EXPECT_FLOAT_EQ(attention_of(config_of(with(1.25F))).rotary.magnitude, 1.25F);
  EXPECT_TRUE(refused(with(0.5F).bytes(), "does not say whether", Status::kUnsupported));
}

TEST_F(Gguf, RestoresTheWindowOfTheFirstMistral) {
  const Draft first = Draft()
                          .with("llama.block_count", whole(32))
                          .with("llama.embedding_length", whole(4096))
                          .with("llama.attention.head_count", whole(32))
                          .with("llama.feed_forward_length", whole(14336))
                          .with("llama.context_length", whole(32768));
  EXPECT_EQ(attention_of(config_of(first)).window, 4096);
  EXPECT_EQ(attention_of(config_of(first.with("llama.rope.freq_base", real(1e6F)))).window, 0);
  EXPECT_EQ(attention_of(config_of(first.with("llama.attention.sliding_window", whole(0)))).window, 0);
}

// Files of one architecture, whose keys leave the routing open.
TEST_F(Gguf, KnowsRoutingByTheModelsSizes) {
  const auto routing_of = [&](uint32_t layers, uint32_t hidden, uint64_t vocabulary, uint32_t experts, uint32_t chosen,
                              uint32_t gating = 0) {
    Draft draft{.keys = {{"general.architecture", words("deepseek2")},
                         {"deepseek2.attention.layer_norm_rms_epsilon", real(1e-5F)}},
                .tensors = {{"token_embd.weight", {1, vocabulary}, 1, 0}},
                .data = std::string(2 * vocabulary, '\0')};
    for (const auto& [key, value] : std::map<std::string, uint32_t>{{"block_count", layers},
                                                                    {"embedding_length", hidden},
                                                                    {"expert_count", experts},
                                                                    {"expert_used_count", chosen},
                                                                    {"expert_gating_func", gating},
                                                                    {"context_length", 99},
                                                                    {"feed_forward_length", 32},
                                                                    {"attention.head_count", 2},
                                                                    {"attention.kv_lora_rank", 32},
                                                                    {"rope.dimension_count", 16},
                                                                    {"attention.key_length", 48},
                                                                    {"attention.value_length", 32}})
      draft.keys["deepseek2." + key] = whole(value);
    const Routing routing = config_of(draft).first<MoeSpec>()->routing;
    return std::tuple(routing.sigmoid, routing.groups, routing.chosen_groups);
  };
  EXPECT_EQ(routing_of(47, 2048, 154880, 64, 4), std::tuple(true, 1, 1));
  EXPECT_EQ(routing_of(47, 2048, 154880, 64, 4, 1), std::tuple(false, 1, 1));
  EXPECT_EQ(routing_of(27, 2048, 102400, 64, 6), std::tuple(false, 1, 1));
  EXPECT_EQ(routing_of(60, 5120, 102400, 160, 6), std::tuple(false, 8, 3));
  EXPECT_EQ(routing_of(61, 7168, 129280, 256, 8, 2), std::tuple(true, 8, 4));
  EXPECT_EQ(routing_of(61, 7168, 163840, 384, 8, 2), std::tuple(true, 1, 1));
}

TEST_F(Gguf, GivesMetadataAsJson) {
  const std::string long_text(40000, 'x');
  const auto checkpoint =
      open(Draft()
               .with("tokenizer.chat_template", words(long_text))
               .with("tokenizer.tokens", array_of(8, 3) + counted("中") + counted("") + counted("\xff"))
               .with("tokenizer.scores", array_of(6, 2) + raw(0.5F) + raw(-2.0F)));
  EXPECT_EQ(nlohmann::json::parse(checkpoint->metadata_json()),
            (nlohmann::json{{"general.architecture", "llama"},
                            {"tokenizer.chat_template", long_text},
                            {"tokenizer.tokens", {"中", "", "\uFFFD"}},
                            {"tokenizer.scores", {0.5, -2.0}}}));
}

TEST_F(Gguf, RefusesOtherMathsByName) {
  const std::tuple<std::string, std::string, std::string> cases[] = {
      {"general.architecture", words("mamba"), R"(is "mamba". The supported model types are bert, chatglm)"},
      {"general.type", words("adapter"), "not a whole model"},
      {"llama.logit_scale", real(8), "llama.logit_scale is 8"},
      {"llama.rope.scaling.type", words("longrope"), R"(is "longrope")"},
      {"llama.rope.dimension_count", whole(2), "llama.rope.dimension_count is 2"},
  };
  for (const auto& [key, value, why] : cases)
    EXPECT_TRUE(refused(Draft().with(key, value).bytes(), why, Status::kUnsupported));
  EXPECT_TRUE(refused(Draft().with("llama.rope.freq_base", real(NAN)).bytes(), "(not finite)"));
  EXPECT_TRUE(refused(Draft().with("llama.block_count", array_of(0, 1) + "x").bytes(), "(an array of 1 items)"));
}

TEST_F(Gguf, RefusesOtherTypesByName) {
  EXPECT_TRUE(refused(Draft().plus("blk.1.ffn_up.weight", {256, 1}, 35, "").bytes(),
                      "has type TQ2_0; the supported types are F32, F16, BF16, Q8_0", Status::kUnsupported));
  EXPECT_TRUE(refused(Draft().plus("odd", {1}, 9999, "").bytes(), "Tensor odd in", Status::kUnsupported));
  const Draft with_a_draft_layer = Draft().with("llama.nextn_predict_layers", whole(1));
  EXPECT_EQ(open(with_a_draft_layer.plus("blk.1.ffn_up.weight", {256, 1}, 35, ""))->dtype(), DType::kFloat16);
  EXPECT_EQ(gguf::type_name(9999), "number 9999");
}

TEST_F(Gguf, ChecksTensorsAgainstTheModel) {
  const Draft draft = Draft().plus("blk.0.attn_v.bias", {2}, 0, raw(1.0F) + raw(2.0F));
  EXPECT_TRUE(attention_of(config_of(draft)).qkv_bias);
  const auto checkpoint = open(draft);
  EXPECT_TRUE(
      fails([&] { checkpoint->expect("model.norm.weight", {32}); }, Status::kBadModel, "lacks tensor output_norm"));
  EXPECT_TRUE(fails([&] { checkpoint->expect("model.embed_tokens.weight", {8}); }, Status::kBadModel, "shape [8, 32]"));
  EXPECT_TRUE(fails([&] { checkpoint->check_all_used(); }, Status::kBadModel, "blk.0.attn_v.bias and 1 more"));

  // A kind of bias may be absent, but not from some layers only.
  std::vector<float> bias = {1, 1};
  checkpoint->read(checkpoint->expect("model.layers.1.self_attn.o_proj.bias", {2}), 0, 2, bias.data(), DType::kFloat32);
  EXPECT_EQ(bias, std::vector<float>(2));
  EXPECT_TRUE(fails([&] { checkpoint->expect("model.layers.1.self_attn.v_proj.bias", {2}); }, Status::kBadModel,
                    "lacks tensor blk.1.attn_v.bias"));
}

TEST_F(Gguf, RefusesScalesThatAreNotFinite) {
  for (const std::string& scales : {raw<uint32_t>(0x00007c00), raw<uint32_t>(0xfe000000)}) {
    const auto checkpoint = open(Draft().plus("output.weight", {32, 1}, 3, scales + std::string(16, '\0')));
    QuantRows rows;
    const StoredTensor tensor = checkpoint->expect("lm_head.weight", {1, 32});
    EXPECT_TRUE(fails([&] { checkpoint->read_quantized(tensor, 0, 1, rows); }, Status::kBadModel, "not finite"));
    EXPECT_TRUE(fails([&] { checkpoint->read_quantized(tensor, 1, 1, rows); }, Status::kInvalidArgument, "has no 1"));
  }
}

TEST_F(Gguf, NamesWhatIsWrongWithAFile) {
  EXPECT_TRUE(refused("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"));
  EXPECT_TRUE(refused("<!DOCTYPE html>", "is not a GGUF file"));
  EXPECT_TRUE(refused(start_of_file(0, 0, 0x03000000), "big-endian", Status::kUnsupported));
  EXPECT_TRUE(refused(start_of_file(0, 0, 1), "GGUF version 1", Status::kUnsupported));
  EXPECT_TRUE(refused(start_of_file(0, 2) + counted("a") + whole(1) + counted("a") + whole(1), "the key a twice"));
  EXPECT_TRUE(refused(Draft().with("a", raw<uint32_t>(13)).bytes(), "unknown type 13"));
  EXPECT_TRUE(refused(Draft().with("a", array_of(9, 1)).bytes(), "array of arrays"));
  EXPECT_TRUE(refused(Draft().with("general.alignment", whole(24)).bytes(), "a power of two"));
  EXPECT_TRUE(refused(Draft().plus("w", {48, 2}, 2, "").bytes(), "not a whole number of Q4_0 blocks"));
  EXPECT_TRUE(refused(Draft().plus("w", {0, 2}, 0, "").bytes(), "tensor w is empty"));
  EXPECT_TRUE(refused(Draft().plus("token_embd.weight", {1}, 0, "four").bytes(), "stored twice"));

  Draft misplaced = Draft().plus("w", {1}, 0, "four");
  misplaced.tensors[1].offset = 480;
  EXPECT_TRUE(refused(misplaced.bytes(), "tensor w overlaps"));
  misplaced.tensors[1].offset = 516;
  EXPECT_TRUE(refused(misplaced.bytes(), "tensor w is not aligned"));

  const std::string file = Draft().bytes();
  for (size_t size = 0; size < file.size(); size += 7) EXPECT_TRUE(refused(file.substr(0, size), "is truncated"));
  EXPECT_TRUE(
      refused(file.substr(0, file.size() - 1), format("at least {} bytes, but has {}", file.size(), file.size() - 1)));
}

// Each header is followed by a terabyte of zeros, so that no claim fails just for lack of bytes.
TEST_F(Gguf, RefusesHugeClaimsAtOnce) {
  constexpr uint64_t kHuge = uint64_t{1} << 39;
  const std::string key = start_of_file(0, 1) + counted("a");
  const std::string tensor = start_of_file(1, 0) + counted("w");
  const std::pair<std::string, std::string> cases[] = {
      {start_of_file(kHuge, 0), "claims 549755813888 tensors"},
      {start_of_file(0, ~uint64_t{0}), "claims 18446744073709551615 keys"},
      {start_of_file(0, 1) + raw(kHuge), "bytes in a name"},
      {key + raw<uint32_t>(8) + raw(kHuge), "bytes in a string"},
      {key + array_of(0, kHuge), "items in an array"},
      {key + array_of(8, kHuge), "items in an array"},
      {key + array_of(12, uint64_t{1} << 61), "items in an array"},
      {key + array_of(4, 16 << 20), "header claims more than 64"},
      {tensor + raw(~0U), "dimensions"},
      {tensor + raw(2U) + raw(kHuge) + raw(kHuge), "too large for a file"},
      {tensor + raw(1U) + raw(kHuge) + raw(0U) + raw<uint64_t>(0), "is truncated"},
      {tensor + raw(1U) + raw<uint64_t>(1) + raw(0U) + raw(~uint64_t{31}), "bytes before a tensor"},
  };
  const auto usage = [] {
    rusage used{};
    getrusage(RUSAGE_SELF, &used);
    return std::pair(used.ru_maxrss, static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  };
  const auto [kib_before, seconds_before] = usage();
  for (const auto& [header, why] : cases) {
    fs::resize_file(write("huge.gguf", header), uint64_t{1} << 40);
    EXPECT_TRUE(refused_at("huge.gguf", why));
  }
  EXPECT_LT(usage().first - kib_before, 100 << 10);
  EXPECT_LT(usage().second - seconds_before, 1);
}

TEST_F(Gguf, FindsAndChecksParts) {
  const Draft empty{.keys = {}, .tensors = {}, .data = ""};
  const Draft second = empty.plus("output.weight", {32, 8}, 1, std::string(512, '\0'));
  const fs::path first = write("m-00001-of-00003.gguf", Draft().as_part(0, 3, 2).bytes());
  EXPECT_TRUE(refused_at("", "lacks 2 of its 3 weight files: m-00002-of-00003.gguf, m-00003-of-00003.gguf"));
  write("m-00002-of-00003.gguf", second.as_part(1, 3, 2).bytes());
  write("m-00003-of-00003.gguf", empty.as_part(1, 3, 2).bytes());
  EXPECT_TRUE(refused_at("", "m-00003-of-00003.gguf is not part 3 of 3"));
  write("m-00003-of-00003.gguf", empty.plus("w", {1}, 0, "four").as_part(2, 3, 2).bytes());
  EXPECT_TRUE(refused_at("", "must be 3, the number of tensors in all parts"));
  write("m-00003-of-00003.gguf", empty.as_part(2, 3, 2).bytes());
  const auto checkpoint = open_at("m-00003-of-00003.gguf");
  EXPECT_EQ(checkpoint->file(), first);
  EXPECT_TRUE(checkpoint->has("lm_head.weight"));
  EXPECT_TRUE(refused(Draft().as_part(0, 3, 2).bytes(), "Name the parts NAME-00001-of-00003.gguf"));
}

TEST_F(Gguf, IsChosenOnlyWhereNothingElseIsMeant) {
  const std::string file = Draft().bytes();
  const fs::path blob = write("blobs/sha256-1234", file);
  EXPECT_EQ(open_at(blob)->file(), blob);
  EXPECT_EQ(random_model(blob).checkpoint->file(), blob);

  const fs::path only = write("Q4/a.gguf", file);
  write("mmproj-F16.gguf", file);
  write_config();
  EXPECT_EQ(open_at("")->file(), only);
  write("b.gguf", file);
  EXPECT_TRUE(refused_at("", "holds several models"));
  EXPECT_TRUE(refused_at("", "b.gguf"));

  write("model.safetensors", safetensors("w", {1}, DType::kFloat32));
  EXPECT_EQ(open_at("")->file(), "");
  EXPECT_EQ(open_at("")->metadata_json(), "");
  EXPECT_EQ(open_at("b.gguf")->file(), root() / "b.gguf");
}

}  // namespace
}  // namespace anywarp

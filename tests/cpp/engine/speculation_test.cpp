// Whole models with drafts that are right, wrong and partly right, and with each kind of draft network.
#include <algorithm>
#include <map>

#include "device/cpu/isa.h"
#include "engine/engine.h"
#include "ops/sampling/logprobs.h"
#include "ops/sampling/sample.h"
#include "support/devices.h"
#include "support/oracle_drafter.h"
#include "support/tiny_model.h"
#include "tools/bench.h"

namespace anywarp::test::speculation {
namespace {

using Tokens = std::vector<int32_t>;

constexpr int kVocabulary = TinyModel::kVocabulary;

// The sizes are those of other tests' models, so that the simulator has their kernels already.
std::string config_of(const std::string& kind, int fewer_layers = 0) {
  if (kind == "dense") {
    return format(R"({"model_type": "qwen3", "vocab_size": 101, "hidden_size": 36, "head_dim": 16,
        "intermediate_size": 52, "num_hidden_layers": {}, "num_attention_heads": 3, "num_key_value_heads": 1,
        "max_position_embeddings": 160, "tie_word_embeddings": true})",
                  2 - fewer_layers);
  }
  const std::map<std::string, std::string> settings = {
      {"windowed", R"("model_type": "mistral", "hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4,
          "num_key_value_heads": 2, "head_dim": 24, "sliding_window": 21)"},
      {"latent", R"("model_type": "deepseek_v3", "hidden_size": 96, "intermediate_size": 128, "num_attention_heads": 4,
          "q_lora_rank": 64, "kv_lora_rank": 96, "qk_nope_head_dim": 32, "qk_rope_head_dim": 16, "v_head_dim": 24,
          "first_k_dense_replace": 1, "moe_intermediate_size": 32, "num_experts_per_tok": 4, "n_routed_experts": 16,
          "n_group": 4, "topk_group": 2, "n_shared_experts": 1)"},
      {"recurrent", R"("model_type": "qwen3_5_text", "hidden_size": 64, "intermediate_size": 64, "head_dim": 32,
          "num_attention_heads": 2, "num_key_value_heads": 1, "linear_num_key_heads": 2, "linear_num_value_heads": 4,
          "linear_key_head_dim": 16, "linear_value_head_dim": 16, "full_attention_interval": 2,
          "mtp_num_hidden_layers": 1)"}};
  return format(R"({"vocab_size": 101, "max_position_embeddings": 160, "num_hidden_layers": {}, {}})", 3 - fewer_layers,
                settings.at(kind));
}

struct Case {
  std::string kind;
  std::string drafts;  // "oracle", "mtp", or a model: the "same" or a "smaller" one
  LoadOptions options;
  std::string disabled;  // fast paths

  friend std::ostream& operator<<(std::ostream& out, const Case& which) {
    const LoadOptions& options = which.options;
    std::string name = format("{}_{}_{}_{}_{}_{}_{}x{}_{}", which.kind, which.drafts, options.device, options.dtype,
                              options.kv_cache_dtype, options.quantize.value_or(options.experts),
                              options.tensor_parallel_size, options.pipeline_parallel_size, which.disabled);
    std::ranges::replace(name, ':', '_');
    return out << name;
  }
};

Case in_stages(const std::string& kind, const std::string& drafts, int stages, int ranks = 1,
               const std::string& device = "cpu") {
  return {kind,
          drafts,
          {.device = device, .dtype = "float32", .tensor_parallel_size = ranks, .pipeline_parallel_size = stages}};
}

std::vector<Case> cases() {
  const bool full = environment("ANYWARP_TEST_FULL").has_value();
  std::vector<Case> all;
  for (const std::string kind : {"dense", "windowed", "latent", "recurrent"}) {
    all.push_back({kind, "oracle", {.device = "cpu", .dtype = "bfloat16"}});
    all.push_back({kind, "oracle", {.device = "cpu", .dtype = "float32", .kv_cache_dtype = "int8"}});
    all.push_back({kind, "same", {.device = "cpu", .dtype = "float32"}});
    all.push_back(
        {kind, "smaller", {.device = "cpu", .dtype = "float32", .tensor_parallel_size = kind == "windowed" ? 2 : 1}});
    if (kind != "dense") all.push_back({kind, "oracle", {.device = "sim:gfx928", .dtype = "bfloat16"}});
  }
  for (const std::string kind : {"latent", "recurrent"}) {
    all.push_back({kind, "mtp", {.device = "cpu", .dtype = "bfloat16", .quantize = "Q4_0"}});
    all.push_back({kind, "mtp", {.device = "cpu", .dtype = "float32", .tensor_parallel_size = 2}});
  }
  all.push_back({"recurrent", "mtp", {.device = "sim:gfx928", .dtype = "float32"}});
  all.push_back({"latent", "oracle", {.device = "sim:gfx928", .dtype = "bfloat16", .experts = "cpu"}});
  all.push_back({"dense", "smaller", {.device = "sim:sm_90", .dtype = "float32"}});
  all.insert(all.end(),
             {in_stages("windowed", "oracle", 3), in_stages("recurrent", "same", 2), in_stages("latent", "mtp", 2, 2)});
  if (full) all.push_back(in_stages("recurrent", "mtp", 2, 1, "sim:sm_90"));
  for (const DeviceCase& device : device_cases()) {
    const std::optional<std::string> name = device_name(device);
    if (!name || name == "cpu" || device.label.starts_with("emulated_")) continue;
    if (full || device.device.empty() || device.label == "sim_gfx906")
      all.push_back({"dense", "oracle", {.device = *name, .dtype = "float32"}, device.disabled});
    if (device.device.empty() || (full && device.label == "sim_sm_90_with_blas")) {
      for (const std::string kind : {"windowed", "latent", "recurrent"})
        all.push_back(
            {kind, "oracle", {.device = *name, .dtype = "float16", .kv_cache_dtype = "int8"}, device.disabled});
      for (const std::string drafts : {"mtp", "same"})
        all.push_back({"recurrent", drafts, {.device = *name, .dtype = "float32"}, device.disabled});
      all.push_back({"latent", "mtp", {.device = *name, .dtype = "float32", .experts = "cpu"}, device.disabled});
    }
  }
  return all;
}

struct Answer {
  Tokens tokens;
  Floats logprobs;
};

class Drafts : public testing::TestWithParam<Case> {
 protected:
  Drafts() {
    write_file_atomically(model_, config_of(GetParam().kind));
    write_file_atomically(smaller_, config_of(GetParam().kind, 1));
  }

  static bool on_cpu() { return GetParam().options.device == "cpu"; }

  // Several threads, so that attention splits its keys among them.
  Engine open(bool with_drafts, int64_t cache_bytes = 0) {
    const std::string& drafts = GetParam().drafts;
    const std::map<std::string, std::string> choices = {
        {"oracle", "ngram"}, {"mtp", "mtp"}, {"same", model_}, {"smaller", smaller_}};
    LoadOptions options = GetParam().options;
    options.threads = options.ranks() > 1 ? 1 : 2;
    options.max_num_seqs = 3;
    options.random_weights = true;
    options.kv_cache_memory_bytes = cache_bytes;
    options.speculative = with_drafts ? choices.at(drafts) : "off";
    options.num_speculative_tokens = with_drafts ? 4 : 0;
    return {model_, options, [&](Speculation& speculation) {
              if (with_drafts) EagerDrafter::use_in(speculation);
              if (with_drafts && drafts == "oracle") speculation.make_drafter = std::bind_front(&Drafts::oracle, this);
            }};
  }

  // Greedy and seeded, with and without penalties. On the CPU also with filters, whose edges rounding could move.
  static std::vector<Job> random_jobs(const Engine& engine, int count, int longest_prompt, int answer_tokens) {
    std::vector<Job> jobs;
    for (int i = 0; i < count; ++i) {
      Tokens prompt(random_int(longest_prompt * 2 / 3, longest_prompt));
      std::ranges::generate(prompt, [] { return random_int(0, kVocabulary - 1); });
      const bool penalized = i % 3 != 1;
      jobs.push_back(engine.make_job(prompt, {.max_tokens = answer_tokens,
                                              .temperature = i % 3 == 0 ? 0 : 1.5F,
                                              .top_k = on_cpu() ? i % 2 * 30 : 0,
                                              .top_p = on_cpu() ? 0.95F : 1,
                                              .repetition_penalty = penalized ? 1.3F : 1,
                                              .frequency_penalty = penalized ? 0.5F : 0,
                                              .seed = random_int(0, 1000),
                                              .ignore_eos = true,
                                              .stop_token_ids = {7},
                                              .logprobs = true,
                                              .min_tokens = answer_tokens * 2 / 3}));
    }
    return jobs;
  }

  static std::vector<Answer> answers_of(Engine& engine, const std::vector<Job>& jobs) {
    std::vector<Answer> answers;
    for (const std::shared_ptr<Request>& request : engine.submit(jobs)) {
      request->wait(-1);
      Answer& answer = answers.emplace_back(Tokens(request->job().max_tokens));
      answer.tokens.resize(request->read(answer.tokens, 0).count);
      std::vector<TokenLogprobs> logprobs(answer.tokens.size());
      request->logprobs(0, logprobs);
      for (const TokenLogprobs& one : logprobs) answer.logprobs.push_back(one.logprob);
    }
    return answers;
  }

  // The answers without drafts, which the oracle then knows.
  std::vector<Answer> plain_answers(Engine& engine, const std::vector<Job>& jobs) {
    std::vector<Answer> answers = answers_of(engine, jobs);
    for (size_t i = 0; i < jobs.size(); ++i) known_[jobs[i].prompt] = answers[i].tokens;
    return answers;
  }

  // Each token must be what the model draws from its logits without drafts, or lose to that only by a near-tie. A
  // rounding can change a token's experts, so a few may differ more in a model that has them.
  static void expect_equal_but_for_rounding(Engine& plain, const Job& job, const Answer& answer) {
    const float margin = GetParam().options.dtype == "float32" ? 1e-3F : 0.08F;
    Tokens all = job.prompt;
    all.insert(all.end(), answer.tokens.begin(), answer.tokens.end());
    Floats logits(all.size() * kVocabulary);
    plain.logits(all, all.size(), logits.data());
    std::vector<uint32_t> history(kVocabulary);
    for (const int32_t token : job.prompt) history[token] = kInPrompt;
    SamplingRow row = job.sampling;
    int unlike = 0;
    for (int i = 0; i < std::ssize(answer.tokens); ++i) {
      row.position = static_cast<int>(job.prompt.size()) + i;
      const int32_t token = answer.tokens[i];
      const auto end = logits.begin() + int64_t{row.position} * kVocabulary;
      Floats own(end - kVocabulary, end);
      const float error = std::abs(answer.logprobs[i] - reference::logprobs(own, token, 0).logprob);
      own[token] += margin;
      const bool drawn =
          token == reference::sample(own, row, history, i < job.min_tokens ? job.early_biases : job.biases);
      unlike += drawn && error < margin ? 0 : 1;
      ++history[token];
    }
    EXPECT_LE(unlike, GetParam().kind == "latent" && GetParam().options.dtype != "float32" ? 1 : 0);
  }

  static void expect_nothing_held(const Engine& engine) {
    for (int waits = 0; engine.stats().occupancy.running > 0 && waits < 10'000; ++waits)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_EQ(engine.stats().occupancy.held_pages, 0);
  }

 private:
  std::unique_ptr<Drafter> oracle(std::span<const int32_t> prompt) {
    constexpr int kWrongPercents[] = {25, 0, 100};
    return std::make_unique<OracleDrafter>(prompt.size(), known_[Tokens(prompt.begin(), prompt.end())],
                                           Oracle{kWrongPercents[oracles_++ % std::size(kWrongPercents)]});
  }

  ScopedVariable disabled_{"ANYWARP_DISABLE", GetParam().disabled};
  // AMX rounds by the size of the batch, whether or not it has drafts.
  ScopedVariable isa_{"ANYWARP_CPU_ISA", std::string(name_of(std::min(chosen_isa(), Isa::kAvx512Bf16)))};
  TemporaryFolder folder_;
  fs::path model_ = folder_.path() / "model.json";
  fs::path smaller_ = folder_.path() / "smaller.json";
  std::map<Tokens, Tokens> known_;  // answers, by prompt
  size_t oracles_ = 0;
};
INSTANTIATE_TEST_SUITE_P(Of, Drafts, testing::ValuesIn(cases()), testing::PrintToStringParamName());

// One request alone and then a batch. The second round goes on from the prefixes that the first left.
TEST_P(Drafts, ChangeNoToken) {
  Engine plain = open(false);
  Engine engine = open(true);
  std::vector<Job> jobs = on_cpu() ? random_jobs(plain, 4, 70, 45) : random_jobs(plain, 4, 30, 12);
  for (int round = 0; round < (on_cpu() ? 2 : 1); ++round) {
    for (const std::span<Job> batch : {std::span(jobs).last(1), std::span(jobs).first(3)}) {
      const std::vector<Answer> expected = plain_answers(plain, {batch.begin(), batch.end()});
      const std::vector<Answer> answers = answers_of(engine, {batch.begin(), batch.end()});
      for (size_t i = 0; i < batch.size(); ++i) {
        SCOPED_TRACE(format("round {}, job {} of {}", round, i, batch.size()));
        if (on_cpu()) {
          EXPECT_EQ(answers[i].tokens, expected[i].tokens);
          EXPECT_EQ(answers[i].logprobs, expected[i].logprobs);
        } else {
          expect_equal_but_for_rounding(plain, batch[i], answers[i]);
        }
        batch[i].prompt.insert(batch[i].prompt.end(), answers[i].tokens.begin(), answers[i].tokens.end());
      }
    }
  }
  const EngineStats stats = engine.stats();
  EXPECT_GT(stats.accepted_tokens, 0);
  EXPECT_LT(stats.accepted_tokens, stats.draft_tokens);
  EXPECT_LT(stats.steps, plain.stats().steps);
  expect_nothing_held(engine);

  if (GetParam().drafts != "same") return;
  answers_of(engine,
             {engine.make_job(Tokens(31, 1),
                              {.max_tokens = 16, .temperature = 1, .seed = 1, .ignore_eos = true, .logprobs = true})});
  EXPECT_EQ(engine.stats().accepted_tokens - stats.accepted_tokens, engine.stats().draft_tokens - stats.draft_tokens);
  EXPECT_GT(engine.stats().accepted_tokens, stats.accepted_tokens + 8);
}

// A head goes on from its own sequence's row of the step before. Another row would only make its drafts worse.
class HeadInABatch : public Drafts {};
INSTANTIATE_TEST_SUITE_P(Of, HeadInABatch,
                         testing::Values(Case{"recurrent", "mtp", {.device = "cpu", .dtype = "float32"}},
                                         in_stages("recurrent", "mtp", 3)),
                         testing::PrintToStringParamName());

TEST_P(HeadInABatch, MakesTheDraftsThatItMakesAlone) {
  Engine alone = open(true);
  Engine batched = open(true);
  std::vector<Job> jobs = random_jobs(alone, 3, 20, 90);
  for (Job& job : jobs) {
    job.sampling.temperature = 1.5F;
    answers_of(alone, {job});
  }
  answers_of(batched, jobs);
  EXPECT_GT(alone.stats().accepted_tokens, 30);
  EXPECT_EQ(batched.stats().accepted_tokens, alone.stats().accepted_tokens);
  EXPECT_EQ(batched.stats().draft_tokens, alone.stats().draft_tokens);
}

// The cache holds one sequence of the longest context, where three come to half of it.
class PreemptedDrafts : public Drafts {};
INSTANTIATE_TEST_SUITE_P(Of, PreemptedDrafts,
                         testing::Values(Case{"dense", "smaller", {.device = "cpu", .dtype = "float32"}},
                                         Case{"latent", "mtp", {.device = "cpu", .dtype = "float32"}},
                                         Case{"recurrent", "oracle", {.device = "cpu", .dtype = "float32"}},
                                         Case{"recurrent", "mtp", {.device = "cpu", .dtype = "float32"}},
                                         in_stages("latent", "mtp", 3)),
                         testing::PrintToStringParamName());

TEST_P(PreemptedDrafts, ChangeNoToken) {
  Engine plain = open(false);
  Engine engine = open(true, 5 * open(true).model().placed->device_cache().page_bytes[0]);
  const std::vector<Job> jobs = random_jobs(plain, 6, 30, 70);
  const std::vector<Answer> expected = plain_answers(plain, jobs);
  const std::vector<Answer> answers = answers_of(engine, jobs);
  for (size_t i = 0; i < jobs.size(); ++i) EXPECT_EQ(answers[i].tokens, expected[i].tokens) << i;
  EXPECT_GT(engine.stats().occupancy.preemptions, 0);
  EXPECT_GT(engine.stats().accepted_tokens, 0);
  expect_nothing_held(engine);
}

// tests/python/make_draft_heads.py trained it. Each token follows from the two before it, and from neither alone.
TEST(TrainedHead, HasMostOfThreeDraftsInEachStepAccepted) {
  Engine engine("tests/python/expected/trained_head",
                {.device = "cpu", .threads = 1, .max_num_seqs = 3, .num_speculative_tokens = 3}, EagerDrafter::use_in);
  std::vector<Job> jobs;
  for (const Tokens& prompt : {Tokens{1, 2}, Tokens{0, 5, 6}, Tokens{6, 6}})
    jobs.push_back(engine.make_job(prompt, {.max_tokens = 41 - 2 * static_cast<int>(jobs.size()), .ignore_eos = true}));
  for (const std::shared_ptr<Request>& request : engine.submit(jobs)) request->wait(-1);
  const EngineStats stats = engine.stats();
  EXPECT_GE(stats.draft_tokens, 80);
  EXPECT_GT(stats.accepted_tokens * 10, stats.draft_tokens * 9);
}

TEST(Bench, TimesDecodeWithoutDraftsAndVerifyingWithAllThatWereAskedFor) {
  const TinyModel model;
  Engine engine(model.config(), {.device = "cpu", .max_num_seqs = 2, .random_weights = true});
  BenchOptions options{.prompt_tokens = 0, .decode_steps = 40, .batch = 2, .repetitions = 1};
  EXPECT_FALSE(bench(engine, options).verify_step_s);
  EXPECT_EQ(engine.stats().draft_tokens, 0);
  options.drafts = 3;
  EXPECT_GT(bench(engine, options).verify_step_s, 0);
  EXPECT_EQ(std::pair(engine.stats().draft_tokens, engine.stats().accepted_tokens), std::pair(2 * 40 * 2 * 3L, 0L));
  options.drafts = 40;
  EXPECT_TRUE(refuses(Status::kInvalidArgument, "--num-speculative-tokens", [&] { bench(engine, options); }));
}

}  // namespace
}  // namespace anywarp::test::speculation

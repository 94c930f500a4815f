#include "engine/engine.h"

#include <algorithm>

#include "device/gpu/gpu_device.h"
#include "ops/sampling/logprobs.h"
#include "ops/sampling/sample.h"
#include "support/devices.h"
#include "support/tiny_model.h"
#include "tools/bench.h"

namespace anywarp::test {
namespace {

using Tokens = std::vector<int32_t>;

class EngineTest : public testing::TestWithParam<DeviceCase> {
 protected:
  void SetUp() override {
    if (!device_name(GetParam())) GTEST_SKIP() << "needs a GPU: run `make test-gpu`";
  }

  Engine open(int sequences, int pages = 0) const {
    return {model_.config(),
            {.device = device_name(GetParam()).value(),
             .dtype = "float32",
             .max_num_seqs = sequences,
             .random_weights = true,
             .kv_cache_memory_bytes = int64_t{pages} * TinyModel::kPageBytes}};
  }

 private:
  ScopedVariable disabled_{"ANYWARP_DISABLE", GetParam().disabled};
  TinyModel model_;
};
INSTANTIATE_TEST_SUITE_P(On, EngineTest, testing::ValuesIn(device_cases()),
                         [](const auto& which) { return which.param.label; });

Tokens answer_of(Request& request) {
  request.wait(-1);
  Tokens tokens(request.job().max_tokens);
  tokens.resize(request.read(tokens, 0).count);
  return tokens;
}

std::vector<uint32_t> mask_at(int position) { return std::vector(4, 0x11111111U << position % 4); }

// Runs the request's tokens alone, and expects each to be what the reference draws from those logits.
void expect_what_it_gives_alone(Engine& engine, Request& request) {
  const Job& job = request.job();
  const Tokens answer = answer_of(request);
  ASSERT_EQ(std::ssize(answer), job.max_tokens);
  Tokens all = job.prompt;
  all.insert(all.end(), answer.begin(), answer.end());
  Floats logits(all.size() * TinyModel::kVocabulary);
  engine.logits(all, all.size(), logits.data());

  std::vector<uint32_t> history(TinyModel::kVocabulary);
  for (const int32_t token : job.prompt) history[token] = kInPrompt;
  SamplingRow row = job.sampling;
  for (row.position = static_cast<int>(job.prompt.size()); row.position < std::ssize(all); ++row.position) {
    SCOPED_TRACE(format("prompt of {}, position {}", job.prompt.size(), row.position));
    const auto end = logits.begin() + int64_t{row.position} * TinyModel::kVocabulary;
    const Floats own(end - TinyModel::kVocabulary, end);
    const int32_t token = all[row.position];
    ASSERT_EQ(token, reference::sample(own, row, history, job.biases,
                                       job.mask_bits > 0 ? mask_at(row.position) : std::vector<uint32_t>()));
    ++history[token];
    if (job.alternatives < 0) continue;
    TokenLogprobs got{};
    request.logprobs(row.position - job.prompt.size(), {&got, 1});
    const TokenLogprobs expected = reference::logprobs(own, token, job.alternatives);
    EXPECT_NEAR(got.logprob, expected.logprob, 1e-4);
    EXPECT_NEAR(got.top_logprobs[1], expected.top_logprobs[1], 1e-4);
  }
}

// Prompts that share a prefix, with every kind of setting among them.
std::vector<Job> mixed_jobs(const Engine& engine, const std::vector<int>& lengths, int most_tokens) {
  Tokens shared(std::ranges::max(lengths));
  std::ranges::generate(shared, [] { return random_int(0, TinyModel::kVocabulary - 1); });
  std::vector<Job> jobs;
  for (const int length : lengths) {
    const auto i = static_cast<int>(jobs.size());
    const Sampling sampling{.max_tokens = random_int(most_tokens / 2, most_tokens),
                            .temperature = i % 3 == 0 ? 0 : 0.8F,
                            .top_k = i % 2 * 9,
                            .top_p = i % 4 == 1 ? 0.7F : 1,
                            .repetition_penalty = i < 5 ? 1.5F : 1,
                            .frequency_penalty = i < 5 ? -1.0F : 0,
                            .seed = i,
                            .ignore_eos = true,
                            .logit_bias = i == 2 ? std::vector<LogitBias>{{90, 2}, {4, 3}} : std::vector<LogitBias>{},
                            .logprobs = i % 3 == 2,
                            .top_logprobs = i % 3 == 2 ? 2 : 0,
                            .constrained = i % 4 == 1};
    jobs.push_back(engine.make_job(std::span(shared).first(length), sampling));
  }
  return jobs;
}

void give_masks(Request& request, int first = 0) {
  const Job& job = request.job();
  for (int i = first; i < job.max_tokens && job.mask_bits > 0; ++i)
    request.allow(mask_at(static_cast<int>(job.prompt.size()) + i));
}

// Covers what no op test can: graphs, steps queued ahead, slots, histories and reused prefixes, all at once.
TEST_P(EngineTest, BatchedRequestsDrawWhatTheReferenceDrawsFromTheirLogits) {
  Engine engine = open(3);
  const auto requests = engine.submit(mixed_jobs(engine, {70, 1, 33, 5, 69, 64, 2}, 10));
  for (const std::shared_ptr<Request>& request : requests) give_masks(*request);
  for (const std::shared_ptr<Request>& request : requests) expect_what_it_gives_alone(engine, *request);
  EXPECT_EQ(requests[4]->cached_tokens(), 64);
}

// The first three take a page each and then need a second, which the cache has only for two. The others arrive as
// those end.
TEST_P(EngineTest, LateAndPreemptedRequestsGiveWhatTheyGiveAlone) {
  Engine engine = open(3, 5);
  std::vector<Job> jobs = mixed_jobs(engine, {30, 29, 31, 70, 3}, 14);
  for (int i = 0; i < 3; ++i) jobs[i].prompt[0] = i;
  jobs[0].mask_bits = jobs[2].mask_bits = TinyModel::kVocabulary;  // so that none ends before the cache is full
  auto requests = engine.submit({jobs.begin(), jobs.begin() + 3});
  for (const std::shared_ptr<Request>& request : requests) {
    for (int i = 0; i < 6; ++i) request->allow(mask_at(static_cast<int>(request->job().prompt.size()) + i));
  }
  for (int waits = 0; engine.stats().occupancy.preemptions == 0; ++waits) {
    ASSERT_LT(waits, 100'000) << "nothing was preempted";
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  for (const std::shared_ptr<Request>& request : requests) give_masks(*request, 6);
  for (const int i : {3, 4}) {
    requests.push_back(engine.submit({jobs[i]})[0]);
    requests[i - 3]->wait(-1);
  }
  for (const std::shared_ptr<Request>& request : requests) request->wait(-1);
  for (const std::shared_ptr<Request>& request : requests) expect_what_it_gives_alone(engine, *request);
}

TEST_P(EngineTest, MinTokensBansTheStopTokensUntilThen) {
  Engine engine = open(3);
  for (const int least : {0, 1, 7}) {
    const Sampling sampling{.max_tokens = 9, .stop_token_ids = {42}, .logit_bias = {{42, 100}}, .min_tokens = least};
    const Tokens answer = answer_of(*engine.submit({engine.make_job(Tokens{1, 2, 3}, sampling)})[0]);
    EXPECT_EQ(std::pair(std::ssize(answer), answer.back()), std::pair(least + 1L, 42));
  }
}

TEST_P(EngineTest, ScoringGivesTheLogprobsOfEachNextToken) {
  Engine engine = open(3);
  Tokens tokens(140);  // more than a step has logit rows
  std::ranges::generate(tokens, [] { return random_int(0, TinyModel::kVocabulary - 1); });
  const auto request = engine.submit({engine.make_scoring_job(tokens, 1)})[0];
  request->wait(-1);
  std::vector<TokenLogprobs> got(tokens.size() - 1);
  request->logprobs(0, got);
  Floats logits(tokens.size() * TinyModel::kVocabulary);
  engine.logits(tokens, tokens.size(), logits.data());
  for (int64_t i = 0; i < std::ssize(got); ++i) {
    const auto row = logits.begin() + i * TinyModel::kVocabulary;
    ASSERT_NEAR(got[i].logprob, reference::logprobs({row, row + TinyModel::kVocabulary}, tokens[i + 1], 0).logprob,
                1e-4)
        << i;
  }
}

TEST_P(EngineTest, ASecondStartCompilesNothing) {
  open(3);
  const Engine engine = open(3);
  const auto* gpu = dynamic_cast<GpuDevice*>(&engine.model().device());
  if (gpu == nullptr) GTEST_SKIP() << "the CPU compiles no kernels";
  EXPECT_EQ(gpu->compiler().compiled(), 0);
  EXPECT_GT(gpu->compiler().cached(), 10);
}

// The last two nodes do not exist, so placing and pinning are refused there.
TEST(Engine, ExpertsDividedAmongMemoryNodesAreHeldOnceAndGiveTheSameLogits) {
  const TemporaryFolder folder;
  write_file_atomically(folder.path() / "config.json",
                        R"({"model_type": "qwen3_moe", "vocab_size": 64, "hidden_size": 160,
      "moe_intermediate_size": 128, "num_experts": 5, "num_experts_per_tok": 2, "num_hidden_layers": 1,
      "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16, "max_position_embeddings": 64})");
  const Tokens tokens = {5, 1, 9, 9, 60, 33, 2, 7, 8, 21, 22, 0, 63, 14};
  for (const std::optional<std::string>& mix : {std::optional<std::string>(), {"Q4_0"}}) {
    const auto run_on = [&](const std::vector<MemoryNode>& nodes) {
      Engine engine(folder.path() / "config.json",
                    {.device = "cpu", .threads = 4, .random_weights = true, .quantize = mix, .memory_nodes = nodes});
      Floats logits(tokens.size() * 64);
      engine.logits(tokens, 12, logits.data());
      const Weights& weights = engine.model().weights;
      return std::tuple(logits, weights.expert_totals().bytes, weights.bytes_by_node());
    };
    const auto [whole, bytes, undivided] = run_on({{0, {0}}});
    const auto [divided, divided_bytes, by_node] = run_on({{0, {0}}, {900, {900}}, {901, {901}}});
    EXPECT_EQ(divided, whole);
    EXPECT_EQ(divided_bytes, bytes);
    EXPECT_TRUE(undivided.empty());
    ASSERT_EQ(by_node.size(), 3);
    EXPECT_GT(std::ranges::min(by_node), bytes / 5);
  }
}

TEST(Engine, ClosingFailsWhatStillRuns) {
  const TinyModel model;
  std::vector<std::shared_ptr<Request>> requests;
  {
    Engine engine(model.config(), {.device = "cpu", .max_num_seqs = 1, .random_weights = true});
    requests = engine.submit(std::vector(2000, engine.make_job(Tokens{1}, {.ignore_eos = true})));
  }
  EXPECT_TRUE(refuses(Status::kCancelled, "closed", [&] { requests.back()->wait(-1); }));
}

TEST(Engine, BenchCountsTheBytesThatAStepReads) {
  const TinyModel model;
  Engine engine(model.config(), {.device = "cpu", .max_num_seqs = 2, .random_weights = true});
  const BenchResult result =
      bench(engine, {.prompt_tokens = 0, .decode_steps = 3, .batch = 2, .depth = 40, .repetitions = 1});
  EXPECT_FALSE(result.prefill_tokens_per_s);
  EXPECT_TRUE(result.decode_tokens_per_s);
  // The model is tied, so all its weights are read. 2 layers keep keys and values of 16 bfloat16s, for 42 positions.
  EXPECT_EQ(result.bytes_per_token, engine.model().weights.bytes() / 2.0 + 42 * 2 * 2 * 16 * 2);
  EXPECT_TRUE(refuses(Status::kInvalidArgument, "--max-num-seqs", [&] { bench(engine, {.batch = 3}); }));
  EXPECT_TRUE(refuses(Status::kInvalidArgument, "context of 513", [&] { bench(engine, {}); }));
}

}  // namespace
}  // namespace anywarp::test

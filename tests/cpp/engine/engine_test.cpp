#include "engine/engine.h"

#include <algorithm>

#include "device/gpu/gpu_device.h"
#include "engine/bench.h"
#include "ops/sample.h"
#include "support/devices.h"
#include "support/tiny_model.h"

namespace anywarp::test {
namespace {

using Tokens = std::vector<int32_t>;

class EngineTest : public testing::TestWithParam<DeviceCase> {
 protected:
  void SetUp() override {
    if (!device_name(GetParam())) GTEST_SKIP() << "needs a GPU: run `make test-gpu`";
  }

  Engine open(int sequences) const {
    return {model_.config(),
            {.device = device_name(GetParam()).value(),
             .dtype = "float32",
             .max_num_seqs = sequences,
             .random_weights = true}};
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

// Covers what no op test can: graphs, steps queued ahead, slots, histories and reused prefixes, all at once.
TEST_P(EngineTest, BatchedRequestsDrawWhatTheReferenceDrawsFromTheirLogits) {
  Engine engine = open(3);
  Tokens shared(70);
  std::ranges::generate(shared, [] { return random_int(0, TinyModel::kVocabulary - 1); });
  std::vector<Job> jobs;
  for (const int length : {70, 1, 33, 5, 69, 64, 2}) {
    const auto i = static_cast<int>(jobs.size());
    const Sampling sampling{.max_tokens = random_int(3, 12),
                            .temperature = i % 3 == 0 ? 0 : 0.8F,
                            .top_k = i % 2 * 9,
                            .top_p = i % 4 == 1 ? 0.7F : 1,
                            .repetition_penalty = i < 5 ? 1.5F : 1,
                            .frequency_penalty = i < 5 ? -1.0F : 0,
                            .seed = i,
                            .ignore_eos = true};
    jobs.push_back(engine.make_job(std::span(shared).first(length), sampling));
  }
  const auto requests = engine.submit(jobs);
  for (const std::shared_ptr<Request>& request : requests) {
    const Job& job = request->job();
    const Tokens answer = answer_of(*request);
    ASSERT_EQ(std::ssize(answer), job.max_tokens);
    Tokens all = job.prompt;
    all.insert(all.end(), answer.begin(), answer.end());
    Floats logits(all.size() * TinyModel::kVocabulary);
    engine.logits(all, all.size(), logits.data());

    std::vector<uint32_t> history(TinyModel::kVocabulary);
    for (const int32_t token : job.prompt) history[token] = kInPrompt;
    SamplingRow row = job.sampling;
    for (row.position = static_cast<int>(job.prompt.size()); row.position < std::ssize(all); ++row.position) {
      const auto end = logits.begin() + int64_t{row.position} * TinyModel::kVocabulary;
      ASSERT_EQ(all[row.position], reference::sample({end - TinyModel::kVocabulary, end}, row, history))
          << "prompt of " << job.prompt.size() << ", position " << row.position;
      ++history[all[row.position]];
    }
  }
  EXPECT_EQ(requests[4]->cached_tokens(), 64);
}

TEST_P(EngineTest, ASecondStartCompilesNothing) {
  open(3);
  const Engine engine = open(3);
  const auto* gpu = dynamic_cast<GpuDevice*>(&engine.model().device());
  if (gpu == nullptr) GTEST_SKIP() << "the CPU compiles no kernels";
  EXPECT_EQ(gpu->compiler().compiled(), 0);
  EXPECT_GT(gpu->compiler().cached(), 10);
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

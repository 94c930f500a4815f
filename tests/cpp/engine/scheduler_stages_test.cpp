// How well the scheduler's steps fill a pipeline, on a mock clock.
#include <gtest/gtest.h>

#include "engine/schedule/scheduler.h"

namespace anywarp::test {
namespace {

// The share of the time that a stage works, until all `jobs` are done as the engine would run them. Each stage takes
// one unit for each token of a step, and for each of its overhead, and more for tokens far into a sequence.
double busy_share(int stages, const std::vector<Job>& jobs, int attention_positions = INT32_MAX) {
  const Limits limits{.sequences = 16,
                      .batch_tokens = 256,
                      .logit_rows = 16,
                      .positions = 8192,
                      .groups = {{.pages = 512}},
                      .stages = stages,
                      .overhead_tokens = 16,
                      .attention_positions = attention_positions};
  Scheduler scheduler(limits);
  for (const Job& job : jobs) scheduler.add(std::make_shared<Request>(job));
  const std::vector<int32_t> drawn(limits.logit_rows);
  std::vector<double> free_at(stages);
  std::deque<std::pair<StepPlan, double>> in_flight;  // with the time at which it comes back
  double busy = 0;
  while (!scheduler.idle()) {
    StepPlan plan = scheduler.plan();
    if (plan.sequences.empty()) {
      scheduler.complete(in_flight.at(0).first, {drawn});
      free_at[0] = std::max(free_at[0], in_flight.front().second);
      in_flight.pop_front();
      continue;
    }
    double cost = limits.overhead_tokens;
    for (const ops::BatchItem& item : plan.input.items) {
      const auto tokens = static_cast<double>(item.tokens.size());
      cost += tokens * (1 + (item.cached + tokens / 2) / attention_positions);
    }
    busy += cost;
    double time = 0;
    for (double& free : free_at) time = free = std::max(time, free) + cost;
    in_flight.emplace_back(std::move(plan), time);
    EXPECT_LE(std::ssize(in_flight), limits.steps_in_pipeline());
  }
  return busy / free_at[0];
}

Job job_of_sizes(int prompt_tokens, int answer_tokens) {
  return {.prompt = std::vector<int32_t>(prompt_tokens), .max_tokens = answer_tokens, .reuse_prefix = false};
}

TEST(SchedulerInAPipeline, FillsItWithTheChunksOfOnePrompt) {
  EXPECT_GT(busy_share(2, {job_of_sizes(4096, 1)}), 0.92);
  EXPECT_GT(busy_share(4, {job_of_sizes(8000, 1)}), 0.9);
  EXPECT_GT(busy_share(2, {job_of_sizes(256, 1)}), 0.75);
}

// Chunks of 256 tokens throughout would give 0.92 and 0.85.
TEST(SchedulerInAPipeline, ShortensChunksAsTheirAttentionGrows) {
  EXPECT_GT(busy_share(2, {job_of_sizes(4096, 1)}, 3000), 0.94);
  EXPECT_GT(busy_share(4, {job_of_sizes(8000, 1)}, 1000), 0.92);
}

TEST(SchedulerInAPipeline, FillsItWithMicroBatches) {
  for (const int stages : {2, 3, 4}) {
    std::vector<Job> jobs;
    jobs.reserve(48);
    for (int i = 0; i < 48; ++i) jobs.push_back(job_of_sizes(20 + 37 * i % 200, 60 + 53 * i % 140));
    EXPECT_GT(busy_share(stages, jobs), 0.8) << stages;
    EXPECT_GT(busy_share(stages, std::vector(16, job_of_sizes(128, 128))), 0.85) << stages;
  }
}

}  // namespace
}  // namespace anywarp::test

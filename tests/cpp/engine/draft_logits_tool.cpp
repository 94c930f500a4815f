// For the Python tests: answers one prompt with three drafts in each step, and prints the draft network's logits.
//
//   anywarp_draft_logits MODEL SPECULATIVE DEVICE DTYPE SEED BANNED TOKENS PROMPT...
//
// The temperature is so high that the noise alone chooses each token and each draft. The answer may not have a token
// below BANNED, which drafts may, so some are rejected. A line has the position of the step's first token, the draft's
// number, and its logits. A list as DEVICE makes a pipeline.
#include <iostream>

#include "engine/sampling.h"
#include "engine/schedule/scheduler.h"
#include "engine/speculate/speculation.h"
#include "runtime/parallel/team.h"
#include "support/oracle_drafter.h"

namespace anywarp::test {
namespace {

Job job_of(std::span<const std::string> words, int vocab_size) {
  const Sampling sampling{.temperature = 1e9, .seed = std::stoi(words[0])};
  Job job{.sampling = sampling.to_row(vocab_size), .max_tokens = std::stoi(words[2])};
  for (int token = 0; token < std::stoi(words[1]); ++token) job.biases.push_back({token, -1e38F});
  for (const std::string& word : words.subspan(3)) job.prompt.push_back(std::stoi(word));
  return job;
}

void print_drafts(std::span<const std::string> words) {
  const LoadOptions options{.device = words[2],
                            .dtype = words[3],
                            .threads = 1,
                            .max_model_len = 160,
                            .max_num_seqs = 1,
                            .max_num_batched_tokens = 37,
                            .speculative = words[1],
                            .num_speculative_tokens = 3,
                            .pipeline_parallel_size = static_cast<int>(split(words[2], ',').size())};
  const auto team = options.ranks() > 1 ? std::make_unique<Team>(words[0], options) : nullptr;
  const auto whole = team ? nullptr : std::make_unique<LoadedModel>(words[0], options);
  const LoadedModel& model = team ? team->leader().model() : *whole;
  Speculation speculation = speculation_of(*model.placed);
  EagerDrafter::use_in(speculation);
  Scheduler scheduler(model.limits, speculation);
  scheduler.add(std::make_shared<Request>(job_of(words.subspan(4), model.config().vocab_size)));
  while (!scheduler.idle()) {
    StepPlan plan = scheduler.plan();
    int number = 0;
    plan.input.draft_observer = [&](const Tensor& logits) {
      std::vector<float> values(logits.count());
      logits.download(values.data());
      std::cout << plan.input.items[0].cached << ' ' << number++ << ' ' << join(values, " ") << '\n';
    };
    team ? team->leader().start(plan.input) : model.runner.enqueue(plan.input, model.runner.replays(plan.input));
    scheduler.complete(plan, team ? team->leader().finish(plan.input).result : model.runner.collect());
  }
}

}  // namespace
}  // namespace anywarp::test

int main(int count, char** arguments) {
  try {
    const std::vector<std::string> words(arguments + 1, arguments + count);
    anywarp::require(words.size() > 7, "Too few arguments. The source's first lines name them.");
    anywarp::test::print_drafts(words);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

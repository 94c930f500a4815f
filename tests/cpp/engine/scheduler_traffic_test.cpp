// Seeded random traffic, with drafts that are right, wrong and partly right.
#include "support/scheduler_rig.h"

namespace anywarp::test::rig {
namespace {

Job random_job() {
  Tokens prompt = counting(random_int(2, 120), random_int(0, 1));
  prompt[random_int(0, static_cast<int>(prompt.size()) - 1)] += random_int(0, 1);
  if (random_int(0, 5) == 0)
    return {.output = Job::Output::kScores,
            .prompt = {prompt.begin(), prompt.end() - 1},
            .alternatives = 0,
            .reuse_prefix = false,
            .scored = {prompt.begin() + 1, prompt.end()}};
  return {.prompt = {prompt.begin() + random_int(0, 1), prompt.end()},
          .sampling = {.top_p = 1, .repetition_penalty = random_int(0, 2) == 0 ? 2.0F : 1.0F},
          .max_tokens = random_int(1, 70),
          .stop_tokens = {random_int(0, 99)},
          .alternatives = random_int(-1, 0),
          .mask_bits = random_int(0, 3) == 0 ? kVocabulary : 0,
          .cache_salt = random_int(0, 5) == 0 ? "other" : ""};
}

std::optional<Oracle> random_oracle() {
  if (random_int(0, 3) == 0) return std::nullopt;
  return Oracle{std::array{0, 25, 25, 100}[random_int(0, 3)], static_cast<float>(random_int(3, 10)) / 10};
}

Limits random_limits() {
  const int sequences = random_int(1, 6);
  return {.sequences = sequences,
          .batch_tokens = random_int(sequences, 90),
          .logit_rows = random_int(sequences, 12),
          .positions = 192,
          .groups = {{.pages = random_int(6, 14)}},
          .drafts = random_int(0, 11)};
}

PageGroupSize random_window() {
  PageGroupSize group{.window = random_int(1, 80)};
  group.pages = group.window_pages() + random_int(0, 7);
  return group;
}

// Every request must get the answer that it would get alone, and nothing may leak.
void check_random_traffic(const std::function<void(Limits&)>& adapt) {
  int64_t preemptions = 0;
  int reused = 0;
  int64_t accepted = 0;
  int64_t drafts = 0;
  for (int round = 0; round < 150 && !testing::Test::HasFailure(); ++round) {
    SCOPED_TRACE(round);
    Limits limits = random_limits();
    adapt(limits);
    Rig rig(limits, limits.stages > 1 ? limits.steps_in_pipeline() : random_int(1, 2));
    rig.prompt_tokens = random_int(1, 100);
    std::vector<Client> clients;
    const auto turn = [&] {
      rig.turn();
      for (Client& client : clients) {
        if (client.finish == Finish::kNone && random_int(0, 2) > 0) client.attend();
      }
    };
    for (int i = 0; i < 14; ++i) {
      clients.push_back({rig.add(random_job(), random_oracle())});
      for (int turns = random_int(0, 12); turns > 0; --turns) turn();
      if (random_int(0, 4) == 0) clients[random_int(0, i)].request->cancel();
    }
    for (int turns = 0; std::ranges::count(clients, Finish::kNone, &Client::finish) > 0; ++turns) {
      ASSERT_LT(turns, 20000) << "no progress";
      turn();
    }
    rig.finish();
    for (const Client& client : clients) {
      client.check(limits.groups);
      reused += client.request->cached_tokens() > 0 ? 1 : 0;
    }
    accepted += rig.scheduler.accepted_tokens();
    drafts += rig.scheduler.draft_tokens();
    preemptions += rig.scheduler.occupancy().preemptions;
  }
  EXPECT_GT(preemptions, 100);
  EXPECT_GT(reused, 50);
  EXPECT_GT(accepted, 1000);
  EXPECT_GT(drafts - accepted, 1000);
}

TEST(Scheduler, RandomTraffic) {
  check_random_traffic([](Limits& /*limits*/) {});
}

TEST(Scheduler, RandomTrafficWithRecurrentStates) {
  check_random_traffic([](Limits& limits) { limits.snapshots = random_int(1, 8); });
}

// The cache may be smaller than a sequence.
TEST(Scheduler, RandomTrafficWithAWindow) {
  check_random_traffic([](Limits& limits) { limits.groups = {random_window()}; });
}

TEST(Scheduler, RandomTrafficWithGlobalAndWindowedLayers) {
  check_random_traffic([](Limits& limits) { limits.groups = {random_window(), limits.groups[0], random_window()}; });
}

TEST(Scheduler, RandomTrafficWithWindowsAndRecurrentStates) {
  check_random_traffic([](Limits& limits) {
    limits.groups.push_back(random_window());
    limits.snapshots = random_int(1, 8);
  });
}

TEST(Scheduler, RandomTrafficInAPipeline) {
  check_random_traffic([](Limits& limits) {
    limits.stages = random_int(2, 4);
    limits.overhead_tokens = random_int(1, 30);
    limits.attention_positions = random_int(1, 300);
    if (random_int(0, 1) == 0) limits.groups.push_back(random_window());
    if (random_int(0, 1) == 0) limits.snapshots = random_int(1, 8);
  });
}

// Short requests keep coming faster than they can be served. Each request is still owed an end within the time that
// those ahead of it would take one after the other, a token a step.
TEST(Scheduler, EndlessArrivalsStarveNoRequest) {
  for (int round = 0; round < 30 && !HasFailure(); ++round) {
    Rig rig(random_limits(), random_int(1, 2));
    std::vector<Client> clients;
    size_t turns = 0;
    for (int i = 0; i < 4; ++i) {
      rig.add({.prompt = {i}, .max_tokens = 3});
      const Job job = i == 3 ? Job{.prompt = counting(150, 7), .max_tokens = 42} : random_job();  // the whole cache
      clients.push_back({rig.add(job)});
      turns += 2 * (job.prompt.size() + job.max_tokens + 4);
    }
    for (; turns > 0 && std::ranges::count(clients, Finish::kNone, &Client::finish) > 0; --turns) {
      rig.add({.prompt = {1}, .max_tokens = 9});
      rig.turn();
      for (Client& client : clients) client.attend();
    }
    for (const Client& client : clients) client.check();
  }
}

}  // namespace
}  // namespace anywarp::test::rig

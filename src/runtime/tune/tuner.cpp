#include "runtime/tune/tuner.h"

#include <algorithm>
#include <cmath>

#include "core/log.h"
#include "device/gpu/examination.h"
#include "device/gpu/trial.h"
#include "runtime/tune/mock_product.h"
#include "runtime/tune/plan_search.h"

namespace anywarp {
namespace {

using Search = ops::PlanBook::Search;

constexpr size_t kPlansAtOnce = 32;              // compiled together
constexpr int64_t kMockWeightBytes = 512 << 20;  // twice the largest cache of any card
constexpr int64_t kMostExtraScratch = 64 << 20;  // over what the default plans need

// One stream first, then prompts, and then crowds of the usual sizes.
int64_t turn_of(const ops::Problem& problem) {
  constexpr std::array<int64_t, ops::kTokenRanges.size()> kOrder = {1,   32, 16, 64,  128, 8,  4,
                                                                    256, 48, 96, 192, 2,   80, 160};
  const auto* const place = std::ranges::find(kOrder, problem.tokens);
  return place == kOrder.end() ? 0 : place - kOrder.begin();
}

// Each knob at its least value that fits.
ops::Plan made_poor(const ops::Product& product, ops::Plan plan) {
  for (const auto& [number, values] : plan.method->knobs) {
    ops::Plan changed = plan;
    changed.*number = *values.begin();
    plan = plan.method->fitted(product, changed).value_or(plan);
  }
  return plan;
}

class Tuner {
 public:
  Tuner(GpuDevice& gpu, const TuningGoal& goal, const std::function<void(double)>& progress)
      : gpu_(gpu), goal_(goal), progress_(progress), note_(trial_note("tuning", gpu.plans()->subject())) {}

  bool run() {
    for (const auto& [text, entry] : gpu_.plans()->entries()) add(entry);
    if (tasks_.empty()) return false;
    if (const std::string objection = Trial::objection(note_); !objection.empty()) {
      log(LogLevel::kWarning, "{} is not tuned. {}", gpu_.id(), objection);
      return true;
    }
    if (!goal_.thorough)
      log(LogLevel::kWarning, "Tuning {} for this model. That takes up to a minute, once. ANYWARP_TUNE=off skips it.",
          gpu_.name());
    while (goes_on() && finished_ < tasks_.size()) gpu_.with_passing_kernels([&] { run_round(); });
    for (const Task& task : tasks_) {
      if (!task.finished) keep(task);
    }
    return true;
  }

 private:
  struct Task {
    ops::Problem problem;
    ops::Plan default_plan;
    PlanSearch search;
    std::vector<ops::Plan> plans;  // of this round
    int64_t turn;                  // the least goes first
    bool finished = false;
  };

  MockProduct mock_of(const ops::Problem& problem) const { return {gpu_, problem, mock_bytes_}; }

  void add(const ops::PlanBook::Entry& entry) {
    const ops::Problem& problem = entry.problem;
    MockProduct mock = mock_of(problem);
    const ops::Product product = mock.product();
    const bool is_due = entry.search == Search::kNotStarted || (entry.search == Search::kStopped && goal_.thorough);
    if (!(is_due || goal_.from_poor_plans) || product.weight.tensor().bytes() < goal_.least_bytes) return;

    const ops::Plan usual = ops::default_plan(product);
    most_scratch_ = std::max(most_scratch_, mock.dry_run(usual) + kMostExtraScratch);
    std::vector<ops::Plan> seeds = ops::plan_of_each_method(product);
    std::erase_if(seeds, [&](const ops::Plan& seed) { return seed.method == usual.method; });
    seeds.insert(seeds.begin(), usual);
    if (goal_.from_poor_plans) {
      for (ops::Plan& seed : seeds) seed = made_poor(product, seed);
    } else if (entry.plan) {
      seeds.push_back(*entry.plan);
    }
    tasks_.push_back({problem, usual, PlanSearch(seeds, goal_.thorough ? 2 : 1.2), {}, turn_of(problem)});
  }

  bool goes_on() const {
    const double time_share = clock_.seconds() / goal_.seconds;
    progress_(std::clamp(time_share, static_cast<double>(finished_) / static_cast<double>(tasks_.size()), 1.0));
    return time_share < 1;
  }

  // The most pressing tasks get one more round, and then wait behind a few others.
  void run_round() {
    std::ranges::stable_sort(tasks_, {}, &Task::turn);
    std::vector<Task*> chosen;
    size_t plans = 0;
    gpu_.forget_noted_kernels();
    for (Task& task : tasks_) {
      if (task.finished || plans >= kPlansAtOnce) continue;
      MockProduct mock = mock_of(task.problem);
      task.plans = task.search.next(mock.product());
      if (task.plans.empty()) {
        finish(task);
        continue;
      }
      // The best so far is timed again beside them, since a card's clock drifts.
      if (std::ranges::count(task.plans, task.search.best()) == 0) task.plans.push_back(task.search.best());
      for (const ops::Plan& plan : task.plans) mock.dry_run(plan);
      task.turn += 2;
      plans += task.plans.size();
      chosen.push_back(&task);
    }
    gpu_.try_kernels([&] { return goes_on(); });
    for (Task* task : chosen) time_plans(*task);
  }

  void time_plans(Task& task) {
    if (!goes_on()) return;
    MockProduct mock = mock_of(task.problem);
    std::erase_if(task.plans, [&](const ops::Plan& plan) {
      gpu_.forget_noted_kernels();
      const bool can_run = mock.dry_run(plan) <= most_scratch_ && gpu_.noted_kernels().empty();
      if (!can_run) task.search.report(plan, INFINITY);
      return !can_run;
    });
    if (task.plans.empty()) return;
    try {
      mock.allocate(task.plans);
    } catch (const Error& error) {
      if (error.status() != Status::kOutOfMemory) throw;
      return finish(task);
    }
    time_plan(mock, task, task.plans.back());  // the card has idled while the kernels compiled
    for (const ops::Plan& plan : task.plans) {
      if (!goes_on()) return;
      task.search.report(plan, time_plan(mock, task, plan));
    }
  }

  double time_plan(MockProduct& mock, const Task& task, const ops::Plan& plan) {
    Trial trial(note_);
    try {
      const bool is_right = mock.computes_right(plan);
      const double seconds = is_right ? mock.seconds(plan) : INFINITY;
      log(LogLevel::kDebug, "{}: {} takes {} us.", task.problem.text(), ops::text_of(plan), seconds * 1e6);
      if (!is_right)
        log(LogLevel::kWarning,
            "On {}, the plan '{}' is wrong for the product {}. Please report it with `anywarp doctor --report FILE`.",
            gpu_.id(), ops::text_of(plan), task.problem.text());
      return seconds;
    } catch (const Error& error) {
      if (error.status() != Status::kDevice) throw;
      trial.remember_as_crash();
      throw Error(Status::kDevice,
                  "The card stopped working while the plan '{}' was timed. {} Start again to do without tuning.",
                  ops::text_of(plan), error.what());
    }
  }

  void finish(Task& task) {
    task.finished = true;
    ++finished_;
    keep(task);
  }

  // A default plan is not stored: it also suits the smaller products that the problem stands for.
  void keep(const Task& task) {
    const PlanSearch& search = task.search;
    const ops::Plan& best = search.best();
    gpu_.plans()->keep({task.problem, best == task.default_plan ? std::nullopt : std::optional(best),
                        task.finished ? Search::kFinished : Search::kStopped},
                       /*lasting=*/!goal_.from_poor_plans);
    if (std::isfinite(search.seconds(best)))
      log(LogLevel::kInfo, "{}: {} us, from {} us, with {}.", task.problem.text(), search.seconds(best) * 1e6,
          search.seconds(search.first()) * 1e6, ops::text_of(best));
  }

  GpuDevice& gpu_;
  const TuningGoal& goal_;
  const std::function<void(double)>& progress_;
  const fs::path note_;
  const Stopwatch clock_;
  const int64_t mock_bytes_ = std::min(kMockWeightBytes, gpu_.memory().available / 4);
  int64_t most_scratch_ = 0;
  std::vector<Task> tasks_;
  size_t finished_ = 0;
};

}  // namespace

bool tune(GpuDevice& gpu, const TuningGoal& goal, const std::function<void(double)>& progress) {
  return Tuner(gpu, goal, progress).run();
}

}  // namespace anywarp

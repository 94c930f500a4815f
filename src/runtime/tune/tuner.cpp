#include "runtime/tune/tuner.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/log.h"
#include "device/cpu/host.h"
#include "device/gpu/examination.h"
#include "device/gpu/trial.h"
#include "runtime/tune/mock_product.h"
#include "runtime/tune/plan_search.h"

namespace anywarp {
namespace {

using Search = ops::PlanBook::Search;

constexpr int64_t kMockWeightBytes = 512 << 20;  // twice the largest cache of any card
constexpr int64_t kMostExtraScratch = 64 << 20;  // over what the default plans need

// One stream and prompts count most, and then crowds of the usual sizes.
double importance_of(int64_t tokens) {
  if (tokens == 1 || tokens > ops::kMaxGraphTokens) return 4;
  return std::has_single_bit(static_cast<uint64_t>(tokens)) ? 2.5 : 1;
}

// In doublings.
double distance_between(const ops::Problem& a, const ops::Problem& b) {
  const auto apart = [&](int64_t ops::Problem::*size) {
    return std::abs(std::log2(static_cast<double>(a.*size) / static_cast<double>(b.*size)));
  };
  return apart(&ops::Problem::tokens) + apart(&ops::Problem::rows) / 2 + apart(&ops::Problem::cols) / 8;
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
    choose_pioneers();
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
    double bytes;                  // of its weights, times their uses
    bool pioneers = false;
    bool hinted = false;  // in the latest round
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
    const auto bytes = static_cast<double>(entry.uses * product.weight.tensor().bytes());
    bytes_by_tokens_[problem.tokens] += bytes;
    tasks_.push_back({problem, usual, PlanSearch(seeds, goal_.thorough ? 2 : 1.2), {}, bytes});
  }

  // A minute is too short for every task to walk. So the two largest products of a few kinds of step go first, until
  // they gain little, and the others start from their plans.
  void choose_pioneers() {
    std::ranges::stable_sort(tasks_, std::greater<>(), &Task::bytes);
    for (const int64_t tokens : {1, 4, 32, 128, 2048}) {
      const Task* largest = nullptr;
      for (Task& task : tasks_) {
        if (task.problem.tokens != tokens || (largest != nullptr && task.problem.rows == largest->problem.rows))
          continue;
        task.pioneers = true;
        if (std::exchange(largest, &task) != nullptr) break;
      }
    }
  }

  static bool goes_ahead(const Task& task) { return task.pioneers && !task.finished && task.search.descends(); }

  // The least goes first. Every task gets a first round, and then plans in proportion to its share of the steps that
  // count.
  std::pair<bool, double> turn_of(const Task& task) const {
    constexpr double kLeastShare = 0.1;  // a small product takes longer than its bytes say
    const double share = task.bytes / std::max(bytes_by_tokens_.at(task.problem.tokens), 1.0);
    const auto reported = static_cast<double>(task.search.reported());
    return {reported > 0, (reported + 1) / (importance_of(task.problem.tokens) * (share + kLeastShare))};
  }

  // What the most similar tasks have found, of those that have walked.
  std::vector<ops::Plan> hints_for(const Task& task, const ops::Product& product) const {
    constexpr size_t kMostHints = 3;
    std::multimap<double, const Task*> nearest;
    for (const Task& other : tasks_) {
      if (&other == &task || other.problem.grouping != task.problem.grouping || other.search.descends() ||
          other.search.best() == other.search.first())
        continue;
      nearest.emplace(distance_between(task.problem, other.problem), &other);
    }
    std::vector<ops::Plan> hints;
    for (const auto& [distance, other] : nearest) {
      const ops::Plan& theirs = other->search.best();
      const std::optional<ops::Plan> hint = ops::adapted(product, theirs, theirs.tokens >= other->problem.tokens);
      if (hint && std::ranges::count(hints, *hint) == 0) hints.push_back(*hint);
      if (hints.size() == kMostHints) break;
    }
    return hints;
  }

  bool goes_on() const {
    const double time_share = clock_.seconds() / goal_.seconds;
    progress_(std::clamp(time_share, static_cast<double>(finished_) / static_cast<double>(tasks_.size()), 1.0));
    return time_share < 1;
  }

  // The most pressing tasks get one more round.
  void run_round() {
    // Enough to keep the compilers busy, but fewer near the end, where a round that is cut short is lost.
    const double per_thread = std::clamp(goal_.seconds - clock_.seconds(), 2.0, 6.0);
    const auto most_plans = static_cast<size_t>(per_thread * std::clamp(default_threads().threads, 4, 16));
    std::ranges::stable_sort(tasks_, {}, [&](const Task& task) { return turn_of(task); });
    const bool only_pioneers = std::ranges::any_of(tasks_, goes_ahead);
    std::vector<Task*> chosen;
    size_t plans = 0;
    gpu_.forget_noted_kernels();
    for (Task& task : tasks_) {
      if (task.finished || plans >= most_plans || (only_pioneers && !goes_ahead(task))) continue;
      MockProduct mock = mock_of(task.problem);
      task.hinted = !task.hinted && !only_pioneers;  // in every other round, so that hints cannot keep it from walking
      task.plans =
          task.search.next(mock.product(), task.hinted ? hints_for(task, mock.product()) : std::vector<ops::Plan>());
      if (task.plans.empty()) {
        finish(task);
        continue;
      }
      // The best so far is timed again beside them, since a card's clock drifts.
      if (std::ranges::count(task.plans, task.search.best()) == 0) task.plans.push_back(task.search.best());
      for (const ops::Plan& plan : task.plans) mock.dry_run(plan);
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
  std::map<int64_t, double> bytes_by_tokens_;
  size_t finished_ = 0;
};

}  // namespace

bool tune(GpuDevice& gpu, const TuningGoal& goal, const std::function<void(double)>& progress) {
  return Tuner(gpu, goal, progress).run();
}

}  // namespace anywarp

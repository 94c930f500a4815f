#include "tools/bench.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/math.h"
#include "ops/transfer/bandwidth.h"

namespace anywarp {
namespace {

constexpr int kMaxRepetitions = 1000;

using Requests = std::vector<std::shared_ptr<Request>>;

double seconds_between(Request::Clock::time_point start, Request::Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

class Bench {
 public:
  Bench(Engine& engine, const BenchOptions& options)
      : engine_(engine),
        options_(options),
        runs_(int64_t{options.repetitions + 1} *
              ((options.prompt_tokens > 0) + (options.decode_steps > 0) + (options.drafts > 0))) {}

  double prefill_rate() {
    std::vector<Job> jobs = make_jobs(1, options_.prompt_tokens, 1, 0);
    const auto start = Request::Clock::now();
    return options_.prompt_tokens / seconds_between(start, run(std::move(jobs))[0]->end_time());
  }

  double decode_rate() { return options_.batch / step_seconds(0); }
  double verify_seconds() { return step_seconds(options_.drafts); }

  // From when the last sequence has its first token, which its prompt gave, to the end.
  double step_seconds(int drafts) {
    const Requests requests =
        run(make_jobs(options_.batch, std::max(options_.depth, 1), options_.decode_steps + 1, drafts));
    Request::Clock::time_point start;
    Request::Clock::time_point end;
    for (const std::shared_ptr<Request>& request : requests) {
      start = std::max(start, request->first_token_time());
      end = std::max(end, request->end_time());
    }
    return seconds_between(start, end) / options_.decode_steps;
  }

  // `afterwards` runs after each repetition.
  double median_of(
      double (Bench::*rate)(), const std::function<void()>& afterwards = [] {}) {
    (this->*rate)();  // warms up
    std::vector<double> rates(options_.repetitions);
    for (double& measured : rates) {
      measured = (this->*rate)();
      afterwards();
    }
    return median(rates);
  }

 private:
  std::vector<Job> make_jobs(int count, int prompt_tokens, int answer_tokens, int drafts) {
    std::uniform_int_distribution<int32_t> any_token(0, engine_.model().config().vocab_size - 1);
    std::vector<Job> jobs(count);
    for (Job& job : jobs) {
      std::vector<int32_t> prompt(prompt_tokens);
      std::ranges::generate(prompt, [&] { return any_token(random_); });
      job = engine_.make_job(prompt, options_.sampling);
      job.max_tokens = answer_tokens;
      job.stop_tokens.clear();
      job.reuse_prefix = false;
      job.lockstep = true;
      job.timed_drafts = drafts;
    }
    return jobs;
  }

  Requests run(std::vector<Job> jobs) {
    constexpr int kPollMs = 200;
    Requests requests = engine_.submit(std::move(jobs));
    try {
      for (const std::shared_ptr<Request>& request : requests) {
        while (!request->wait(kPollMs)) options_.progress(done_, runs_);
      }
      options_.progress(++done_, runs_);
    } catch (...) {
      for (const std::shared_ptr<Request>& request : requests) request->cancel();
      throw;
    }
    return requests;
  }

  Engine& engine_;
  const BenchOptions& options_;
  const int64_t runs_;
  int64_t done_ = 0;
  std::mt19937 random_;
};

void check(const BenchOptions& options, const Limits& limits) {
  require(options.prompt_tokens >= 0 && options.decode_steps >= 0 && options.depth >= 0,
          "The prompt, the steps and the depth of a benchmark cannot be negative.");
  require(options.repetitions >= 1 && options.repetitions <= kMaxRepetitions, "repetitions is {}. Use 1 to {}.",
          options.repetitions, kMaxRepetitions);
  require(options.batch >= 1 && options.batch <= limits.sequences,
          "The batch is {}. Use 1 to {}, or raise --max-num-seqs.", options.batch, limits.sequences);
  require(options.drafts >= 0 && (options.drafts == 0 || options.decode_steps > 0),
          "drafts is {}. Use 0, or more with some decode steps.", options.drafts);
  require(options.drafts == 0 || int64_t{options.batch} * options.drafts <= limits.drafts_beside(options.batch),
          "{} drafts for each of {} sequences are more than the {} that a step has room for. Lower --batch or "
          "--num-speculative-tokens.",
          options.drafts, options.batch, limits.drafts_beside(options.batch));
  const int64_t decoded =
      options.decode_steps > 0 ? int64_t{std::max(options.depth, 1)} + options.decode_steps + 1 + options.drafts : 0;
  const int64_t needed = std::max(options.prompt_tokens + int64_t{1}, decoded);
  require(needed <= limits.positions,
          "The benchmark needs a context of {} tokens, but it is {}. Raise --max-model-len, or ask for less.", needed,
          limits.positions);
  const auto is_too_small = [&](const PageGroupSize& group) {
    return options.batch * std::min<int64_t>(ceil_div(decoded, kPageTokens), group.window_pages()) > group.pages;
  };
  if (std::ranges::any_of(limits.groups, is_too_small))
    throw Error(Status::kOutOfMemory,
                "{} sequences of {} tokens do not fit the cache of {} tokens. Lower --batch or --depth.", options.batch,
                decoded, limits.cache_tokens());
}

}  // namespace

BenchResult bench(Engine& engine, const BenchOptions& options) {
  const LoadedModel& model = engine.model();
  require(options.drafts <= model.placed->drafts.most_drafts,
          "drafts is {}, but the model was opened for {}. Raise --num-speculative-tokens.", options.drafts,
          model.placed->drafts.most_drafts);
  check(options, model.limits);
  Bench runs(engine, options);
  BenchResult result;
  // A shared host's bandwidth drifts within seconds, so it is measured beside each run of decode.
  std::vector<double> bandwidths;
  std::vector<double> host_bandwidths;
  const auto measure_device = [&] {
    engine.with_device([&](Device& device) {
      if (bandwidths.empty()) {
        result.peak_host_bytes = peak_resident_bytes();
        if (const MemoryInfo memory = device.memory(); device.is_gpu())
          result.device_bytes_in_use = memory.total - memory.available;
      }
      bandwidths.push_back(ops::measure_read_bandwidth(device));
      if (model.placed->host) host_bandwidths.push_back(ops::measure_read_bandwidth(*model.placed->host));
    });
  };
  if (options.prompt_tokens > 0) result.prefill_tokens_per_s = runs.median_of(&Bench::prefill_rate);
  if (options.decode_steps > 0) result.decode_tokens_per_s = runs.median_of(&Bench::decode_rate, measure_device);
  if (options.drafts > 0) {
    result.plain_step_s = options.batch / result.decode_tokens_per_s.value();
    result.verify_step_s = runs.median_of(&Bench::verify_seconds);
  }
  if (bandwidths.empty()) measure_device();
  result.read_bytes_per_s = median(bandwidths);

  const double mean_positions = std::max(options.depth, 1) + (options.decode_steps + 1) / 2.0;
  // A step reads only the experts that some token chose, which are taken to be equally likely.
  const auto* moe = model.config().first<MoeSpec>();
  const double unread =
      moe == nullptr ? 0 : std::pow(1 - 1.0 * moe->routing.chosen / moe->routing.experts, options.batch);
  const auto per_token = [&](int64_t weight_bytes, int64_t expert_bytes, const CacheSizes& cache) {
    double bytes = (static_cast<double>(weight_bytes) - unread * static_cast<double>(expert_bytes)) / options.batch;
    for (size_t group = 0; group < cache.page_bytes.size(); ++group) {
      const int window = model.limits.groups[group].window;
      const double positions = window > 0 ? std::min<double>(mean_positions, window) : mean_positions;
      bytes += positions * static_cast<double>(cache.page_bytes[group]) / kPageTokens;
    }
    return bytes + static_cast<double>(cache.state_bytes);
  };
  const PlacedModel& placed = *model.placed;
  const Weights::ExpertTotals& experts = model.weights.expert_totals();
  result.bytes_per_token =
      per_token(model.weights.bytes() - placed.pipeline.lookup_bytes(), experts.bytes, placed.device_cache()) +
      per_token(0, 0, placed.host_cache());
  if (placed.host) {
    result.host_bytes_per_token = per_token(model.weights.host_bytes(), experts.host_bytes, placed.host_cache());
    result.host_read_bytes_per_s = median(host_bandwidths);
  }
  return result;
}

}  // namespace anywarp

#include "engine/engine.h"

#include <algorithm>

#include "engine/pooling_job.h"
#include "engine/speculate/speculation.h"

namespace anywarp {
namespace {

Speculation adjusted(Speculation speculation, const std::function<void(Speculation&)>& adjust) {
  if (adjust) adjust(speculation);
  return speculation;
}

// Only a real card's steps are padded and steady enough. A pipeline chooses the sizes of its own steps.
std::optional<BatchTrimmer> trimmer_of(const LoadedModel& model) {
  const bool is_real_card = model.device().is_gpu() && !model.device().id().starts_with("sim:");
  if (!is_real_card || model.placed->offload || model.limits.stages > 1) return std::nullopt;
  return BatchTrimmer();
}

}  // namespace

Engine::Engine(const fs::path& path, const LoadOptions& options, const std::function<void(Speculation&)>& adjust)
    : team_(options.tensor_parallel_size != 1 || options.pipeline_parallel_size != 1
                ? std::make_unique<Team>(path, options)
                : nullptr),
      whole_(team_ ? nullptr : std::make_unique<LoadedModel>(path, options)),
      model_(team_ ? team_->leader().model() : *whole_),
      scheduler_(model_.limits, adjusted(speculation_of(*model_.placed), adjust), trimmer_of(model_)),
      pacer_(model_.streaming),
      thread_([this] { serve(); }) {}

Engine::~Engine() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = Error(Status::kCancelled, "The model was closed before the request finished.");
  }
  wake_signal_->ring();
  thread_.join();
}

void Engine::check_tokens(std::span<const int32_t> tokens, int spare_positions) const {
  check_task(model_.config(), Task::kGenerate);
  const int context = model_.limits.positions;
  require(!tokens.empty(), "The prompt is empty. Give at least one token.");
  require(std::ssize(tokens) + spare_positions <= context,
          "The prompt has {} tokens, but the context holds {}{}. Shorten it{}.", tokens.size(), context,
          spare_positions > 0 ? ", the answer included" : "",
          context < model_.config().max_positions ? ", or raise --max-model-len" : "");
  const int vocab_size = model_.config().vocab_size;
  for (const int32_t id : tokens)
    require(id >= 0 && id < vocab_size, "The token id {} is outside the vocabulary. Use 0 to {}.", id, vocab_size - 1);
}

Job Engine::make_job(std::span<const int32_t> prompt, const Sampling& sampling) const {
  const ModelConfig& config = model_.config();
  sampling.check(config.vocab_size);
  check_tokens(prompt, 1);
  const int left = model_.limits.positions - static_cast<int>(prompt.size());
  const int room = std::min(left, config.generation.max_new_tokens.value_or(left));
  Job job{.prompt = {prompt.begin(), prompt.end()},
          .sampling = sampling.to_row(config.vocab_size),
          .max_tokens = sampling.max_tokens > 0 ? std::min(sampling.max_tokens, room) : room,
          .stop_tokens = sampling.stop_token_ids,
          .biases = sampling.biases_banning(config.generation.banned_token_ids),
          .min_tokens = sampling.min_tokens,
          .alternatives = sampling.logprobs ? sampling.top_logprobs : -1,
          .mask_bits = sampling.constrained ? config.vocab_size : 0,
          .cache_salt = sampling.cache_salt};
  const std::vector<int32_t>& ends = config.generation.eos_token_ids;
  if (!sampling.ignore_eos) job.stop_tokens.insert(job.stop_tokens.end(), ends.begin(), ends.end());
  if (job.min_tokens > 0) {
    std::vector<int32_t> banned = config.generation.banned_token_ids;
    banned.insert(banned.end(), job.stop_tokens.begin(), job.stop_tokens.end());
    job.early_biases = sampling.biases_banning(banned);
  }
  return job;
}

PromptImages Engine::place_images(std::span<const int32_t> prompt, std::span<const ImageInput> images,
                                  const std::string& cache_salt) {
  if (images.empty()) return {};
  const VisionRunner* const vision = model_.placed->vision.get();
  require(vision != nullptr, "The model reads only text, not images. {}", model_.share.no_vision);
  check_images(prompt, images, vision->spec(), vision->image_tokens());
  const int side = vision->spec().token_side();
  PromptImages all{.has_axes = vision->spec().has_axes()};
  for (const ImageInput& image : images)
    all.placed.push_back(
        {static_cast<int>(image.position), image.height / side, image.width / side, images_.get(image, cache_salt)});
  return all;
}

Job Engine::make_scoring_job(std::span<const int32_t> tokens, int top_logprobs) const {
  Sampling{.logprobs = true, .top_logprobs = top_logprobs}.check(model_.config().vocab_size);
  check_tokens(tokens, 0);
  require(tokens.size() > 1, "The first token has no logprob. Give at least two.");
  return {.output = Job::Output::kScores,
          .prompt = {tokens.begin(), tokens.end() - 1},
          .alternatives = top_logprobs,
          .reuse_prefix = false,
          .scored = {tokens.begin() + 1, tokens.end()}};
}

std::vector<std::shared_ptr<Request>> Engine::submit(std::vector<Job> jobs) {
  std::vector<std::shared_ptr<Request>> requests;
  requests.reserve(jobs.size());
  for (Job& job : jobs) requests.push_back(std::make_shared<Request>(std::move(job), wake_signal_));
  const std::lock_guard lock(mutex_);
  if (closed_) throw Error(*closed_);
  arrivals_.insert(arrivals_.end(), requests.begin(), requests.end());
  wake_signal_->ring();
  return requests;
}

void Engine::logits(std::span<const int32_t> tokens, size_t prompt_count, float* out,
                    std::span<const ImageInput> images) {
  check_tokens(tokens, 0);
  require(prompt_count <= tokens.size(), "prompt_count is {}, but there are only {} tokens.", prompt_count,
          tokens.size());
  submit({{.output = Job::Output::kLogits,
           .prompt = {tokens.begin(), tokens.end()},
           .reuse_prefix = false,
           .logits = out,
           .singly_from = static_cast<int>(prompt_count),
           .images = place_images(tokens, images, "")}})[0]
      ->wait(-1);
}

void Engine::with_device(const std::function<void(Device&)>& task) {
  const std::lock_guard lock(device_mutex_);
  task(model_.device());
}

EngineStats Engine::stats() const {
  const std::lock_guard lock(mutex_);
  EngineStats stats{.occupancy = occupancy_,
                    .steps = steps_,
                    .draft_tokens = scheduler_.draft_tokens(),
                    .accepted_tokens = scheduler_.accepted_tokens(),
                    .encoded_images = model_.placed->vision ? model_.placed->vision->encoded() : 0};
  stats.occupancy.waiting += static_cast<int>(arrivals_.size());
  // The engine's thread may be the one that has stalled.
  if (const auto failure = closed_ || !team_ ? closed_ : team_->leader().peers().failure())
    stats.failure = failure->what();
  return stats;
}

// False once the engine is closed.
bool Engine::take_arrivals() {
  const std::lock_guard lock(mutex_);
  for (std::shared_ptr<Request>& request : arrivals_) scheduler_.add(std::move(request));
  arrivals_.clear();
  if (closed_) scheduler_.fail_all(*closed_);
  occupancy_ = scheduler_.occupancy();
  return !closed_;
}

// A mask comes a moment after the token before it. Without this wait its sequence would miss every other step.
void Engine::await_masks(const StepPlan& plan, Request::Clock::duration longest) {
  const auto deadline = Request::Clock::now() + longest;
  for (uint64_t rings = wake_signal_->rings(); Scheduler::awaits_masks(plan); rings = wake_signal_->rings()) {
    if (Request::Clock::now() >= deadline || !wake_signal_->wait_past(rings, deadline)) return;
  }
}

// A step that was queued behind this one begins now.
void Engine::time_oldest_step() {
  const auto now = Request::Clock::now();
  scheduler_.observe(in_flight_.front(), std::chrono::duration<double>(now - oldest_start_).count(), oldest_began_);
  oldest_start_ = now;
  oldest_began_ = StepTimes::Start::kAtOnce;
}

// Updates the statistics. False if the plan is empty.
bool Engine::count_step(const StepPlan& plan) {
  const std::lock_guard lock(mutex_);
  occupancy_ = scheduler_.occupancy();
  steps_ += plan.sequences.empty() ? 0 : 1;
  return !plan.sequences.empty();
}

void Engine::retire_oldest_step(Request::Clock::duration taken) {
  const Offload* const offload = model_.placed->offload.get();
  pacer_.observe(in_flight_.front().prompt_tokens, std::chrono::duration<double>(taken).count(),
                 offload != nullptr && offload->streams(in_flight_.front().tokens));
  await_masks(in_flight_.front(), taken / (4 * model_.limits.stages));
  in_flight_.pop_front();
}

// Queues a step, collects one, or both. False if there was nothing to do.
bool Engine::turn() {
  const auto start = Request::Clock::now();
  Runner& runner = model_.runner;
  StepPlan plan = runner.depth() == 1 ? scheduler_.plan(pacer_.prompt_tokens()) : scheduler_.plan();
  const bool planned = count_step(plan);
  if (!planned && in_flight_.empty()) return false;

  std::unique_lock device(device_mutex_);
  if (in_flight_.empty()) {
    oldest_start_ = start;
    oldest_began_ = runner.depth() > 1 ? StepTimes::Start::kAfterDrain : StepTimes::Start::kAtOnce;
  }
  if (planned) {
    team_ ? team_->leader().enqueue(plan.input) : runner.enqueue(plan.input, runner.replays(plan.input));
    in_flight_.push_back(std::move(plan));
    if (std::ssize(in_flight_) < runner.depth()) return true;
  }
  scheduler_.complete(in_flight_.front(), team_ ? team_->leader().collect() : runner.collect());
  device.unlock();
  time_oldest_step();
  retire_oldest_step(Request::Clock::now() - start);
  return true;
}

// Starts a step if the pipeline has room for one, since the later stages wait for that. Else it finishes the oldest.
bool Engine::turn_pipeline() {
  StepPlan plan = scheduler_.plan(pacer_.prompt_tokens());
  const bool planned = count_step(plan);
  if (!planned && in_flight_.empty()) return false;

  std::unique_lock device(device_mutex_);
  if (planned) {
    team_->leader().start(plan.input);
    in_flight_.push_back(std::move(plan));
    return true;
  }
  StepPlan& oldest = in_flight_.front();
  // A request that has failed in an earlier step no longer has the memory for its logits.
  std::erase_if(oldest.input.copies, [&](const auto& copy) { return oldest.sequences[copy.item]->ended; });
  const auto [result, seconds] = team_->leader().finish(oldest.input);
  scheduler_.complete(oldest, result);
  device.unlock();
  scheduler_.observe(oldest, seconds, StepTimes::Start::kAtOnce);
  retire_oldest_step(std::chrono::duration_cast<Request::Clock::duration>(std::chrono::duration<double>(seconds)));
  return true;
}

void Engine::rest(uint64_t rings) {
  if (!team_) return wake_signal_->wait_past(rings);
  wake_signal_->wait_past(rings, team_->leader().send_heartbeat());
}

void Engine::serve() {
  for (uint64_t rings = wake_signal_->rings(); take_arrivals(); rings = wake_signal_->rings()) {
    try {
      if (!(model_.limits.stages > 1 ? turn_pipeline() : turn())) rest(rings);
    } catch (...) {
      // After a failed step nothing on the device can be trusted.
      const Error error = Error::current();
      if (team_) team_->leader().peers().fail(error);
      const std::lock_guard lock(mutex_);
      closed_ = Error(error.status(), "{} The model has stopped; open it again.", error.what());
    }
  }
}

}  // namespace anywarp

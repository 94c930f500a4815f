#include "engine/engine.h"

#include <algorithm>
#include <deque>

namespace anywarp {

Engine::Engine(const fs::path& path, const LoadOptions& options)
    : model_(path, options), scheduler_(model_.limits), thread_([this] { serve(); }) {}

Engine::~Engine() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = Error(Status::kCancelled, "The model was closed before the request finished.");
  }
  arrived_.notify_all();
  thread_.join();
}

void Engine::check_tokens(std::span<const int32_t> tokens, int spare_positions) const {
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
  const int room = model_.limits.positions - static_cast<int>(prompt.size());
  Job job{.prompt = {prompt.begin(), prompt.end()},
          .sampling = sampling.to_row(config.vocab_size),
          .max_tokens = sampling.max_tokens > 0 ? std::min(sampling.max_tokens, room) : room,
          .stop_tokens = sampling.stop_token_ids};
  if (!sampling.ignore_eos)
    job.stop_tokens.insert(job.stop_tokens.end(), config.eos_token_ids.begin(), config.eos_token_ids.end());
  return job;
}

std::vector<std::shared_ptr<Request>> Engine::submit(std::vector<Job> jobs) {
  std::vector<std::shared_ptr<Request>> requests;
  requests.reserve(jobs.size());
  for (Job& job : jobs) requests.push_back(std::make_shared<Request>(std::move(job)));
  const std::lock_guard lock(mutex_);
  if (closed_) throw Error(*closed_);
  arrivals_.insert(arrivals_.end(), requests.begin(), requests.end());
  arrived_.notify_all();
  return requests;
}

void Engine::logits(std::span<const int32_t> tokens, size_t prompt_count, float* out) {
  check_tokens(tokens, 0);
  require(prompt_count <= tokens.size(), "prompt_count is {}, but there are only {} tokens.", prompt_count,
          tokens.size());
  submit({{.prompt = {tokens.begin(), tokens.end()},
           .reuse_prefix = false,
           .logits = out,
           .singly_from = static_cast<int>(prompt_count)}})[0]
      ->wait(-1);
}

void Engine::with_device(const std::function<void(Device&)>& task) {
  const std::lock_guard lock(device_mutex_);
  task(model_.device());
}

// False once the engine is closed.
bool Engine::take_arrivals(bool busy) {
  std::unique_lock lock(mutex_);
  arrived_.wait(lock, [&] { return busy || closed_ || !arrivals_.empty(); });
  for (std::shared_ptr<Request>& request : arrivals_) scheduler_.add(std::move(request));
  arrivals_.clear();
  if (closed_) scheduler_.fail_all(*closed_);
  return !closed_;
}

void Engine::serve() {
  Runner& runner = model_.runner;
  std::deque<StepPlan> in_flight;
  while (take_arrivals(!scheduler_.idle() || !in_flight.empty())) {
    try {
      const std::lock_guard lock(device_mutex_);
      StepPlan plan = scheduler_.plan();
      const bool planned = !plan.items.empty();
      if (planned) {
        runner.enqueue(plan);
        in_flight.push_back(std::move(plan));
      }
      if (std::ssize(in_flight) == runner.depth() || (!planned && !in_flight.empty())) {
        scheduler_.complete(in_flight.front(), runner.collect());
        in_flight.pop_front();
      }
    } catch (...) {
      // After a failed step nothing on the device can be trusted.
      const Error error = Error::current();
      const std::lock_guard lock(mutex_);
      closed_ = Error(error.status(), "{} The model has stopped; open it again.", error.what());
    }
  }
}

}  // namespace anywarp

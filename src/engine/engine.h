#pragma once

#include <mutex>
#include <thread>

#include "engine/sampling.h"
#include "engine/schedule/pacer.h"
#include "engine/schedule/scheduler.h"
#include "runtime/loaded_model.h"
#include "runtime/parallel/team.h"

namespace anywarp {

struct EngineStats {
  Occupancy occupancy;  // as of the last step; requests that have arrived since count as waiting
  int64_t steps = 0;
  int64_t draft_tokens = 0;
  int64_t accepted_tokens = 0;
  int64_t encoded_images = 0;
  std::optional<std::string> failure;  // why the engine has stopped
};

// A loaded model and the thread that steps it. Every method may be called from any thread.
class Engine {
 public:
  // Tests may `adjust` how it speculates.
  Engine(const fs::path& path, const LoadOptions& options, const std::function<void(Speculation&)>& adjust = {});
  ~Engine();

  const LoadedModel& model() const { return model_; }
  Sampling default_sampling() const { return Sampling::defaults_of(model_.config().generation.sampling); }

  // Throws for a prompt or a setting out of range.
  Job make_job(std::span<const int32_t> prompt, const Sampling& sampling) const;

  // For Job::images. Throws unless the model can take these in that prompt.
  PromptImages place_images(std::span<const int32_t> prompt, std::span<const ImageInput> images,
                            const std::string& cache_salt);

  // Gives the logprobs of every token but the first.
  Job make_scoring_job(std::span<const int32_t> tokens, int top_logprobs) const;

  // The jobs reach the scheduler together.
  std::vector<std::shared_ptr<Request>> submit(std::vector<Job> jobs);

  // out: [tokens, vocabulary]. The tokens from `prompt_count` on run one at a time.
  void logits(std::span<const int32_t> tokens, size_t prompt_count, float* out,
              std::span<const ImageInput> images = {});

  EngineStats stats() const;

  // Calls `task` between steps, with exclusive use of the device.
  void with_device(const std::function<void(Device&)>& task);

 private:
  void check_tokens(std::span<const int32_t> tokens, int spare_positions) const;
  void serve();
  bool take_arrivals();
  bool count_step(const StepPlan& plan);
  bool turn();
  bool turn_pipeline();
  void retire_oldest_step(Request::Clock::duration taken);
  void time_oldest_step();
  void rest(uint64_t rings);
  void await_masks(const StepPlan& plan, Request::Clock::duration longest);

  const std::unique_ptr<Team> team_;  // with several ranks; otherwise whole_ is set
  const std::unique_ptr<LoadedModel> whole_;
  LoadedModel& model_;
  Scheduler scheduler_;
  std::deque<StepPlan> in_flight_;
  Request::Clock::time_point oldest_start_;  // when the device could begin the oldest step in flight
  StepTimes::Start oldest_began_ = StepTimes::Start::kAtOnce;
  Pacer pacer_;  // only in a pipeline, and where the host computes: a card's steps are short, and overlap
  ImagePool images_;
  std::mutex device_mutex_;
  const std::shared_ptr<WakeSignal> wake_signal_ = std::make_shared<WakeSignal>();  // requests may outlive the engine

  mutable std::mutex mutex_;
  Occupancy occupancy_;
  int64_t steps_ = 0;
  std::vector<std::shared_ptr<Request>> arrivals_;
  std::optional<Error> closed_;  // why new requests are refused
  std::thread thread_;
};

}  // namespace anywarp

#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "engine/loaded_model.h"
#include "engine/sampling.h"

namespace anywarp {

// A loaded model and the thread that steps it. Every method may be called from any thread.
class Engine {
 public:
  Engine(const fs::path& path, const LoadOptions& options);
  ~Engine();

  const LoadedModel& model() const { return model_; }
  Sampling default_sampling() const { return Sampling::defaults_of(model_.config().generation); }

  // Throws for a prompt or a setting out of range.
  Job make_job(std::span<const int32_t> prompt, const Sampling& sampling) const;

  // The jobs reach the scheduler together.
  std::vector<std::shared_ptr<Request>> submit(std::vector<Job> jobs);

  // out: [tokens, vocabulary]. The tokens from `prompt_count` on run one at a time.
  void logits(std::span<const int32_t> tokens, size_t prompt_count, float* out);

  // Calls `task` with the device to itself, between steps.
  void with_device(const std::function<void(Device&)>& task);

 private:
  void check_tokens(std::span<const int32_t> tokens, int spare_positions) const;
  void serve();
  bool take_arrivals(bool busy);

  LoadedModel model_;
  Scheduler scheduler_;
  std::mutex device_mutex_;

  std::mutex mutex_;
  std::condition_variable arrived_;
  std::vector<std::shared_ptr<Request>> arrivals_;
  std::optional<Error> closed_;  // why no more is taken
  std::thread thread_;
};

}  // namespace anywarp

// Whole copies of a model in one process, each on its own devices: data parallelism. Usually there is only one.
#pragma once

#include "engine/engine.h"
#include "engine/router.h"

namespace anywarp {

// Every method may be called from any thread.
class Replicas {
 public:
  Replicas(const fs::path& path, const LoadOptions& options);

  const std::vector<std::unique_ptr<Engine>>& engines() const { return engines_; }
  Engine& first() const { return *engines_[0]; }

  // Chooses a replica, and gives it the job that `make` returns for it. With a `salt`, the prompt may reuse a prefix.
  std::shared_ptr<Request> submit(std::span<const int32_t> prompt, const std::optional<std::string>& salt,
                                  const std::function<Job(Engine&)>& make);

  // For work that an engine submits itself, and that uses no prefix.
  Engine& idlest(std::span<const int32_t> prompt);

  // Why the first replica that has stopped did so. From then on all requests are refused.
  std::optional<std::string> failure() const;

 private:
  Engine& choose(std::span<const int32_t> prompt, const std::optional<std::string>& salt);

  const std::vector<std::unique_ptr<Engine>> engines_;
  std::mutex mutex_;  // is held until a job has reached its engine, so that the next choice counts it
  Router router_;
};

}  // namespace anywarp

#include "engine/replicas.h"

#include <algorithm>
#include <future>

#include "runtime/parallel/replica_options.h"

namespace anywarp {
namespace {

// All at once, so that the files are read from the disk only once. The first is loaded by the caller's thread, which
// `progress` expects. When one fails, the others give up.
std::vector<std::unique_ptr<Engine>> open_engines(const fs::path& path, const LoadOptions& whole) {
  const std::vector<LoadOptions> shares = replica_options(whole);
  std::vector<std::unique_ptr<Engine>> engines(shares.size());
  if (shares.size() == 1) {
    engines[0] = std::make_unique<Engine>(path, shares[0]);
    return engines;
  }
  std::mutex mutex;
  std::optional<Error> failure;
  const auto open = [&](size_t index) {
    try {
      LoadOptions options = shares[index];
      options.progress = [&, index](int64_t done, int64_t total) {
        if (index == 0) whole.progress(done, total);
        const std::lock_guard lock(mutex);
        if (failure) throw Error(*failure);
      };
      engines[index] = std::make_unique<Engine>(path, options);
    } catch (...) {
      const Error error = Error::current();
      const std::lock_guard lock(mutex);
      if (!failure) failure = Error(error.status(), "Replica {} of {}: {}", index, shares.size(), error.what());
    }
  };
  std::vector<std::future<void>> others;
  for (size_t index = 1; index < shares.size(); ++index) others.push_back(std::async(std::launch::async, open, index));
  open(0);
  others.clear();  // waits for them
  if (failure) throw Error(*failure);
  return engines;
}

std::vector<Router::Capacity> capacities_of(const std::vector<std::unique_ptr<Engine>>& engines) {
  std::vector<Router::Capacity> capacities;
  for (const std::unique_ptr<Engine>& engine : engines) {
    const Limits& limits = engine->model().limits;
    capacities.push_back({limits.sequences, limits.positions, limits.cache_tokens()});
  }
  return capacities;
}

}  // namespace

Replicas::Replicas(const fs::path& path, const LoadOptions& options)
    : engines_(open_engines(path, options)), router_(capacities_of(engines_)) {}

std::optional<std::string> Replicas::failure() const {
  for (size_t index = 0; index < engines_.size(); ++index) {
    if (const std::optional<std::string> why = engines_[index]->stats().failure)
      return format("Replica {}, on {}: {}", index, engines_[index]->model().device().id(), *why);
  }
  return std::nullopt;
}

Engine& Replicas::choose(std::span<const int32_t> prompt, const std::optional<std::string>& salt) {
  if (const std::optional<std::string> why = failure()) throw Error(Status::kDevice, "{}", *why);
  std::vector<int> loads;
  loads.reserve(engines_.size());
  for (const std::unique_ptr<Engine>& engine : engines_) {
    const Occupancy occupancy = engine->stats().occupancy;
    loads.push_back(occupancy.running + occupancy.waiting);
  }
  return *engines_[router_.choose(loads, prompt, salt.value_or(""), salt.has_value())];
}

std::shared_ptr<Request> Replicas::submit(std::span<const int32_t> prompt, const std::optional<std::string>& salt,
                                          const std::function<Job(Engine&)>& make) {
  const auto give = [&](Engine& engine) {
    std::vector<Job> jobs;
    jobs.push_back(make(engine));
    return engine.submit(std::move(jobs))[0];
  };
  if (engines_.size() == 1) return give(first());
  const std::lock_guard lock(mutex_);
  return give(choose(prompt, salt));
}

Engine& Replicas::idlest(std::span<const int32_t> prompt) {
  if (engines_.size() == 1) return first();
  const std::lock_guard lock(mutex_);
  return choose(prompt, std::nullopt);
}

}  // namespace anywarp

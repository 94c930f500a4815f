#pragma once

#include <future>

#include "runtime/parallel/rank.h"

namespace anywarp {

// Rank 0 of a model, and without MPI the other ranks too, each on a thread.
class Team {
 public:
  Team(const fs::path& path, const LoadOptions& options);
  ~Team() { disband(std::chrono::seconds(2)); }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  Rank& leader() const { return *ranks_->front(); }

 private:
  void disband(std::chrono::duration<double> patience) noexcept;

  // Ranks read each other's memory, so all are kept for as long as one runs.
  const std::shared_ptr<std::vector<std::unique_ptr<Rank>>> ranks_;
  std::vector<std::pair<std::thread, std::future<void>>> followers_;
};

}  // namespace anywarp

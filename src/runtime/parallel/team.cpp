#include "runtime/parallel/team.h"

#include "core/log.h"

namespace anywarp {

Team::Team(const fs::path& path, const LoadOptions& options)
    : ranks_(std::make_shared<std::vector<std::unique_ptr<Rank>>>()) {
  check_options(options);
  if (options.mpi) {
    ranks_->push_back(std::make_unique<Rank>(join_job(*options.mpi, options)));
    require(leader().peers().rank() == 0, "Only rank 0 opens the model. The other ranks follow it.");
  } else {
    for (std::unique_ptr<Peers>& peers : thread_peers(options.ranks()))
      ranks_->push_back(std::make_unique<Rank>(std::move(peers)));
  }
  try {
    followers_.reserve(ranks_->size());
    for (size_t index = 1; index < ranks_->size(); ++index) {
      std::promise<void> ended;
      std::future<void> has_ended = ended.get_future();
      std::thread thread([ranks = ranks_, index, path, options, ended = std::move(ended)]() mutable {
        Rank& rank = *(*ranks)[index];
        try {
          rank.load(path, options);
          rank.follow();
        } catch (...) {
          const Error error = Error::current();
          rank.peers().fail({error.status(), "Rank {}: {}", index, error.what()});
        }
        ended.set_value();
      });
      followers_.emplace_back(std::move(thread), std::move(has_ended));
    }
    leader().load(path, options);
  } catch (...) {
    leader().peers().fail(Error::current());
    disband(std::chrono::duration<double>(leader().peers().timeout()));  // the others may be compiling
    throw;
  }
}

// A thread that is stuck in a driver cannot be stopped, and is left behind with its memory.
void Team::disband(std::chrono::duration<double> patience) noexcept {
  const Peers& peers = leader().peers();
  try {
    if (!peers.failure()) leader().shut_down_others();
  } catch (...) {
    log(LogLevel::kWarning, "{}", Error::current().what());
  }
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (auto& [thread, has_ended] : followers_)
    has_ended.wait_until(deadline) == std::future_status::ready ? thread.join() : thread.detach();
}

}  // namespace anywarp

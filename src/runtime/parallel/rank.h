#pragma once

#include "ops/transfer/collectives.h"
#include "runtime/loaded_model.h"
#include "runtime/parallel/local_rank.h"
#include "runtime/parallel/message.h"

namespace anywarp {

// A rank's share of a model, on its device. Rank 0 leads: it has the scheduler, the embedding and the sampler, and
// tells the others the shape of each step. They follow, and never see a token.
class Rank {
 public:
  explicit Rank(std::unique_ptr<Peers> peers) : peers_(std::move(peers)) {}

  Peers& peers() const { return *peers_; }
  LoadedModel& model() const { return *model_; }

  // All ranks call it together. If one fails, all do.
  void load(const fs::path& path, LoadOptions options);

  // For ranks other than 0: runs rank 0's steps until it shuts them down.
  void follow();

  // For rank 0. send_heartbeat() returns a deadline: while idle, rank 0 must call it again by then.
  void enqueue(const StepInput& input);
  StepResult collect();
  std::chrono::steady_clock::time_point send_heartbeat();
  void shut_down_others();

 private:
  struct Opening;

  static Opening describe_opening(const ModelShare& share, Device& device, const LocalRank& local,
                                  const LoadOptions& options);
  void agree_on_limits();
  void connect(const std::vector<Opening>& openings);
  void watched(const std::function<void()>& work);
  void send(const RankMessage& message);

  const std::unique_ptr<Peers> peers_;
  std::unique_ptr<LoadedModel> model_;
  std::unique_ptr<ops::Collectives> collectives_;  // destroyed before the model, whose device it uses
  std::chrono::steady_clock::time_point last_message_;
};

// The processes of an MPI job, which must be as many as the options ask for.
std::unique_ptr<Peers> join_job(const MpiHandles& handles, const LoadOptions& options);

// Runs a rank other than 0 of such a job: loads its share, and runs steps until rank 0 shuts it down.
void follow_job(const fs::path& path, const LoadOptions& options);

}  // namespace anywarp

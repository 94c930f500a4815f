#pragma once

#include "device/ranks/link.h"
#include "ops/transfer/collectives.h"
#include "runtime/loaded_model.h"
#include "runtime/parallel/local_rank.h"
#include "runtime/parallel/message.h"
#include "runtime/parallel/stage_planner.h"

namespace anywarp {

// A rank's share of a model, on its device. Rank 0 leads: it has the scheduler, the embedding and the sampler, and
// tells the others the shape of each step. They follow, and never see a token.
//
// In a pipeline, consecutive ranks make a stage. The stages' first ranks pass each step round a ring, and each leads
// the other ranks of its stage.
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

  // For rank 0 of a pipeline, in place of enqueue() and collect(). start() returns when the step has left the first
  // stage. finish() waits for the oldest step, whose input it is given again, and draws its tokens.
  struct FinishedStep {
    StepResult result;
    double seconds;  // that all stages together have worked on it
  };
  void start(const StepInput& input) { pass_on(input, {}, 0); }
  FinishedStep finish(const StepInput& input);

 private:
  struct Opening;

  static Opening describe_opening(const ModelShare& share, Device& device, const LocalRank& local,
                                  const LoadOptions& options);
  static void check_openings(std::span<const Opening> openings, const LoadOptions& options, bool logs);
  void take_stage(ModelShare& share, const LoadOptions& options, const StageDevice& own);
  void agree_on_limits();
  void connect(std::span<const Opening> openings);

  Peers& stage_peers() const { return stage_peers_ ? *stage_peers_ : *peers_; }
  void watched(const std::function<void()>& work);
  void send(const RankMessage& message);
  void pass_on(const StepInput& input, std::span<const std::byte> payload, float seconds);
  double keep_in_touch();  // returns the seconds until it must be called again
  Parcel await_parcel();
  void follow_first_rank();

  const std::unique_ptr<Peers> peers_;
  std::unique_ptr<Peers> stage_peers_;  // null unless it is in a pipeline
  std::unique_ptr<LoadedModel> model_;
  std::unique_ptr<ops::Collectives> collectives_;  // destroyed before the model, whose device it uses
  std::unique_ptr<Link> link_;  // of a stage's first rank. Also destroyed before the model, whose memory it sends
  Stopwatch since_message_;
};

// The processes of an MPI job, which must be as many as the options ask for.
std::unique_ptr<Peers> join_job(const MpiHandles& handles, const LoadOptions& options);

// Runs a rank other than 0 of such a job: loads its share, and runs steps until rank 0 shuts it down.
void follow_job(const fs::path& path, const LoadOptions& options);

}  // namespace anywarp

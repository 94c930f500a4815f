#pragma once

#include <deque>

#include "engine/schedule/batch_trimmer.h"
#include "engine/schedule/sequence.h"
#include "engine/speculate/speculator.h"
#include "runtime/step_input.h"

namespace anywarp {

// One step: input.items[i] is the part of sequences[i].
struct StepPlan {
  StepInput input;
  std::vector<std::shared_ptr<Sequence>> sequences;
  int tokens = 0;
  int prompt_tokens = 0;  // from the sequences that had more than one token to compute
  int drafts = 0;
  int resting = 0;  // sequences that could decode, but sit this step out
  bool only_decodes = false;
};

struct Occupancy {
  int running = 0;
  int waiting = 0;
  int held_pages = 0;
  int held_snapshots = 0;
  double cache_usage = 0;   // from 0 to 1
  int64_t preemptions = 0;  // so far
};

// Decides what each step computes: single tokens first, then chunks of prompts, oldest first. When the cache is full
// the youngest sequence is preempted: it loses its pages and is recomputed later. A constrained sequence is skipped
// until its mask arrives. The scheduler touches no device.
//
// A step may be planned before the one ahead of it has completed. Pages and slots are reused without waiting, since
// the device runs steps in order. But a step with drafts is always alone in flight: they follow from the latest
// token, and the next step from how many are accepted. Only steps in which every sequence decodes have drafts.
//
// A pipeline has a step in flight for each stage. Those have different sequences, or consecutive chunks of a prompt, so
// any of them may have drafts.
class Scheduler {
 public:
  explicit Scheduler(const Limits& limits, Speculation speculation = {}, std::optional<BatchTrimmer> trimmer = {});

  void add(std::shared_ptr<Request> request);
  bool idle() const { return waiting_.empty() && running_.empty(); }
  Occupancy occupancy() const;

  // The drafts that were checked so far, and those that were accepted. Any thread may ask.
  int64_t draft_tokens() const { return draft_tokens_; }
  int64_t accepted_tokens() const { return accepted_tokens_; }

  // The plan is empty if nothing can run until a step in flight completes, or until a mask or a cancellation comes.
  // While some sequence decodes, prompts get at most `prompt_tokens`.
  StepPlan plan(int prompt_tokens = INT32_MAX);

  // Plans complete in the order that they were made.
  void complete(const StepPlan& plan, StepResult result);

  // Tells how long a completed plan took, as StepTimes::observe() describes it.
  void observe(const StepPlan& plan, double seconds, StepTimes::Start start);

  // Whether a sequence that drew a token in this completed plan still waits for the mask of its next token.
  static bool awaits_masks(const StepPlan& plan);

  void fail_all(const Error& error);

 private:
  // What a step still has room for.
  struct Budget {
    int tokens;
    int rows;
  };

  void add_texts(const std::shared_ptr<Request>& request);
  void drop_cancelled();
  void make_room();
  void admit();
  int trim(std::vector<std::shared_ptr<Sequence>>& ready);
  bool pipeline_is_full() const;
  void choose_micro_batch(std::vector<std::shared_ptr<Sequence>>& ready) const;
  int pipeline_chunk() const;
  bool pipelined() const { return limits_.stages > 1; }
  // Whether a step with drafts would have to wait for the one in flight.
  bool must_drain() const { return !pipelined() && completed_steps_ < planned_steps_; }
  bool next_page_is_coming(const Sequence& sequence) const;
  int fit(Sequence& sequence, int count);
  Offer offer_of(Sequence& sequence) const;
  std::vector<std::vector<Guess>> choose_drafts(std::span<const std::shared_ptr<Sequence>> ready) const;
  std::optional<ops::BatchItem> advance(Sequence& sequence, Budget budget, std::span<const Guess> drafts,
                                        int drafts_before);
  std::span<const int32_t> verify(Sequence& sequence, const ops::BatchItem& item, std::span<const int32_t> drawn,
                                  std::span<const int32_t> last_tokens);
  void accept(Sequence& sequence, const ops::BatchItem& item, std::span<const int32_t> drawn,
              const TokenLogprobs* logprobs);
  void accept_tokens(Sequence& sequence, const ops::BatchItem& item, std::span<const int32_t> drawn,
                     const TokenLogprobs* logprobs);
  void accept_scores(Sequence& sequence, const ops::BatchItem& item, const TokenLogprobs* logprobs);
  void accept_pooled(Sequence& sequence, const ops::BatchItem& item, std::span<const float> result);
  void commit(Sequence& sequence, const ops::BatchItem& item, size_t computed);
  void vacate(Sequence& sequence);
  void end(Sequence& sequence);

  Limits limits_;
  CacheManager cache_;
  Speculator speculator_;
  std::optional<BatchTrimmer> trimmer_;
  std::vector<int> free_slots_;
  std::deque<std::shared_ptr<Sequence>> waiting_;
  std::vector<std::shared_ptr<Sequence>> running_;  // oldest first
  int64_t preemptions_ = 0;
  int64_t planned_steps_ = 0;
  int64_t completed_steps_ = 0;
  bool verifying_ = false;  // a step with drafts is in flight, and no other may be
  std::atomic<int64_t> draft_tokens_ = 0;
  std::atomic<int64_t> accepted_tokens_ = 0;
};

}  // namespace anywarp

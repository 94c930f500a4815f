#pragma once

#include <deque>
#include <memory>

#include "core/math.h"
#include "engine/cache/page_pool.h"
#include "engine/cache/snapshot_pool.h"
#include "engine/request.h"
#include "ops/batch.h"

namespace anywarp {

struct Limits {
  int sequences = 0;     // that run at once
  int batch_tokens = 0;  // in one step; at least `sequences`
  int logit_rows = 0;    // in one step; at least `sequences`
  int positions = 0;     // of one sequence
  int pages = 0;         // in the cache; enough for `positions`, or for a window and a page
  int window = 0;        // if set, no layer reads more than so many of the latest positions
  int snapshots = 0;     // recurrent states beside those of the running sequences. 0 only if the model has none

  // The most that one sequence holds, however long it grows.
  int held_pages() const {
    return window > 0 ? static_cast<int>(ceil_div(int64_t{window} + batch_tokens, kPageTokens)) + 1
                      : INT32_MAX / kPageTokens;
  }
};

struct Sequence {
  std::shared_ptr<Request> request;
  std::vector<int32_t> tokens;  // the prompt, and as much of the answer as the host has seen
  PagePool::Table table;
  int slot = -1;   // while it runs
  int queued = 0;  // positions that are in the cache, or will be when the steps in flight end
  int unseen = 0;  // tokens that steps in flight will draw
  int scored = 0;  // of the job's scored tokens, those delivered
  int steps_in_flight = 0;
  std::vector<uint32_t> mask;  // for the next token to be drawn
  bool ended = false;

  // Of a recurrent model.
  int state = -1;        // the row that its state is in after `queued` positions: its slot, or a snapshot that it holds
  int fork = 0;          // the position at which it leaves a prefix that others had too, but without a snapshot
  uint64_t passing = 0;  // the prefix of its latest snapshot, if that is of use only until its next

  const Job& job() const { return request->job(); }
  int length() const { return static_cast<int>(tokens.size()) + unseen; }
  bool lacks_mask() const { return job().mask_bits > 0 && mask.empty(); }
  int answered() const { return static_cast<int>(tokens.size() - job().prompt.size()); }
};

// One step: items[i] is the part of sequences[i].
struct StepPlan {
  std::vector<std::shared_ptr<Sequence>> sequences;
  std::vector<ops::BatchItem> items;
  std::vector<std::shared_ptr<Sequence>> admitted;  // these have new slots
  int tokens = 0;
  int prompt_tokens = 0;  // of the items that have several
};

// What a step gave, for each of its logit rows and perhaps some more.
struct StepResult {
  std::span<const int32_t> tokens;
  const TokenLogprobs* logprobs = nullptr;  // valid for the rows that asked
};

struct Occupancy {
  int running = 0;
  int waiting = 0;
  int held_pages = 0;
  int held_snapshots = 0;
  int64_t preemptions = 0;  // so far
};

// Decides what each step computes: single tokens first, then pieces of prompts, oldest first. When the cache is full
// the youngest sequence gives its pages up and is computed again later. A constrained sequence sits steps out until
// its mask has come. The scheduler touches no device.
//
// With a window, a sequence gives up the pages that it has left behind. A recurrent state cannot be rewound, so such a
// model reuses a prefix only as far as a snapshot: a step that ends with a page leaves its state in one, and the next
// step goes on from there. Prompts are cut so that steps end where a later request is likely to part from them.
//
// A step may be planned before the one ahead of it has completed. Pages and slots are reused without waiting, since
// the device runs steps in order.
class Scheduler {
 public:
  explicit Scheduler(const Limits& limits);

  void add(std::shared_ptr<Request> request);
  bool idle() const { return waiting_.empty() && running_.empty(); }
  Occupancy occupancy() const;

  // Without items if nothing can run until a step in flight completes, or until a mask or a cancellation comes.
  // While some sequence decodes, prompts get at most `prompt_tokens`.
  StepPlan plan(int prompt_tokens = INT32_MAX);

  // Plans complete in the order that they were made.
  void complete(const StepPlan& plan, StepResult result);

  // Whether a sequence that drew a token in this completed plan is still without the mask for its next.
  static bool awaits_masks(const StepPlan& plan);

  void fail_all(const Error& error);

 private:
  void drop_cancelled();
  void make_room();
  void admit(StepPlan& plan);
  bool next_page_is_coming(const Sequence& sequence) const;
  void reuse_prefix(Sequence& sequence);
  bool grow(Sequence& sequence);
  void slide(Sequence& sequence, int computed);
  int cut_for_snapshot(const Sequence& sequence, int count) const;
  StateRows move_state(Sequence& sequence, int end);
  void publish(Sequence& sequence, const ops::BatchItem& item);
  ops::BatchItem advance(Sequence& sequence, int token_budget, int row_budget);
  void accept(Sequence& sequence, int32_t token, const TokenLogprobs* logprobs);
  void accept_scores(Sequence& sequence, const ops::BatchItem& item, const TokenLogprobs* logprobs);
  void vacate(Sequence& sequence);
  void end(Sequence& sequence);

  Limits limits_;
  PagePool pages_;
  SnapshotPool snapshots_;
  std::vector<int> states_read_;  // by the last plan, and held until the next, so that its own step spares them
  std::vector<int> free_slots_;
  std::deque<std::shared_ptr<Sequence>> waiting_;
  std::vector<std::shared_ptr<Sequence>> running_;  // oldest first
  int64_t preemptions_ = 0;
};

}  // namespace anywarp

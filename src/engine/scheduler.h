#pragma once

#include <deque>
#include <memory>

#include "engine/page_pool.h"
#include "engine/request.h"
#include "ops/batch.h"

namespace anywarp {

struct Limits {
  int sequences = 0;     // that run at once
  int batch_tokens = 0;  // in one step; at least `sequences`
  int logit_rows = 0;    // in one step; at least `sequences`
  int positions = 0;     // of one sequence
  int pages = 0;         // in the cache; enough for `positions`
};

struct Sequence {
  std::shared_ptr<Request> request;
  std::vector<int32_t> tokens;  // the prompt, and as much of the answer as the host has seen
  PagePool::Table table;
  int slot = -1;   // while it runs
  int queued = 0;  // positions that are in the cache, or will be when the steps in flight end
  int unseen = 0;  // tokens that steps in flight will draw
  int steps_in_flight = 0;
  bool ended = false;

  const Job& job() const { return request->job(); }
  int length() const { return static_cast<int>(tokens.size()) + unseen; }
  int answered() const { return static_cast<int>(tokens.size() - job().prompt.size()); }
};

// One step: items[i] is the part of sequences[i].
struct StepPlan {
  std::vector<std::shared_ptr<Sequence>> sequences;
  std::vector<ops::BatchItem> items;
  std::vector<std::shared_ptr<Sequence>> admitted;  // these have new slots
};

// Decides what each step computes: single tokens first, then pieces of prompts, oldest first. When the cache is full
// the youngest sequence gives its pages up and is computed again later. It touches no device.
//
// A step may be planned before the one ahead of it has completed. Pages and slots are reused without waiting, since
// the device runs steps in order.
class Scheduler {
 public:
  explicit Scheduler(const Limits& limits);

  void add(std::shared_ptr<Request> request);
  bool idle() const { return waiting_.empty() && running_.empty(); }
  int available_pages() const { return pages_.available(); }

  // Without items if nothing can run until a step in flight completes.
  StepPlan plan();

  // `tokens` has one for each of the plan's logit rows. Plans complete in the order that they were made.
  void complete(const StepPlan& plan, std::span<const int32_t> tokens);

  void fail_all(const Error& error);

 private:
  void drop_cancelled();
  void make_room();
  void admit(StepPlan& plan);
  static ops::BatchItem advance(Sequence& sequence, int token_budget, int row_budget);
  void accept(Sequence& sequence, int32_t token);
  void vacate(Sequence& sequence);
  void end(Sequence& sequence);

  Limits limits_;
  PagePool pages_;
  std::vector<int> free_slots_;
  std::deque<std::shared_ptr<Sequence>> waiting_;
  std::vector<std::shared_ptr<Sequence>> running_;  // oldest first
};

}  // namespace anywarp

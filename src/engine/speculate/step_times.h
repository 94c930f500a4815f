#pragma once

#include <cstdint>
#include <deque>
#include <map>

namespace anywarp {

// What drafts add to the time of a decode step, from the steps that were measured. Costs are in plain steps of the same
// number of sequences. Where nothing is known they are guessed low, so that the step gets tried and measured. Old
// measurements expire for the same reason, after longer and longer times.
class StepTimes {
 public:
  // How a step began. Where two can be in flight, one with drafts always waits for the step before it to end.
  enum class Start { kAtOnce, kAfterDrain };

  // `seconds` are counted from the end of the step before, and include drafting. Returns what drafts, or the wait for
  // them, added to this step.
  double observe(int sequences, int drafts, double seconds, Start start);

  // Whether plain steps were measured lately. If not, the next step must be one.
  bool knows_plain(int sequences) const;

  double verify_cost(int sequences, int drafts) const;

  // What a plain step loses if it is not queued while the one before it runs.
  double drain_cost(int sequences) const;

 private:
  // The latest few measurements of one thing. A step may be slow by accident, as when its graph is recorded.
  class Samples {
   public:
    void add(double value, int64_t now);
    bool known() const { return values_.size() > 1; }
    double value() const;  // the lower median
    int64_t age(int64_t now) const { return now - last_; }
    void expire(int64_t now);

   private:
    std::deque<double> values_;
    int64_t count_ = 0;
    int64_t last_ = 0;
  };

  // Of batches of about one size.
  struct Costs {
    int64_t steps = 0;
    Samples plain_seconds;
    Samples drain;
    std::map<int, Samples> per_draft;  // by the size class of the number of drafts
  };

  const Costs& costs_of(int sequences) const;

  std::map<int, Costs> costs_;  // by the size class of the batch
};

}  // namespace anywarp

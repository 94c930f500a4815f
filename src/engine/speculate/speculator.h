#pragma once

#include "engine/speculate/drafter.h"
#include "engine/speculate/step_times.h"

namespace anywarp {

struct Speculation {
  MakeDrafter make_drafter;  // empty: there are no drafts
  int most_drafts = 0;       // of one sequence in a step

  // If set, drafts never take a step from fewer tokens than this to as many: from there on the CPU rounds differently.
  int rounding_changes_at = 0;

  // For tests: steps are taken to cost what is guessed before any measurement, so the drafts do not depend on timing.
  bool untimed = false;
};

// What one sequence of a step could check.
struct Offer {
  std::vector<Guess> guesses;
  float chance = 1;  // that the sequence gets to the point where they start
};

// Decides how many drafts a step checks: as many as give the most tokens in a second, which may be none.
//
// That is a forecast, from times that are noisy and costs that are guessed low until they are tried. So it also keeps
// an account of what drafts did save and cost. While that is in debt, it asks for a larger gain.
class Speculator {
 public:
  explicit Speculator(Speculation settings = {}) : settings_(std::move(settings)) {}

  const Speculation& settings() const { return settings_; }

  // The drafts of a step of that many sequences, at most. `room` is what the step's limits allow.
  int room_for(int sequences, int room) const;

  // The number of guesses to take from each offer. There is an offer for each sequence of the step. With `drains`, a
  // step is in flight, and the device would have to wait for the host after it.
  std::vector<int> choose(std::span<const Offer> offers, int room, bool drains) const;

  // Of the step that is observed next.
  void note_accepted(int drafts) { accepted_ += drafts; }

  // As StepTimes::observe().
  void observe(int sequences, int drafts, double seconds, StepTimes::Start start);

 private:
  Speculation settings_;
  StepTimes times_;
  int accepted_ = 0;
  double saved_ = 0;  // plain steps that drafts have saved lately. Negative if they have lost time
};

}  // namespace anywarp

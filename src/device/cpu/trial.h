// Settings under trial, which ANYWARP_TRIAL varies from token to token.
#pragma once

namespace anywarp::trial {

enum Knob { kAhead, kLead, kWays, kHint, kPace, kDefer, kBands, kDownBands, kGuess, kSum, kKnobs };
alignas(64) inline int knobs[16] = {1, 4096, 0, 0, 0, 1, 0, 1, 4, 0};

}  // namespace anywarp::trial

// Whether a step computes the host's experts where they lie, or streams them to the card.
#pragma once

#include "runtime/placement.h"

namespace anywarp {

enum class StreamChoice { kAuto, kAlways, kNever };

// As ANYWARP_STREAM_EXPERTS says.
StreamChoice stream_choice();

struct Streaming {
  double seconds;    // for all of the host's experts to cross the bus
  int least_tokens;  // of a step for which the CPU would take longer
};

// For a loaded model: pins the host's experts, times the bus and the CPU, and tells its Offload. Nothing if the model
// cannot stream.
std::optional<Streaming> start_streaming(PlacedModel& model, const ModelConfig& config);

}  // namespace anywarp

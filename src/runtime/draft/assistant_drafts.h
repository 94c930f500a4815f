#pragma once

#include "models/assistant.h"
#include "runtime/draft/draft_network.h"

namespace anywarp {

// `pipeline` is that of the model that it drafts for.
std::unique_ptr<DraftNetwork> make_assistant_drafts(const Assistant& assistant, const Pipeline& pipeline);

}  // namespace anywarp

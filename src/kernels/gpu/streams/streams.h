// The kernels of kernels/shared/streams.h.
#include "kernels/gpu/team.h"
#include "kernels/shared/streams.h"

namespace anywarp {

AW_KERNEL streams_normalize(const streams::Arguments args) { streams::normalize(args, begin_team()); }
AW_KERNEL streams_activate(const streams::Arguments args) { streams::activate(args, begin_team()); }
AW_KERNEL streams_gated_mean(const streams::Arguments args) { streams::gated_mean(args, begin_team()); }
AW_KERNEL streams_weighted_sum(const streams::Arguments args) { streams::weighted_sum(args, begin_team()); }
AW_KERNEL streams_add(const streams::Arguments args) { streams::add(args, begin_team()); }

}  // namespace anywarp

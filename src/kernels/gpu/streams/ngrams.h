// The kernels of kernels/shared/ngrams.h. Constants: Element.
#include "kernels/gpu/team.h"
#include "kernels/shared/ngrams.h"

namespace anywarp {

AW_KERNEL ngrams_resolve(const ngrams::TokenArguments args) { ngrams::resolve_tokens(args, begin_team()); }
AW_KERNEL ngrams_keep(const ngrams::TokenArguments args) { ngrams::keep_tokens(args, begin_team()); }
AW_KERNEL ngrams_recall(const ngrams::TokenArguments args) { ngrams::recall_tokens(args, begin_team()); }
AW_KERNEL ngrams_gate(const ngrams::InjectArguments args) { ngrams::add_gated_values(args, begin_team()); }
AW_KERNEL ngrams_convolve(const ngrams::InjectArguments args) { ngrams::add_convolution(args, begin_team()); }

}  // namespace anywarp

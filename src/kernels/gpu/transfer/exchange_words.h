// Two runs of words change places.
#include "kernels/shared/exchange.h"

namespace anywarp {

AW_KERNEL exchange_words(const WordExchangeArguments args) {
  begin_kernel();
  const int index = block_x() * kThreads + thread_index();
  if (index >= args.words) return;
  const u32 word = args.a[index];
  args.a[index] = args.b[index];
  args.b[index] = word;
}

}  // namespace anywarp

#include "device/ranks/link.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace anywarp {

// Waking a thread costs as much as a small model's layer, so this spins first.
std::optional<Parcel> Link::receive(double seconds) {
  constexpr double kSpinSeconds = 500e-6;
  const double longest_gap = 1.25 * peers_.heartbeat_seconds();  // a job that was suspended as a whole has not stalled
  for (const Stopwatch clock;;) {
    peers_.check();
    std::optional<Parcel> parcel = take();
    const double gap = std::exchange(since_check_, {}).seconds();
    silence_ = heard() || parcel ? 0 : silence_ + std::min(gap, longest_gap);
    if (silence_ >= peers_.timeout()) {
      peers_.fail(peers_.timed_out(format("rank {}", previous_)));
      peers_.check();
    }
    const double waited = clock.seconds();
    if (parcel || waited >= seconds) return parcel;
    waited < kSpinSeconds ? std::this_thread::yield() : pause(waited);
  }
}

}  // namespace anywarp

#include "device/ranks/peers.h"

#include <algorithm>
#include <charconv>
#include <future>
#include <thread>

#include "core/system.h"

namespace anywarp {
namespace {

double rank_timeout() {
  const std::string text = environment("ANYWARP_RANK_TIMEOUT").value_or("60");
  double seconds = 0;
  const std::from_chars_result parsed = std::from_chars(text.data(), text.data() + text.size(), seconds);
  require(parsed.ptr == text.data() + text.size() && seconds >= 1 && seconds <= 86400,
          "ANYWARP_RANK_TIMEOUT is '{}'. Give a number of seconds from 1 to 86400.", text);
  return seconds;
}

struct WorkReport {
  bool finished = false;
  Status status = Status::kOk;
  char message[2000] = {};
};

}  // namespace

Peers::Peers(int rank, int size, std::shared_ptr<Failure> failure, int first)
    : rank_(rank), size_(size), first_(first), timeout_(rank_timeout()), failure_(std::move(failure)) {}

void Peers::fail(const Error& error) {
  const std::lock_guard lock(failure_->mutex);
  if (!failure_->error) failure_->error = error;
  failure_->happened = true;
}

std::optional<Error> Peers::failure() const {
  const std::lock_guard lock(failure_->mutex);
  return failure_->error;
}

void Peers::check() const {
  if (failure_->happened) throw Error(failure().value());
}

Error Peers::timed_out(std::string_view what) const {
  return {Status::kDevice,
          "Rank {} waited {} s for {}. A rank has died or stalled: check its machine and its card. If it is only "
          "slow, raise ANYWARP_RANK_TIMEOUT.",
          first_ + rank_, timeout_, what};
}

// A decode step has two waits of microseconds in each layer, so this spins first. Then it sleeps for a small part of
// what it has waited.
void Peers::await(const std::function<bool()>& ready, const std::function<std::string()>& late) {
  constexpr double kSpinSeconds = 2e-3;
  constexpr double kLongestSleep = 1e-3;
  constexpr double kLongestGap = 0.25;  // a job that was suspended as a whole has not stalled
  const Stopwatch clock;
  for (double waited = 0, before = 0; waited < timeout_;) {
    for (int i = 0; i < (waited < kSpinSeconds ? 32 : 1); ++i) {
      if (ready()) return;
    }
    check();
    if (waited < kSpinSeconds) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::duration<double>(std::min(waited / 64, kLongestSleep)));
    }
    const double now = clock.seconds();
    waited += std::min(now - before, kLongestGap);
    before = now;
  }
  fail(timed_out(late()));
  check();
}

// Another thread tells the others how the work stands, and so shows that this rank lives.
void Peers::together(const std::function<void()>& work) {
  std::promise<WorkReport> outcome;
  auto reporting = std::async(std::launch::async, [this, own = outcome.get_future().share()] {
    for (;;) {
      const bool finished = own.wait_for(std::chrono::milliseconds(100)) == std::future_status::ready;
      const std::vector<WorkReport> reports = exchange(finished ? own.get() : WorkReport{});
      for (int rank = 0; rank < size_; ++rank) {
        const WorkReport& report = reports[rank];
        if (report.status != Status::kOk) fail({report.status, "Rank {}: {}", first_ + rank, report.message});
      }
      check();
      if (std::ranges::all_of(reports, &WorkReport::finished)) return;
    }
  });
  try {
    work();
  } catch (...) {
    const Error error = Error::current();
    WorkReport report{.finished = true, .status = error.status()};
    std::string_view(error.what()).copy(report.message, sizeof report.message - 1);
    outcome.set_value(report);
    reporting.wait();
    throw;
  }
  outcome.set_value({.finished = true});
  reporting.get();
}

}  // namespace anywarp

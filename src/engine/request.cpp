#include "engine/request.h"

#include <algorithm>

namespace anywarp {

template <class Ready>
bool Request::await(std::unique_lock<std::mutex>& lock, int timeout_ms, const Ready& ready) {
  if (timeout_ms >= 0) return changed_.wait_for(lock, std::chrono::milliseconds(timeout_ms), ready);
  changed_.wait(lock, ready);
  return true;
}

Request::News Request::read(std::span<int32_t> tokens, int timeout_ms) {
  std::unique_lock lock(mutex_);
  await(lock, timeout_ms, [this] { return taken_ < tokens_.size() || ended(); });
  if (error_ && taken_ == tokens_.size()) throw Error(*error_);
  const size_t count = std::min(tokens.size(), tokens_.size() - taken_);
  std::copy_n(tokens_.data() + taken_, count, tokens.begin());
  taken_ += count;
  return {count, taken_ == tokens_.size() ? finish_ : Finish::kNone};
}

bool Request::wait(int timeout_ms) {
  std::unique_lock lock(mutex_);
  const bool over = await(lock, timeout_ms, [this] { return ended(); });
  if (error_) throw Error(*error_);
  return over;
}

void Request::deliver(std::optional<int32_t> token, Finish finish) {
  const std::lock_guard lock(mutex_);
  end_time_ = Clock::now();
  if (tokens_.empty()) first_token_time_ = end_time_;
  if (token) tokens_.push_back(*token);
  finish_ = finish;
  changed_.notify_all();
}

void Request::fail(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (!ended()) error_ = error;
  changed_.notify_all();
}

}  // namespace anywarp

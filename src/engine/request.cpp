#include "engine/request.h"

#include <algorithm>

#include "ops/batch.h"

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

void Request::logprobs(size_t first, std::span<TokenLogprobs> out) {
  const std::lock_guard lock(mutex_);
  require(job_.alternatives >= 0, "The request did not ask for logprobs. Set `logprobs` in its sampling.");
  require(first <= logprobs_.size() && out.size() <= logprobs_.size() - first,
          "The logprobs of {} tokens from {} on were asked for, but only {} tokens have come.", out.size(), first,
          logprobs_.size());
  std::copy_n(logprobs_.data() + first, out.size(), out.begin());
}

void Request::pooled(std::span<float> out) {
  const std::lock_guard lock(mutex_);
  require(job_.output == Job::Output::kPooled, "The request gives tokens, not embeddings or scores.");
  require(pooled_texts_ == job_.texts.size(),
          "Only {} of the request's {} texts are done. Read it until it has finished.", pooled_texts_,
          job_.texts.size());
  require(out.size() == pooled_.size(), "There is room for {} values, but the request has {}.", out.size(),
          pooled_.size());
  std::ranges::copy(pooled_, out.begin());
}

void Request::allow(std::span<const uint32_t> mask) {
  require(job_.mask_bits > 0, "The request takes no masks. Set `constrained` in its sampling.");
  require(std::ssize(mask) == ops::mask_words(job_.mask_bits), "The mask has {} words, but {} tokens need {}.",
          mask.size(), job_.mask_bits, ops::mask_words(job_.mask_bits));
  std::vector<uint32_t> bits(mask.begin(), mask.end());
  bits.back() &= ~0U >> (std::ssize(bits) * 32 - job_.mask_bits);
  require(std::ranges::any_of(bits, std::identity()), "The mask allows no token. Allow one, or cancel the request.");
  {
    const std::lock_guard lock(mutex_);
    if (!ended()) masks_.push_back(std::move(bits));
  }
  wake_signal_->ring();
}

void Request::watch(std::shared_ptr<Watcher> watcher, uint64_t tag) {
  const std::lock_guard lock(mutex_);
  watcher_ = std::move(watcher);
  tag_ = tag;
  if (taken_ < tokens_.size() || ended()) announce();
}

void Request::cancel() {
  if (!cancelled_.exchange(true)) wake_signal_->ring();
}

std::vector<uint32_t> Request::take_mask() {
  const std::lock_guard lock(mutex_);
  if (masks_.empty()) return {};
  std::vector<uint32_t> mask = std::move(masks_.front());
  masks_.pop_front();
  return mask;
}

void Request::deliver(std::optional<int32_t> token, Finish finish, const TokenLogprobs* logprobs) {
  const std::lock_guard lock(mutex_);
  end_time_ = Clock::now();
  if (tokens_.empty()) first_token_time_ = end_time_;
  if (token) tokens_.push_back(*token);
  if (logprobs != nullptr) logprobs_.push_back(*logprobs);
  finish_ = finish;
  announce();
}

void Request::deliver_pooled(int text, std::span<const float> result) {
  const std::lock_guard lock(mutex_);
  std::ranges::copy(result, pooled_.data() + text * result.size());
  if (++pooled_texts_ < job_.texts.size()) return;
  first_token_time_ = end_time_ = Clock::now();
  finish_ = Finish::kLength;
  announce();
}

void Request::fail(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (!ended()) error_ = error;
  announce();
}

void Request::announce() {
  changed_.notify_all();
  if (watcher_) watcher_->notify(tag_);
}

}  // namespace anywarp

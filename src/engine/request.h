#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "core/error.h"
#include "engine/prompt_images.h"
#include "engine/wake_signal.h"
#include "engine/watcher.h"
#include "kernels/shared/logprobs.h"

namespace anywarp {

// The values of aw_finish.
enum class Finish { kNone, kStop, kLength, kCancelled };

// What a request asks for, checked and resolved.
struct Job {
  enum class Output {
    kTokens,  // an answer, drawn token by token
    kScores,  // each of `scored`, with its logprobs as the token after that position of the prompt
    kLogits,  // of every token of the prompt, in `logits`
    kPooled,  // an embedding or a score for each of `texts`
  };

  // A part of `prompt`.
  struct Text {
    size_t first;
    int count;
    int document_tokens;  // as in ops::BatchItem
  };

  Output output = Output::kTokens;
  std::vector<int32_t> prompt;
  SamplingRow sampling{.top_p = 1, .repetition_penalty = 1};
  int max_tokens = 1;
  std::vector<int32_t> stop_tokens;
  std::vector<LogitBias> biases;  // by rising token
  int min_tokens = 0;
  std::vector<LogitBias> early_biases;  // for the first `min_tokens` tokens: they also ban the stop tokens
  int alternatives = -1;                // reported beside each token's logprob; -1: no logprobs
  int mask_bits = 0;                    // the vocabulary's size if each token waits for a mask, else 0
  std::string cache_salt;               // requests share prefixes only if it is equal
  bool reuse_prefix = true;
  bool lockstep = false;  // decodes only while no prompt is left to run, so that a batch can be timed
  // For timing: each step checks so many drafts, whatever they cost, and keeps none. Otherwise the engine chooses.
  std::optional<int> timed_drafts;

  float* logits = nullptr;  // [prompt, vocabulary]
  int singly_from = 0;      // with kLogits, the tokens from this one on run one at a time
  std::vector<int32_t> scored;
  PromptImages images;

  std::vector<Text> texts;
  int pooled_width = 0;  // the results of one text
  bool whole = false;    // a text must be computed in one step

  bool generates() const { return output == Output::kTokens; }
};

// The channel between the engine's thread and whoever submitted a job.
class Request {
 public:
  using Clock = std::chrono::steady_clock;

  struct News {
    size_t count = 0;
    Finish finish = Finish::kNone;
  };

  explicit Request(Job job, std::shared_ptr<WakeSignal> wake_signal = std::make_shared<WakeSignal>())
      : job_(std::move(job)), wake_signal_(std::move(wake_signal)) {}

  const Job& job() const { return job_; }

  // ---- The submitter's side ----

  // Waits for tokens or the end; negative `timeout_ms` is no limit. Throws the request's error after its last token.
  News read(std::span<int32_t> tokens, int timeout_ms);
  // True once it has ended. Throws its error.
  bool wait(int timeout_ms);
  // Of the tokens from `first` on, which have been delivered.
  void logprobs(size_t first, std::span<TokenLogprobs> out);
  // Queues the mask of the next token that has none.
  void allow(std::span<const uint32_t> mask);
  // The watcher hears `tag` of any news that is unread now, and of all that follows.
  void watch(std::shared_ptr<Watcher> watcher, uint64_t tag);
  void cancel();
  // Of a pooling job that has finished: [texts, pooled_width].
  void pooled(std::span<float> out);
  int cached_tokens() const { return cached_tokens_; }
  Clock::time_point first_token_time() const { return first_token_time_; }  // both are valid after wait()
  Clock::time_point end_time() const { return end_time_; }

  // ---- The engine's side ----

  bool cancelled() const { return cancelled_; }
  void set_cached_tokens(int tokens) { cached_tokens_ = tokens; }
  std::vector<uint32_t> take_mask();  // empty if none has come
  void deliver(std::optional<int32_t> token, Finish finish, const TokenLogprobs* logprobs = nullptr);
  void deliver_pooled(int text, std::span<const float> result);  // the last one ends the request
  void fail(const Error& error);

 private:
  template <class Ready>
  bool await(std::unique_lock<std::mutex>& lock, int timeout_ms, const Ready& ready);
  bool ended() const { return finish_ != Finish::kNone || error_; }
  void announce();

  const Job job_;
  const std::shared_ptr<WakeSignal> wake_signal_;
  std::atomic<bool> cancelled_ = false;
  std::atomic<int> cached_tokens_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<int32_t> tokens_;
  std::vector<TokenLogprobs> logprobs_;
  std::vector<float> pooled_ = std::vector<float>(job_.texts.size() * job_.pooled_width);
  size_t pooled_texts_ = 0;
  size_t taken_ = 0;
  std::deque<std::vector<uint32_t>> masks_;
  std::shared_ptr<Watcher> watcher_;
  uint64_t tag_ = 0;
  Finish finish_ = Finish::kNone;
  std::optional<Error> error_;
  Clock::time_point first_token_time_;
  Clock::time_point end_time_;
};

}  // namespace anywarp

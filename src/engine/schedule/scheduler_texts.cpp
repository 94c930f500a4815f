// The scheduler's part for embedders and rerankers. Each text of a job is a sequence of its own.
#include <algorithm>
#include <cmath>

#include "engine/schedule/scheduler.h"

namespace anywarp {

// Fair queueing by tokens: a job's texts are spread among those that wait. So one query does not wait for a whole
// collection, and the collection still advances.
void Scheduler::add_texts(const std::shared_ptr<Request>& request) {
  const Job& job = request->job();
  const auto earlier = std::ssize(waiting_);
  int64_t turn = waiting_.empty() ? 0 : waiting_.front()->turn;
  for (int index = 0; const Job::Text& text : job.texts) {
    const auto tokens = std::span(job.prompt).subspan(text.first, text.count);
    turn += text.count;
    waiting_.push_back(std::make_shared<Sequence>(
        Sequence{.request = request, .tokens = {tokens.begin(), tokens.end()}, .text = index++, .turn = turn}));
  }
  std::ranges::inplace_merge(waiting_, waiting_.begin() + earlier, {}, &Sequence::turn);
}

// `result` is empty until the text's last chunk.
void Scheduler::accept_pooled(Sequence& sequence, const ops::BatchItem& item, std::span<const float> result) {
  if (!std::ranges::all_of(result, [](float value) { return std::isfinite(value); })) {
    end(sequence);
    return sequence.request->fail({Status::kNumeric,
                                   "The result of text {} is not finite. In float16, use --dtype bfloat16, which has "
                                   "more range. Otherwise the weights are damaged: download them again.",
                                   sequence.text});
  }
  commit(sequence, item, item.cached + item.tokens.size());
  if (result.empty()) return;
  end(sequence);
  sequence.request->deliver_pooled(sequence.text, result);
}

}  // namespace anywarp

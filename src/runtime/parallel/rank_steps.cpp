// What a rank does once its share is loaded.
#include "device/ranks/communicator.h"
#include "runtime/parallel/rank.h"

namespace anywarp {

// A card may hang, so the next stage times a step on one. The host's work always ends, however long it takes.
void Rank::watched(const std::function<void()>& work) {
  if (link_ && model_->runner.depth() > 1) link_->vouch(false);
  Communicator* const library = collectives_ ? collectives_->library() : nullptr;
  library != nullptr ? library->watched(work) : work();
  if (link_) link_->vouch(true);
}

void Rank::send(const RankMessage& message) {
  if (Peers& stage = stage_peers(); stage.size() > 1) {
    std::vector<int32_t> words = message.encode();
    stage.broadcast(words);
    if (!message.has_work()) stage.exchange(0);  // a broadcast alone may succeed with nobody listening
  }
  since_message_ = {};
}

void Rank::enqueue(const StepInput& input) {
  watched([&] {
    const bool replayed = model_->runner.replays(input);
    send({RankMessage::kStep, replayed, input.items});
    model_->runner.enqueue(input, replayed);
  });
}

StepResult Rank::collect() {
  StepResult result;
  watched([&] { result = model_->runner.collect(); });
  return result;
}

void Rank::pass_on(const StepInput& input, std::span<const std::byte> payload, float seconds) {
  const Stopwatch clock;
  RankMessage message{RankMessage::kLayers, model_->runner.replays(input), input.items};
  watched([&] {
    send(message);
    payload = model_->runner.run_layers(input, message.replayed, payload);
  });
  message.seconds = seconds + static_cast<float>(clock.seconds());
  link_->send({message.encode(), payload});
}

Rank::FinishedStep Rank::finish(const StepInput& input) {
  const Parcel parcel = await_parcel();
  const Stopwatch clock;
  watched([&] {
    const bool replayed = model_->runner.replays(input);
    send({RankMessage::kHead, replayed, input.items});
    model_->runner.enqueue_head(input, replayed, parcel.payload);
  });
  const StepResult result = collect();
  return {result, RankMessage::decode(parcel.words).seconds + clock.seconds()};
}

double Rank::keep_in_touch() {
  const double interval = peers_->heartbeat_seconds();
  if (since_message_.seconds() >= interval) send({RankMessage::kHeartbeat});
  return interval - since_message_.seconds();
}

Parcel Rank::await_parcel() {
  for (;;) {
    if (std::optional<Parcel> parcel = link_->receive(keep_in_touch())) return std::move(*parcel);
  }
}

std::chrono::steady_clock::time_point Rank::send_heartbeat() {
  if (link_) link_->receive(0);  // no step is in flight, so this only checks on the last stage
  const std::chrono::duration<double> left(keep_in_touch());
  return std::chrono::steady_clock::now() + std::chrono::ceil<std::chrono::microseconds>(left);
}

// The end goes round the ring behind the steps that are still in flight.
void Rank::shut_down_others() {
  if (link_) {
    link_->close();
    while (!await_parcel().words.empty()) {
    }
  }
  send({RankMessage::kShutdown});
}

void Rank::follow() {
  if (!link_) return follow_first_rank();
  for (Parcel parcel = await_parcel(); !parcel.words.empty(); parcel = await_parcel()) {
    RankMessage message = RankMessage::decode(parcel.words);
    pass_on({std::move(message.items)}, parcel.payload, message.seconds);
  }
  send({RankMessage::kShutdown});
  link_->close();
}

// As on rank 0, one whole step stays in flight while the next is awaited. The parts of a pipeline's steps do not.
void Rank::follow_first_rank() {
  Runner& runner = model_->runner;
  std::vector<int32_t> words;
  for (int in_flight = 0;;) {
    stage_peers().broadcast(words);
    RankMessage message = RankMessage::decode(words);
    const StepInput input{std::move(message.items)};
    if (message.kind == RankMessage::kLayers) {
      watched([&] { runner.run_layers(input, message.replayed, {}); });
    } else if (message.has_work()) {
      watched([&] {
        message.kind == RankMessage::kHead ? runner.enqueue_head(input, message.replayed, {})
                                           : runner.enqueue(input, message.replayed);
      });
      ++in_flight;
    }
    for (; in_flight > (message.kind == RankMessage::kStep ? 1 : 0); --in_flight) collect();
    if (!message.has_work()) stage_peers().exchange(0);
    if (message.kind == RankMessage::kShutdown) return;
  }
}

}  // namespace anywarp

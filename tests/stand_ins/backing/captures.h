// What a driver forbids while a stream is being captured, as ROCm's hip_internal.hpp has it.
#pragma once

#include <map>
#include <thread>

#include "backing/settings.h"

namespace stand_in {

class Captures {
 public:
  enum Mode { kGlobal, kThreadLocal, kRelaxed };

  void begin(void* stream, int mode) { open_[stream] = {.thread = std::this_thread::get_id(), .mode = mode}; }

  // False if a forbidden call has spoiled it.
  bool end(void* stream) {
    const auto capture = open_.extract(stream);
    return capture.empty() || !capture.mapped().spoiled;
  }

  // For a call that waits, allocates or frees. A global capture forbids it in every thread of the process, whatever
  // the card, and a thread-local one in its own.
  void check(const std::string& call) {
    for (auto& [stream, capture] : open_) {
      const bool own = capture.thread == std::this_thread::get_id();
      if (capture.mode == kRelaxed || (capture.mode == kThreadLocal && !own)) continue;
      capture.spoiled = true;
      throw Refusal(kRefusedInCapture, call + " while a stream is being captured");
    }
  }

 private:
  struct Capture {
    std::thread::id thread;
    int mode = kGlobal;
    bool spoiled = false;
  };

  std::map<void*, Capture> open_;  // by stream
};

}  // namespace stand_in

#pragma once

#include <utility>

#include "device/gpu/driver.h"

namespace anywarp {

// A step that is being recorded: graphs of launches, with host callbacks between them.
class Recording {
 public:
  explicit Recording(Driver& driver) : driver_(driver) {}
  ~Recording() {
    if (open_) driver_.abandon_recording();
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  // To be called before anything is queued. A graph starts only then, so none is empty.
  void open() {
    if (!open_) driver_.begin_recording();
    open_ = true;
  }

  void add_host_callback(std::function<void()> work) {
    close();
    parts_.push_back(std::move(work));
  }

  // Returns a function that replays all the parts in order.
  Driver::Graph finish() {
    close();
    return [parts = std::move(parts_)] {
      for (const std::function<void()>& part : parts) part();
    };
  }

 private:
  void close() {
    if (std::exchange(open_, false)) parts_.push_back(driver_.end_recording());
  }

  Driver& driver_;
  bool open_ = false;
  std::vector<std::function<void()>> parts_;
};

}  // namespace anywarp

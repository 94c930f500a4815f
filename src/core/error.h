#pragma once

#include <exception>
#include <stdexcept>

#include "core/format.h"

namespace anywarp {

// The values of aw_status.
enum class Status {
  kOk,
  kInvalidArgument,
  kBadModel,
  kUnsupported,
  kOutOfMemory,
  kDevice,
  kNumeric,
  kCancelled,
  kInternal
};

// The one exception type. Its message names the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  template <class... Values>
  Error(Status status, std::string_view pattern, const Values&... values)
      : std::runtime_error(format(pattern, values...)), status_(status) {}

  // Whatever is being handled, as an Error. Call it inside a catch block.
  static Error current();

  Status status() const { return status_; }

 private:
  Status status_;
};

// Rejects a caller's argument.
template <class... Values>
void require(bool holds, std::string_view pattern, const Values&... values) {
  if (!holds) throw Error(Status::kInvalidArgument, pattern, values...);
}

}  // namespace anywarp

#include "core/log.h"

#include <mutex>

namespace anywarp {
namespace {

struct Logger {
  std::mutex mutex;
  LogSink sink;
  LogLevel least = LogLevel::kWarning;
};

// Never destroyed: a model that is still open may log while the process exits.
Logger& logger() {
  static auto* const instance = new Logger;
  return *instance;
}

}  // namespace

void set_log_sink(LogSink sink, LogLevel least) {
  const std::lock_guard lock(logger().mutex);
  logger().sink = std::move(sink);
  logger().least = least;
}

void write_log(LogLevel level, const std::string& message) {
  const std::lock_guard lock(logger().mutex);
  if (logger().sink && level >= logger().least) logger().sink(level, message);
}

}  // namespace anywarp

#pragma once

#include <functional>

#include "core/format.h"

namespace anywarp {

enum class LogLevel { kDebug, kInfo, kWarning };

// The library never prints: messages of `least` and above go to the sink, one at a time, or nowhere.
using LogSink = std::function<void(LogLevel, const std::string&)>;
void set_log_sink(LogSink sink, LogLevel least);
void write_log(LogLevel level, const std::string& message);

template <class... Values>
void log(LogLevel level, std::string_view pattern, const Values&... values) {
  write_log(level, format(pattern, values...));
}

}  // namespace anywarp

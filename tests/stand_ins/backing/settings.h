// How a test steers the stand-ins, and hears from them.
#pragma once

#include <stdexcept>
#include <string>

#define STAND_IN_API __attribute__((visibility("default")))
#define STAND_IN_EXPORT extern "C" STAND_IN_API

namespace stand_in {

// The variable STAND_IN_<name>, or `usual`. docs/simulator.md lists them.
STAND_IN_API std::string setting(const std::string& name, const std::string& usual = "");

// Appends a line to the file that STAND_IN_LOG names.
STAND_IN_API void note(const std::string& event);

// What the real thing would not accept. The status is CUDA's number, which all these drivers share.
struct STAND_IN_API Refusal : std::runtime_error {
  Refusal(int number, const std::string& reason) : std::runtime_error(reason), status(number) {}
  int status;
};

enum Status : int {
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kNoBinary = 209,
  kInvalidHandle = 400,
  kLaunchFailed = 719,
  kNotSupported = 801,
  kRefusedInCapture = 900,
  kCaptureSpoiled = 901
};

inline void insist(bool holds, int status, const std::string& reason) {
  if (!holds) throw Refusal(status, reason);
}

}  // namespace stand_in

#pragma once

#include <optional>
#include <string>

#include "numbers.h"

namespace amd_emulator {

struct Atomic {
  int bytes = 4;
  // Gives the new value. Only compare-and-swap has a `compared`.
  u64 (*update)(u64 old, u64 given, u64 compared) = nullptr;
  bool compares = false;
};

// By the operation and its type, in any generation's words: "add_u32", "smin_x2", "cmpswap".
std::optional<Atomic> find_atomic(const std::string& name);

}  // namespace amd_emulator

#pragma once

#include <cstdint>

namespace anywarp {

// What the generator SplitMix64 gives after so many steps from `seed`. Its first output is that of one step.
constexpr uint64_t split_mix64(uint64_t seed, uint64_t steps) {
  uint64_t bits = seed + steps * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

}  // namespace anywarp

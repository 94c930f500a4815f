// Where each lane of a memory instruction points. Every access is checked.
#pragma once

#include "wave.h"

namespace amd_emulator {

// The last word of the buffer descriptor that a kernel is given for its scratch. No other buffer is known.
constexpr u32 kScratchDescriptorMark = 0x5c4a7c40;

struct Address {
  // kFlat tells by the address. kBuffer is how gfx10 and most of gfx9 reach scratch.
  enum Space { kLds, kGlobal, kFlat, kScratch, kBuffer };

  Space space = kLds;
  Operand vector;  // each lane's part, or off
  Operand scalar;  // the wave's part, or off
  i64 offset = 0;
  int descriptor = 0;  // the first register of a buffer's

  // Sets the pointers of the active lanes.
  void locate(Wave& wave, int bytes, std::array<std::byte*, kMaxLanes>& pointers) const;
};

}  // namespace amd_emulator

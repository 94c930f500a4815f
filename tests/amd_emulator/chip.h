#pragma once

#include <string>

#include "fault.h"

namespace amd_emulator {

// What differs between targets, beyond the instructions that the compiler chooses for them.
struct Chip {
  std::string name;
  int generation = 9;  // 9 is GCN and CDNA; 10 to 12 are RDNA
  int lanes = 64;
  bool packs_thread_indices = false;  // x, y and z share v0
  bool flushes_in_products = false;   // matrix and dot instructions take subnormal 16-bit inputs as zero

  static Chip named(const std::string& name) {
    for (const Chip& chip :
         {Chip{"gfx906"}, Chip{"gfx908"}, Chip{"gfx90a", 9, 64, true, true}, Chip{"gfx942", 9, 64, true},
          Chip{"gfx1030", 10, 32}, Chip{"gfx1100", 11, 32, true}, Chip{"gfx1201", 12, 32, true}}) {
      if (chip.name == name) return chip;
    }
    throw Fault("'" + name + "' is not gfx906, gfx908, gfx90a, gfx942, gfx1030, gfx1100 or gfx1201");
  }
};

}  // namespace amd_emulator

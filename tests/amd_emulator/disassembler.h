#pragma once

#include <span>
#include <string>

#include "chip.h"
#include "numbers.h"

namespace amd_emulator {

// AMD's own disassembler, from the libamd_comgr below ROCM_PATH. It spares the emulator a decoder for each target.
class Disassembler {
 public:
  struct Line {
    std::string text;
    u64 bytes = 0;
  };

  explicit Disassembler(const Chip& chip);

  // The instruction at the start of `code`.
  Line read(std::span<const std::byte> code) const;

 private:
  u64 info_ = 0;
  int (*disassemble_)(u64 info, u64 address, void* user_data, u64* size) = nullptr;
};

}  // namespace amd_emulator

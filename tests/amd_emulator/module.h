#pragma once

#include <memory>

#include "code_object.h"
#include "disassembler.h"
#include "wave.h"

namespace amd_emulator {

// A loaded code object. An instruction is disassembled and decoded when a wave first reaches it.
class Module {
 public:
  Module(const std::byte* file, const Chip& chip, const Disassembler& disassembler);

  CodeObject& object() { return object_; }
  u64 start() const { return Allocations::address_of(object_.image.data()); }

  // Runs the wave to its next barrier, or to its end. A Fault names the instruction.
  void run(Wave& wave);

 private:
  struct Decoded {
    Step step;
    u64 bytes = 0;
  };

  Disassembler::Line line_at(u64 offset) const;

  CodeObject object_;
  const Chip& chip_;
  const Disassembler& disassembler_;
  std::vector<Decoded> decoded_;  // one for each word of the image
};

}  // namespace amd_emulator

#include "module.h"

#include "decode.h"

namespace amd_emulator {

Module::Module(const std::byte* file, const Chip& chip, const Disassembler& disassembler)
    : object_(file), chip_(chip), disassembler_(disassembler), decoded_(object_.image.size() / 4) {
  if (object_.target != chip.name) throw Fault("the code object is for " + object_.target + ", not " + chip.name);
}

Disassembler::Line Module::line_at(u64 offset) const {
  return disassembler_.read(std::span(object_.image).subspan(offset));
}

void Module::run(Wave& wave) {
  // Nothing else runs meanwhile, so a wave that spins until another writes would spin for ever.
  constexpr int kMaxSteps = 100'000'000;
  wave.state = Wave::kRunning;
  for (int steps = 0; wave.state == Wave::kRunning; ++steps) {
    const u64 offset = wave.pc - start();
    if (offset / 4 >= decoded_.size()) throw Fault("a jump out of the code object");
    try {
      if (steps == kMaxSteps) throw Fault("a wave reaches neither a barrier nor its end");
      Decoded& instruction = decoded_[offset / 4];
      if (instruction.bytes == 0) {
        const Disassembler::Line line = line_at(offset);
        instruction = {decode(line.text, chip_), line.bytes};
      }
      wave.pc += instruction.bytes;
      instruction.step(wave);
    } catch (const std::exception& error) {
      throw Fault(std::string(error.what()) + ", at `" + line_at(offset).text + "`");
    }
  }
}

}  // namespace amd_emulator

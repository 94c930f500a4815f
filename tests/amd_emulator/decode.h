// Gives the text of an instruction its meaning.
#pragma once

#include "wave.h"

namespace amd_emulator {

// Faults on an instruction, a form or a modifier that is not known.
Step decode(const std::string& text, const Chip& chip);

// Each of these has a file, and gives an empty Step for a name that is not its own.
Step decode_control(Instruction& instruction);
Step decode_scalar(Instruction& instruction);
Step decode_memory(Instruction& instruction);
Step decode_cross_lane(Instruction& instruction);
Step decode_matrix(Instruction& instruction, const Chip& chip);
Step decode_packed(Instruction& instruction);
Step decode_vector(Instruction& instruction, const Chip& chip);

// A vector instruction whose first source comes from other lanes.
Step decode_dpp(Instruction& instruction, const Chip& chip);

// Where the sources of a vector instruction begin: after its result, and its carry if it has one.
size_t first_source_of(const Instruction& instruction);

}  // namespace amd_emulator

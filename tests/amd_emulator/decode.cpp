#include "decode.h"

#include <set>

namespace amd_emulator {
namespace {

// Here every instruction ends before the next begins, and there are no caches. So waits, hints and flushes do nothing.
bool does_nothing(const std::string& name) {
  static const std::set<std::string> names = {
      "s_nop",           "v_nop",           "s_sleep",         "s_setprio",
      "s_clause",        "s_delay_alu",     "s_inst_prefetch", "s_set_inst_prefetch_distance",
      "s_prefetch_data", "s_prefetch_inst", "s_dcache_inv",    "s_dcache_wb",
      "buffer_wbl2",     "buffer_wbinvl1",  "buffer_inv",      "buffer_wbinvl1_vol",
      "buffer_invl2",    "buffer_gl0_inv",  "buffer_gl1_inv",  "global_inv",
      "global_wb",       "global_wbinv"};
  return names.contains(name) || name.starts_with("s_waitcnt") ||
         (name.starts_with("s_wait_") && name != "s_wait_event");
}

Step decode_one(Instruction instruction, const Chip& chip) {
  if (does_nothing(instruction.name)) return [](Wave&) {};
  Step step = instruction.is_dpp ? decode_dpp(instruction, chip) : decode_control(instruction);
  if (!step) step = decode_memory(instruction);
  if (!step) step = decode_scalar(instruction);
  if (!step) step = decode_cross_lane(instruction);
  if (!step) step = decode_matrix(instruction, chip);
  if (!step) step = decode_packed(instruction);
  if (!step) step = decode_vector(instruction, chip);
  if (!step) throw Fault("unknown instruction");
  instruction.check_all_taken();
  return step;
}

// Both halves of a v_dual pair read before either writes. So the second reads a copy of what the first overwrites.
Step decode_dual(const Instruction& first, Instruction second, const Chip& chip) {
  const int overwritten = first.operands.at(0).index;
  for (Operand& operand : second.operands) {
    if (operand.kind == Operand::kVector && operand.index == overwritten) operand.index = kSpareVector;
  }
  return [overwritten, x = decode_one(first, chip), y = decode_one(second, chip)](Wave& wave) {
    wave.v[kSpareVector] = wave.v[overwritten];
    x(wave);
    y(wave);
  };
}

}  // namespace

Step decode(const std::string& text, const Chip& chip) {
  const size_t joint = text.find("::");
  if (joint == std::string::npos) return decode_one(Instruction(text), chip);
  return decode_dual(Instruction(text.substr(0, joint)), Instruction(text.substr(joint + 2)), chip);
}

}  // namespace amd_emulator

// Branches, calls, barriers and modes.
#include "decode.h"

namespace amd_emulator {
namespace {

Step decode_branch(const Instruction& instruction) {
  using Condition = bool (*)(const Wave&);
  static const std::map<std::string, Condition> conditions = {
      {"s_branch", [](const Wave&) { return true; }},
      {"s_cbranch_scc0", [](const Wave& wave) { return !wave.scc; }},
      {"s_cbranch_scc1", [](const Wave& wave) { return wave.scc; }},
      {"s_cbranch_vccz", [](const Wave& wave) { return wave.mask(kVcc) == 0; }},
      {"s_cbranch_vccnz", [](const Wave& wave) { return wave.mask(kVcc) != 0; }},
      {"s_cbranch_execz", [](const Wave& wave) { return wave.exec() == 0; }},
      {"s_cbranch_execnz", [](const Wave& wave) { return wave.exec() != 0; }}};
  const auto found = conditions.find(instruction.name);
  if (found == conditions.end()) return {};
  const i64 bytes = i64{4} * sign_extend(instruction.operands.at(0).integer, 16);
  return [bytes, taken = found->second](Wave& wave) {
    if (taken(wave)) wave.pc += bytes;
  };
}

Step decode_call(const Instruction& instruction) {
  const bool saves = instruction.name == "s_getpc_b64" || instruction.name == "s_swappc_b64";
  const bool jumps = instruction.name == "s_setpc_b64" || instruction.name == "s_swappc_b64";
  if (!saves && !jumps) return {};
  return [=, link = instruction.operands.at(0).index, target = instruction.operands.back().index](Wave& wave) {
    const u64 next = wave.pc;
    if (jumps) wave.pc = wave.pair(target);
    if (saves) wave.set_scalar(link, next, 64);
  };
}

// gfx9's way to index an array that is held in registers.
Step decode_register_indexing(Instruction& instruction) {
  if (instruction.name == "s_set_gpr_idx_off")
    return [](Wave& wave) { wave.source_shift = wave.destination_shift = 0; };
  if (instruction.name != "s_set_gpr_idx_on") return {};
  const std::string mode = instruction.take("gpr_idx").value_or("");
  if (mode != "SRC0)" && mode != "DST)") throw Fault("unknown mode of indexing");
  return [of_source = mode == "SRC0)", index = instruction.operands.at(0)](Wave& wave) {
    const u32 shift = wave.scalar(index) & 0xff;
    wave.source_shift = of_source ? shift : 0;
    wave.destination_shift = of_source ? 0 : shift;
  };
}

}  // namespace

Step decode_control(Instruction& instruction) {
  const std::string& name = instruction.name;
  if (name == "s_endpgm") return [](Wave& wave) { wave.state = Wave::kEnded; };
  if (name == "s_trap") return [](Wave&) { throw Fault("a trap"); };
  // gfx12 splits a barrier in two. Waiting for all at the second half is one of the orders that it allows.
  if (name == "s_barrier_signal") return [](Wave&) {};
  if (name == "s_barrier" || name == "s_barrier_wait") return [](Wave& wave) { wave.state = Wave::kAtBarrier; };
  // A wave gives its registers back just before it ends.
  if (name == "s_sendmsg" && instruction.take("sendmsg") == "MSG_DEALLOC_VGPRS)") return [](Wave&) {};
  // Scratch has no address here. Other hardware registers, such as the rounding mode, stay unknown.
  if (name == "s_setreg_b32" && instruction.take("hwreg").value_or("").starts_with("HW_REG_FLAT_SCR"))
    return [](Wave&) {};
  if (Step step = decode_branch(instruction)) return step;
  if (Step step = decode_call(instruction)) return step;
  return decode_register_indexing(instruction);
}

}  // namespace amd_emulator

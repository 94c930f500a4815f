// Vector instructions that work on two values at once, or that mix float16 with float32.
#include "decode.h"
#include "operands.h"

namespace amd_emulator {
namespace {

// One of the two values of a source: half a register, or one register of a pair.
Operand value_of(Operand source, bool wide, bool second) {
  if (!wide) {
    source.field = second ? kHighHalf : kLowHalf;
  } else if (second && (source.kind == Operand::kVector || source.kind == Operand::kScalar)) {
    ++source.index;
  } else if (second) {  // a constant is not repeated: its upper word is that of its 64 bits
    source = {.kind = Operand::kInteger, .integer = source.kind == Operand::kInteger ? source.integer >> 32 : 0};
  }
  return source;
}

// op_sel says which value of each source goes into the first result, and op_sel_hi which into the second.
Step decode_pair(Instruction& instruction) {
  const std::string name = instruction.name.substr(5);
  const LaneFunction* function = find_lane_function(name);
  if (function == nullptr || instruction.operands.size() < 3) return {};
  const bool wide = function->result.bits == 32;
  const bool clamped = instruction.take("clamp").has_value();
  const std::array selected = {instruction.take_bits("op_sel"), instruction.take_bits("op_sel_hi", 7)};
  const std::array negated = {instruction.take_bits("neg_lo"), instruction.take_bits("neg_hi")};
  if (function->accumulates) instruction.operands.push_back(instruction.operands[0]);
  const std::span operands = std::span(instruction.operands).subspan(1);
  std::vector<Computation> halves;
  for (size_t half = 0; half < 2; ++half) {
    std::vector<Operand> sources;
    for (size_t i = 0; i < operands.size(); ++i) {
      sources.push_back(value_of(operands[i], wide, (selected[half] >> i & 1) != 0));
      sources.back().negated = (negated[half] >> i & 1) != 0;
    }
    // A move takes its first result from its first source, and its second from its second, both by op_sel.
    if (name == "mov_b32") sources = {value_of(operands[half], wide, (selected[0] >> half & 1) != 0)};
    const std::optional<Computation> computation = find_computation(name, sources, clamped);
    if (!computation) return {};
    halves.push_back(*computation);
  }
  return [halves, wide, to = instruction.operands[0].index](Wave& wave) {
    RowPair first;
    RowPair second;
    halves[0].run(wave, first);
    halves[1].run(wave, second);
    if (wide) {
      wave.set_row(to + 1, second[0]);
    } else {
      for (int lane = 0; lane < wave.lanes; ++lane) first[0][lane] |= second[0][lane] << 16;
    }
    wave.set_row(to, first[0]);
  };
}

// A float32 multiply-add. op_sel_hi marks the sources that are float16, and op_sel says which half holds them.
Step decode_mixed(Instruction& instruction) {
  static const std::map<std::string, Field> results = {
      {"v_fma_mix_f32", {}}, {"v_fma_mixlo_f16", kLowHalf}, {"v_fma_mixhi_f16", kHighHalf}};
  const auto result = results.find(instruction.name);
  if (result == results.end()) return {};
  instruction.expect_operands(4);
  const u32 upper = instruction.take_bits("op_sel");
  const u32 narrow = instruction.take_bits("op_sel_hi");
  std::vector<Source> sources;
  for (int i = 0; i < 3; ++i) {
    Source& source = sources.emplace_back(Source{instruction.operands[i + 1], type_of<float>()});
    if ((narrow >> i & 1) == 0) continue;
    source.type = type_of<Half>();
    if ((upper >> i & 1) != 0) source.operand.field = kHighHalf;
  }
  std::vector<const LaneFunction*> finish;
  if (instruction.take("clamp")) finish.push_back(find_lane_function("clamp_f32"));
  if (result->second.width == 16) finish.push_back(find_lane_function("cvt_f16_f32"));
  const Destination destination{instruction.operands[0].index, 1, result->second, Destination::kKept};
  return [=, widen = find_lane_function("cvt_f32_f16"), fma = find_lane_function("fma_f32")](Wave& wave) {
    std::array<RowPair, 3> spares;
    SourceRows rows{};
    for (size_t i = 0; i < rows.size(); ++i) {
      rows[i] = sources[i].read(wave, spares[i]);
      if (sources[i].type.bits == 32) continue;
      widen->run({rows[i]}, spares[i].data(), wave.lanes);
      rows[i] = spares[i].data();
    }
    RowPair sum;
    fma->run(rows, sum.data(), wave.lanes);
    for (const LaneFunction* function : finish) function->run({sum.data()}, sum.data(), wave.lanes);
    destination.write(wave, sum);
  };
}

}  // namespace

Step decode_packed(Instruction& instruction) {
  return instruction.name.starts_with("v_pk_") ? decode_pair(instruction) : decode_mixed(instruction);
}

}  // namespace amd_emulator

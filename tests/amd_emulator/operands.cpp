#include "operands.h"

namespace amd_emulator {

const Row* Source::prepare(const Wave& wave, RowPair& spare) const {
  if (type.bits == 1) {
    const u64 mask = wave.scalar(operand, {wave.lanes});
#pragma omp simd
    for (int lane = 0; lane < kMaxLanes; ++lane) spare[0][lane] = mask >> lane & 1;
    return spare.data();
  }
  const int rows = type.bits == 64 ? 2 : 1;
  if (operand.kind == Operand::kVector) {
    for (int row = 0; row < rows; ++row) spare[row] = wave.v[operand.index + row];
  } else {
    const u64 value = wave.scalar(operand, type);
    for (int row = 0; row < rows; ++row) spare[row].words.fill(value >> (32 * row));
  }
  if (const Field field = operand.field; field.width < 32) {
    const u32 kept = operand.sign_extends ? ~0U : low_bits(field.width);
    for (u32& word : spare[0].words) word = sign_extend(word >> field.first, field.width) & kept;
  }
  if (operand.absolute || operand.negated) {
    const u32 sign = type.bits == 16 ? 0x8000 : 0x80000000;
    const u32 kept = operand.absolute ? ~sign : ~0U;
    const u32 flipped = operand.negated ? sign : 0;
    for (u32& word : spare[rows - 1].words) word = (word & kept) ^ flipped;
  }
  return spare.data();
}

void Destination::write(Wave& wave, RowPair& result) const {
  if (field.width < 32) {
    const Field part = field;
    const u32 inside = low_bits(part.width) << part.first;
    const u32 written = rest == kSignExtended ? ~0U : inside;
    const u32 kept = rest == kKept ? ~inside : 0;
    const Row& old = wave.v[index];
#pragma omp simd
    for (int lane = 0; lane < kMaxLanes; ++lane)
      result[0][lane] = (sign_extend(result[0][lane], part.width) << part.first & written) | (old[lane] & kept);
  }
  for (int row = 0; row < rows; ++row) wave.set_row(index + row, result[row]);
}

Computation::Computation(const LaneFunction& computed, std::span<const Operand> operands) : function(&computed) {
  if (operands.size() != computed.sources.size())
    throw Fault("unknown form: expected " + std::to_string(computed.sources.size()) + " sources");
  for (size_t i = 0; i < operands.size(); ++i) sources.push_back({operands[i], computed.sources[i]});
}

void Computation::run(const Wave& wave, RowPair& result) const {
  std::array<RowPair, 3> spares;
  SourceRows rows{};
  for (size_t i = 0; i < sources.size(); ++i) rows[i] = sources[i].read(wave, spares[i]);
  function->run(rows, result.data(), wave.lanes);
  if (clamp != nullptr) clamp->run({result.data()}, result.data(), wave.lanes);
}

u64 Computation::test(const Wave& wave, u32 bits) const {
  RowPair result;
  run(wave, result);
  u64 mask = 0;
#pragma omp simd reduction(| : mask)
  for (int lane = 0; lane < wave.lanes; ++lane) mask |= static_cast<u64>((result[0][lane] & bits) != 0) << lane;
  return mask & wave.exec();
}

std::optional<Computation> find_computation(const std::string& name, std::span<const Operand> operands, bool clamped) {
  const LaneFunction* function = find_lane_function(name);
  const bool of_floats = function != nullptr && function->result.is_float;
  if (clamped && !of_floats) function = find_lane_function(name + " clamp");
  if (function == nullptr) return std::nullopt;
  Computation computation(*function, operands);
  if (clamped && of_floats) computation.clamp = find_lane_function("clamp_f" + std::to_string(function->result.bits));
  return computation;
}

}  // namespace amd_emulator

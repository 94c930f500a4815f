// How a vector instruction reads and writes all its lanes.
#pragma once

#include "lane_functions.h"

namespace amd_emulator {

using RowPair = std::array<Row, 2>;

struct Source {
  Operand operand;
  Type type;

  // Gives the registers themselves if it can, and else fills `spare`.
  const Row* read(const Wave& wave, RowPair& spare) const {
    const bool plain = operand.field.width == 32 && !operand.absolute && !operand.negated;
    return plain && operand.kind == Operand::kVector ? &wave.v[operand.index] : prepare(wave, spare);
  }

 private:
  const Row* prepare(const Wave& wave, RowPair& spare) const;
};

struct Destination {
  // What becomes of the bits outside the field.
  enum Rest { kZeroed, kKept, kSignExtended };

  int index = 0;
  int rows = 1;
  Field field;
  Rest rest = kZeroed;

  // Writes the active lanes, and may spoil `result`.
  void write(Wave& wave, RowPair& result) const;
};

// A lane function with its sources.
struct Computation {
  const LaneFunction* function = nullptr;
  std::vector<Source> sources;
  const LaneFunction* clamp = nullptr;  // applied to the result

  Computation(const LaneFunction& computed, std::span<const Operand> operands);

  void run(const Wave& wave, RowPair& result) const;
  // The mask of the active lanes whose result has one of `bits`.
  u64 test(const Wave& wave, u32 bits) const;
};

// With the modifier `clamp`, an integer saturates and a float is held to [0, 1]. Nothing if `name` is unknown.
std::optional<Computation> find_computation(const std::string& name, std::span<const Operand> operands, bool clamped);

}  // namespace amd_emulator

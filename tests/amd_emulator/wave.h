// The state of one wave, which is AMD's word for a warp.
#pragma once

#include <array>
#include <functional>

#include "allocations.h"
#include "assembly.h"
#include "chip.h"

namespace amd_emulator {

constexpr int kMaxLanes = 64;

// A vector register: one word for each lane. A 64-bit value takes two rows, the low words first.
struct alignas(64) Row {
  std::array<u32, kMaxLanes> words;

  u32& operator[](int lane) { return words[lane]; }
  u32 operator[](int lane) const { return words[lane]; }
};

struct Wave {
  enum State { kRunning, kAtBarrier, kEnded };

  std::array<Row, kVectorRegisters> v;
  std::array<u32, kScalarRegisters> s;
  bool scc = false;  // the scalar unit's condition code
  u64 pc = 0;        // of the next instruction
  State state = kRunning;
  int lanes = kMaxLanes;
  // Between s_set_gpr_idx_on and _off, these are added to the register numbers of a move.
  u32 source_shift = 0;
  u32 destination_shift = 0;

  Allocations* global = nullptr;
  std::span<std::byte> lds;        // the block's shared memory
  std::vector<std::byte> scratch;  // [lanes, bytes of a lane]

  u64 all_lanes() const { return low_bits(lanes); }
  u64 pair(int index) const { return s[index] | u64{s[index + 1]} << 32; }
  // A mask has a bit for each lane, in one scalar register or two.
  u64 mask(int index) const { return pair(index) & all_lanes(); }
  void set_mask(int index, u64 bits) { set_scalar(index, bits, lanes); }
  u64 exec() const { return mask(kExec); }

  void set_scalar(int index, u64 value, int bits = 32) {
    if (index == kNull) return;
    s[index] = static_cast<u32>(value);
    if (bits == 64) s[index + 1] = value >> 32;
  }

  // Of an operand that is the same for all lanes.
  u64 scalar(const Operand& operand, Type type = {}) const {
    if (operand.kind == Operand::kScalar) return type.bits == 64 ? pair(operand.index) : s[operand.index];
    if (operand.kind == Operand::kScc) return scc ? 1 : 0;
    return operand.bits_as(type) & low_bits(std::max(type.bits, 32));
  }

  u64 lane_pair(int index, int lane) const { return v[index][lane] | u64{v[index + 1][lane]} << 32; }

  template <class Work>
  void for_active_lanes(const Work& work) const {
    for (u64 rest = exec(); rest != 0; rest &= rest - 1) work(std::countr_zero(rest));
  }

  // Writes only the active lanes.
  void set_row(int index, const Row& row) {
    if (exec() == all_lanes()) {
      v[index] = row;
    } else {
      for_active_lanes([&](int lane) { v[index][lane] = row[lane]; });
    }
  }
};

// What one instruction does.
using Step = std::function<void(Wave&)>;

}  // namespace amd_emulator

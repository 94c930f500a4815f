// Instructions that move values between lanes.
//
// They may run while some lanes are switched off: on a 64-lane chip, `if (threadIdx.x < 32)` around a shuffle is right.
// But no active lane may read one that is off. The card would give it zero or a stale value, and that is how a shuffle
// looks after a compiler has moved it into a branch. v_readlane and v_writelane are exempt: they ignore the mask by
// design, and the compiler spills scalar registers with them.
#include <utility>

#include "decode.h"

namespace amd_emulator {
namespace {

constexpr int kNoLane = -1;

// For each lane, the lane that it reads.
using Pattern = std::array<int, kMaxLanes>;

template <class SourceOf>
Pattern pattern_of(const SourceOf& source_of) {
  Pattern pattern;
  for (int lane = 0; lane < kMaxLanes; ++lane) pattern[lane] = source_of(lane);
  return pattern;
}

void check_active(const Wave& wave, int lane, int other) {
  if ((wave.exec() >> other & 1) != 0) return;
  throw Fault("a cross-lane instruction under a partial mask: lane " + std::to_string(lane) + " needs lane " +
              std::to_string(other) + ", which is switched off");
}

// kNoLane gives zero.
template <class SourceOf>
void gather(Wave& wave, int to, int from, const SourceOf& source_of) {
  Row gathered{};
  wave.for_active_lanes([&](int lane) {
    const int source = source_of(lane);
    if (source == kNoLane) return;
    check_active(wave, lane, source);
    gathered[lane] = wave.v[from][source];
  });
  wave.set_row(to, gathered);
}

// A row is 16 lanes. A shift to the right moves values to higher lanes.
Pattern dpp_pattern(Instruction& instruction) {
  using Rule = int (*)(int lane, int n);
  static const std::map<std::string, Rule> rules = {
      {"row_shl", [](int lane, int n) { return lane % 16 + n < 16 ? lane + n : kNoLane; }},
      {"row_shr", [](int lane, int n) { return lane % 16 >= n ? lane - n : kNoLane; }},
      {"row_ror", [](int lane, int n) { return (lane & ~15) | ((lane - n) & 15); }},
      {"row_mirror", [](int lane, int) { return lane ^ 15; }},
      {"row_half_mirror", [](int lane, int) { return lane ^ 7; }},
      {"row_xmask", [](int lane, int n) { return lane ^ n; }},
      {"row_share", [](int lane, int n) { return (lane & ~15) | n; }},
      {"row_newbcast", [](int lane, int n) { return (lane & ~15) | n; }},
      {"row_bcast", [](int lane, int n) { return lane > n ? (lane & ~n) - 1 : kNoLane; }},
      {"wave_shl", [](int lane, int) { return lane < 63 ? lane + 1 : kNoLane; }},
      {"wave_shr", [](int lane, int) { return lane > 0 ? lane - 1 : kNoLane; }},
      {"wave_rol", [](int lane, int) { return (lane + 1) & 63; }},
      {"wave_ror", [](int lane, int) { return (lane - 1) & 63; }}};
  for (const auto& rule : rules) {
    if (const std::optional<std::string> value = instruction.take(rule.first))
      return pattern_of([&, n = value->empty() ? 0 : std::stoi(*value)](int lane) { return rule.second(lane, n); });
  }
  std::vector<int> order = instruction.take_list("quad_perm");
  if (order.empty()) order = instruction.take_list("dpp8");
  if (order.empty()) throw Fault("unknown DPP control");
  const int group = static_cast<int>(order.size());
  return pattern_of([&](int lane) { return lane - lane % group + order[lane % group]; });
}

// From the arguments of `offset:swizzle(MODE,...)`. Each half of a 64-lane wave works alone.
Pattern swizzle_pattern(const std::string& text) {
  const auto argument = [&](int index) {
    size_t at = 0;
    for (int i = 0; i <= index; ++i) at = text.find(',', at) + 1;
    return text.substr(at);
  };
  const auto number = [&](int index) { return std::stoi(argument(index)); };
  if (text.starts_with("swizzle(QUAD_PERM,"))
    return pattern_of([&](int lane) { return (lane & ~3) | number(lane % 4); });
  if (text.starts_with("swizzle(SWAP,")) return pattern_of([&](int lane) { return lane ^ number(0); });
  if (text.starts_with("swizzle(REVERSE,")) return pattern_of([&](int lane) { return lane ^ (number(0) - 1); });
  if (text.starts_with("swizzle(BROADCAST,"))
    return pattern_of([&](int lane) { return (lane & -number(0)) | number(1); });
  if (!text.starts_with("swizzle(BITMASK_PERM,")) throw Fault("unknown swizzle");
  // Five quoted letters, from bit 4 down: clear it, set it, preserve it or invert it.
  return pattern_of([letters = argument(0)](int lane) {
    for (int bit = 0; bit < 5; ++bit) {
      const char letter = letters.at(5 - bit);
      if (letter == '0' || letter == '1') lane &= ~(1 << bit);
      if (letter == '1' || letter == 'i') lane ^= 1 << bit;
    }
    return lane;
  });
}

// These use the LDS unit's wiring, but not its memory. A lane is named by an address in bytes.
Step decode_lds_permutation(Instruction& instruction) {
  const std::string& name = instruction.name;
  if (name != "ds_swizzle_b32" && name != "ds_bpermute_b32" && name != "ds_permute_b32") return {};
  const int to = instruction.operands.at(0).index;
  const int from = instruction.operands.back().index;
  if (name == "ds_swizzle_b32") {
    return [=, pattern = swizzle_pattern(instruction.take("offset").value_or("swizzle(BROADCAST,32,0)"))](Wave& wave) {
      gather(wave, to, from, [&](int lane) { return pattern[lane]; });
    };
  }
  const auto other = [address = instruction.operands.at(1).index, offset = instruction.take_number("offset")](
                         const Wave& wave, int lane) {
    return static_cast<int>((wave.v[address][lane] + offset) / 4) & (wave.lanes - 1);
  };
  if (name == "ds_bpermute_b32")
    return [=](Wave& wave) { gather(wave, to, from, [&](int lane) { return other(wave, lane); }); };
  return [=](Wave& wave) {
    Row scattered{};
    wave.for_active_lanes([&](int lane) {
      check_active(wave, lane, other(wave, lane));
      scattered[other(wave, lane)] = wave.v[from][lane];
    });
    wave.set_row(to, scattered);
  };
}

// Two scalars hold 4 bits for each lane of a row. They choose a lane of the same row, or with "x" of the other.
Step decode_permlane(Instruction& instruction) {
  const bool crosses = instruction.name == "v_permlanex16_b32";
  if (!crosses && instruction.name != "v_permlane16_b32") return {};
  instruction.expect_operands(4);
  instruction.take("op_sel");  // what to do about lanes that are off
  return [crosses, operands = instruction.operands](Wave& wave) {
    const u64 choices = wave.scalar(operands[2]) | wave.scalar(operands[3]) << 32;
    gather(wave, operands[0].index, operands[1].index, [&](int lane) {
      return ((lane & ~15) ^ (crosses ? 16 : 0)) | static_cast<int>(choices >> (lane % 16 * 4) & 15);
    });
  };
}

Step decode_single_lane(const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  if (instruction.name == "v_readfirstlane_b32") {
    return [to = operands.at(0).index, from = operands.at(1).index](Wave& wave) {
      wave.set_scalar(to, wave.v[from][std::countr_zero(wave.exec()) % kMaxLanes]);  // lane 0 if none is active
    };
  }
  const bool reads = instruction.name == "v_readlane_b32";
  if (!reads && instruction.name != "v_writelane_b32") return {};
  return [reads, to = operands.at(0).index, from = operands.at(1), which = operands.at(2)](Wave& wave) {
    const auto lane = static_cast<int>(wave.scalar(which) % wave.lanes);
    if (reads) {
      wave.set_scalar(to, wave.v[from.index][lane]);
    } else {
      wave.v[to][lane] = wave.scalar(from);
    }
  };
}

}  // namespace

Step decode_cross_lane(Instruction& instruction) {
  if (Step step = decode_lds_permutation(instruction)) return step;
  if (Step step = decode_permlane(instruction)) return step;
  return decode_single_lane(instruction);
}

// The source is gathered into the spare register. Then the plain instruction runs on the lanes that DPP lets write.
Step decode_dpp(Instruction& instruction, const Chip& chip) {
  if (instruction.name.starts_with("v_cmpx")) throw Fault("unknown form: DPP that writes the lane mask");
  const Pattern pattern = dpp_pattern(instruction);
  const i64 rows = instruction.take_number("row_mask", 0xf);
  const i64 banks = instruction.take_number("bank_mask", 0xf);  // of 4 lanes, within a row
  const bool zero_for_no_lane = instruction.take("bound_ctrl").has_value();
  instruction.take("fi");  // what to do about lanes that are off
  u64 writers = 0;
  for (int lane = 0; lane < kMaxLanes; ++lane) {
    const bool enabled = (rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1) != 0;
    if (enabled && (zero_for_no_lane || pattern[lane] != kNoLane)) writers |= u64{1} << lane;
  }
  Operand& source = instruction.operands.at(first_source_of(instruction));
  if (source.count != 1) throw Fault("unknown form: DPP of 64 bits");
  const int from = std::exchange(source.index, kSpareVector);
  Step plain = decode_vector(instruction, chip);
  if (!plain) throw Fault("unknown instruction");
  return [=, plain = std::move(plain)](Wave& wave) {
    const u64 active = wave.exec();
    gather(wave, kSpareVector, from, [&](int lane) { return (writers >> lane & 1) != 0 ? pattern[lane] : kNoLane; });
    wave.set_mask(kExec, active & writers);
    plain(wave);
    wave.set_mask(kExec, active);
  };
}

}  // namespace amd_emulator

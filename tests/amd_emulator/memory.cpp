// Loads, stores and atomics, in every kind of memory.
#include <cstring>

#include "address.h"
#include "atomics.h"
#include "decode.h"

namespace amd_emulator {
namespace {

using Pointers = std::array<std::byte*, kMaxLanes>;

struct Width {
  int bytes = 4;
  bool is_signed = false;
  Field field;  // of the register. The "d16" forms use one half, and keep the other
};

// By the end of a name, in any generation's words: "dwordx4", "b128", "sbyte_d16_hi", "d16_hi_i8".
std::optional<Width> find_width(std::string name) {
  static const std::map<std::string, Width> widths = {
      {"byte", {1}},     {"ubyte", {1}},     {"u8", {1}},           {"b8", {1}},       {"sbyte", {1, true}},
      {"i8", {1, true}}, {"short", {2}},     {"ushort", {2}},       {"u16", {2}},      {"b16", {2}},
      {"dword", {4}},    {"i16", {2, true}}, {"sshort", {2, true}}, {"b32", {4}},      {"dwordx2", {8}},
      {"b64", {8}},      {"dwordx3", {12}},  {"b96", {12}},         {"dwordx4", {16}}, {"b128", {16}},
      {"dwordx8", {32}}, {"b256", {32}},     {"dwordx16", {64}},    {"b512", {64}}};
  Field field;
  for (const std::string_view mark : {"d16_hi_", "_d16_hi", "d16_", "_d16"}) {
    const size_t at = name.find(mark);
    if (at == std::string::npos) continue;
    name.erase(at, mark.size());
    field = mark.find("hi") == std::string::npos ? kLowHalf : kHighHalf;
  }
  const auto found = widths.find(name);
  if (found == widths.end()) return std::nullopt;
  return Width{found->second.bytes, found->second.is_signed, field};
}

u32 read_narrow(const std::byte* from, const Width& width) {
  u32 value = std::to_integer<u32>(from[0]);
  if (width.bytes == 2) value |= std::to_integer<u32>(from[1]) << 8;
  return width.is_signed ? sign_extend(value, 8 * width.bytes) : value;
}

void load_lanes(Wave& wave, int to, const Pointers& from, const Width& width) {
  for (int byte = 0; byte + 4 <= width.bytes; byte += 4) {
    Row& row = wave.v[to + byte / 4];
    wave.for_active_lanes([&](int lane) { std::memcpy(&row[lane], from[lane] + byte, 4); });
  }
  if (width.bytes >= 4) return;
  const u32 inside = low_bits(width.field.width) << width.field.first;
  wave.for_active_lanes([&](int lane) {
    u32& word = wave.v[to][lane];
    word = (word & ~inside) | (read_narrow(from[lane], width) << width.field.first & inside);
  });
}

void store_lanes(const Wave& wave, const Pointers& to, int from, const Width& width) {
  wave.for_active_lanes([&](int lane) {
    for (int byte = 0; byte + 4 <= width.bytes; byte += 4)
      std::memcpy(to[lane] + byte, &wave.v[from + byte / 4].words[lane], 4);
    for (int byte = 0; byte < width.bytes % 4; ++byte)
      to[lane][byte] = static_cast<std::byte>(wave.v[from][lane] >> (width.field.first + 8 * byte));
  });
}

// One or two places in memory, each with its register. All addresses are read before a load writes.
Step transfer(bool loads, const Width& width, const std::vector<std::pair<Address, int>>& places) {
  return [=](Wave& wave) {
    std::array<Pointers, 2> pointers;
    for (size_t i = 0; i < places.size(); ++i) places[i].first.locate(wave, width.bytes, pointers[i]);
    for (size_t i = 0; i < places.size(); ++i) {
      if (loads) {
        load_lanes(wave, places[i].second, pointers[i], width);
      } else {
        store_lanes(wave, pointers[i], places[i].second, width);
      }
    }
  };
}

// The lanes take their turns in order.
Step update(const Atomic& atomic, const Address& address, int given, int compared, std::optional<int> returned) {
  return [=](Wave& wave) {
    Pointers pointers;
    address.locate(wave, atomic.bytes, pointers);
    wave.for_active_lanes([&](int lane) {
      const size_t offset =
          address.space == Address::kLds ? pointers[lane] - wave.lds.data() : Allocations::address_of(pointers[lane]);
      if (offset % atomic.bytes != 0) throw Fault("a misaligned atomic");
      const auto value = [&](int index) { return wave.lane_pair(index, lane) & low_bits(8 * atomic.bytes); };
      u64 old = 0;
      std::memcpy(&old, pointers[lane], atomic.bytes);
      const u64 now = atomic.update(old, value(given), atomic.compares ? value(compared) : 0);
      std::memcpy(pointers[lane], &now, atomic.bytes);
      for (int word = 0; returned && word < atomic.bytes / 4; ++word)
        wave.v[*returned + word][lane] = old >> (32 * word);
    });
  };
}

bool strip(std::string& name, std::string_view part, bool anywhere = false) {
  const size_t at = name.find(part);
  if (at == std::string::npos || (at > 0 && !anywhere)) return false;
  name.erase(at, part.size());
  return true;
}

Step decode_scalar_load(Instruction& instruction, const std::string& rest) {
  const std::optional<Width> width = find_width(rest);
  if (!width) return {};
  instruction.expect_operands(3);
  return [width = *width, operands = instruction.operands, offset = instruction.take_number("offset")](Wave& wave) {
    const u64 added = operands[2].kind == Operand::kScalar ? wave.scalar(operands[2]) : operands[2].integer;
    const u64 address = wave.pair(operands[1].index) + added + offset;
    // The unit ignores the low bits of an address.
    const std::byte* from = wave.global->find(address - address % std::min(width.bytes, 4), width.bytes);
    if (width.bytes < 4) return wave.set_scalar(operands[0].index, read_narrow(from, width));
    std::memcpy(&wave.s[operands[0].index], from, width.bytes);
  };
}

// The operands are: the result if there is one, the address, and the data.
Step decode_lds_access(Instruction& instruction, std::string rest) {
  const std::vector<Operand>& operands = instruction.operands;
  const bool loads = strip(rest, "load_");
  if (!loads && !strip(rest, "store_")) {
    const bool returns = strip(rest, "_rtn", true);
    const std::optional<Atomic> atomic = find_atomic(rest);
    if (!atomic) return {};
    const size_t first = returns ? 1 : 0;
    instruction.expect_operands(first + (atomic->compares ? 3 : 2));
    int given = operands[first + 1].index;
    int compared = operands.back().index;
    if (rest.starts_with("cmpst_")) std::swap(given, compared);  // gfx11 exchanged them, and renamed it
    return update(*atomic, {Address::kLds, operands[first], {}, instruction.take_number("offset")}, given, compared,
                  returns ? std::optional(operands[0].index) : std::nullopt);
  }
  const bool twice = strip(rest, "2addr_");
  const int stride = strip(rest, "stride64_") ? 64 : 1;
  const std::optional<Width> width = find_width(rest);
  if (!width) return {};
  instruction.expect_operands(twice && !loads ? 3 : 2);
  std::vector<std::pair<Address, int>> places;
  for (int i = 0; i < (twice ? 2 : 1); ++i) {
    const i64 offset = twice ? instruction.take_number("offset" + std::to_string(i)) * stride * width->bytes
                             : instruction.take_number("offset");
    places.emplace_back(Address{Address::kLds, operands[loads ? 1 : 0], {}, offset},
                        loads ? operands[0].index + i * width->bytes / 4 : operands[1 + i].index);
  }
  return transfer(loads, *width, places);
}

// The operands are: the result if there is one, the lanes' address, the data, and the wave's address unless flat.
// A buffer has its data first, and a descriptor before the wave's address.
Step decode_vector_access(Instruction& instruction, Address::Space space, std::string rest) {
  const std::vector<Operand>& operands = instruction.operands;
  const bool loads = strip(rest, "load_");
  const bool stores = strip(rest, "store_");
  const size_t with_one_value = space == Address::kFlat ? 2 : space == Address::kBuffer ? 4 : 3;
  const bool returns = !loads && !stores && operands.size() > with_one_value;
  instruction.expect_operands(with_one_value + (returns ? 1 : 0));
  const bool value_first = loads || space == Address::kBuffer;
  const size_t address_at = value_first || returns ? 1 : 0;
  const int value = operands[value_first ? 0 : address_at + 1].index;
  Address address{space, operands[address_at], {}, instruction.take_number("offset")};
  if (space != Address::kFlat) address.scalar = operands.back();
  if (space == Address::kBuffer) {
    address.descriptor = operands[2].index;
    instruction.take("offen");  // the lanes' address is not `off`
  }
  if (loads || stores) {
    const std::optional<Width> width = find_width(rest);
    return width ? transfer(loads, *width, {{address, value}}) : Step();
  }
  const std::optional<Atomic> atomic = strip(rest, "atomic_") ? find_atomic(rest) : std::nullopt;
  if (!atomic || space == Address::kBuffer) return {};
  return update(*atomic, address, value, value + atomic->bytes / 4,
                returns ? std::optional(operands[0].index) : std::nullopt);
}

Step decode_access(Instruction& instruction) {
  std::string rest = instruction.name;
  if (strip(rest, "s_load_")) return decode_scalar_load(instruction, rest);
  if (strip(rest, "ds_")) return decode_lds_access(instruction, rest);
  if (strip(rest, "global_")) return decode_vector_access(instruction, Address::kGlobal, rest);
  if (strip(rest, "flat_")) return decode_vector_access(instruction, Address::kFlat, rest);
  if (strip(rest, "scratch_")) return decode_vector_access(instruction, Address::kScratch, rest);
  if (strip(rest, "buffer_")) return decode_vector_access(instruction, Address::kBuffer, rest);
  return {};
}

}  // namespace

Step decode_memory(Instruction& instruction) {
  Step step = decode_access(instruction);
  if (!step) return step;
  // These steer caches. On an atomic, some also ask for the old value, which its operands show too.
  for (const char* modifier : {"glc", "slc", "dlc", "sc0", "sc1", "nt", "th", "scope"}) instruction.take(modifier);
  return step;
}

}  // namespace amd_emulator

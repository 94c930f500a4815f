#include "address.h"

namespace amd_emulator {
namespace {

[[noreturn]] void fail_outside(const char* memory, u32 offset, size_t size) {
  throw Fault(std::string("an access outside ") + memory + ": offset " + std::to_string(offset) + " of " +
              std::to_string(size) + " bytes");
}

std::byte* in_lds(const Wave& wave, u32 offset, int bytes) {
  if (u64{offset} + bytes > wave.lds.size()) fail_outside("the block's LDS", offset, wave.lds.size());
  return wave.lds.data() + offset;
}

std::byte* in_scratch(Wave& wave, int lane, u32 offset, int bytes) {
  const size_t size = wave.scratch.size() / wave.lanes;
  if (u64{offset} + bytes > size) fail_outside("the lane's scratch", offset, size);
  return wave.scratch.data() + lane * size + offset;
}

}  // namespace

void Address::locate(Wave& wave, int bytes, std::array<std::byte*, kMaxLanes>& pointers) const {
  const auto each = [&](auto find) { wave.for_active_lanes([&](int lane) { pointers[lane] = find(lane); }); };
  const Row& low = wave.v[vector.index];
  if (space == kLds) return each([&](int lane) { return in_lds(wave, low[lane] + offset, bytes); });
  if (space == kScratch || space == kBuffer) {
    if (space == kBuffer && wave.s[descriptor + 3] != kScratchDescriptorMark) throw Fault("unknown buffer");
    // A buffer's scalar offset counts the bytes of all lanes.
    const u32 start = wave.scalar(scalar) / (space == kBuffer ? wave.lanes : 1) + offset;
    const u32 used = vector.kind == Operand::kOff ? 0 : ~0U;
    return each([&](int lane) { return in_scratch(wave, lane, start + (low[lane] & used), bytes); });
  }
  // With a scalar base, a lane's part has 32 bits.
  if (scalar.kind != Operand::kOff) {
    const u64 base = wave.pair(scalar.index) + offset;
    return each([&](int lane) { return wave.global->find(base + low[lane], bytes); });
  }
  each([&](int lane) {
    const u64 address = wave.lane_pair(vector.index, lane);
    if (space == kFlat && address >> 32 == kSharedAperture) return in_lds(wave, address + offset, bytes);
    if (space == kFlat && address >> 32 == kPrivateAperture) return in_scratch(wave, lane, address + offset, bytes);
    return wave.global->find(address + offset, bytes);
  });
}

}  // namespace amd_emulator

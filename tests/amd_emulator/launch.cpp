// The state in which a wave starts is that of "Initial Kernel Execution State" in LLVM's AMDGPU guide.
#include "launch.h"

#include <cstring>

#include "address.h"

namespace amd_emulator {

Launch::Launch(Module& module, const Kernel& kernel, Extent grid, Extent block, u32 dynamic_lds_bytes, void** arguments)
    : module_(module),
      kernel_(kernel),
      grid_(grid),
      block_(block),
      threads_(block[0] * block[1] * block[2]),
      dynamic_lds_bytes_(dynamic_lds_bytes),
      arguments_((kernel.descriptor.argument_bytes + size_t{63}) / 64 * 64 + 64) {  // wide loads read past the last
  check();
  for (const Argument& argument : kernel.arguments) {
    const u64 hidden = hidden_argument(argument.kind);
    const void* value = argument.kind.starts_with("hidden_") ? &hidden : *arguments++;
    std::memcpy(&arguments_.at(argument.offset), value, argument.bytes);
  }
  packet_ = {.dimensions = 3,
             .scratch_bytes = kernel.descriptor.scratch_bytes,
             .lds_bytes = kernel.descriptor.lds_bytes + dynamic_lds_bytes};
  for (int axis = 0; axis < 3; ++axis) {
    packet_.block[axis] = block[axis];
    packet_.grid_threads[axis] = grid[axis] * block[axis];
  }
}

void Launch::check() const {
  const auto require = [&](bool holds, const std::string& otherwise) {
    if (!holds) throw Fault(kernel_.name + ": " + otherwise);
  };
  const KernelDescriptor& descriptor = kernel_.descriptor;
  const u64 lds_bytes = u64{descriptor.lds_bytes} + dynamic_lds_bytes_;
  require(lds_bytes <= kLdsBytes, "too much LDS: " + std::to_string(lds_bytes) + " bytes");
  require(threads_ <= kernel_.max_threads, "more threads than its launch bounds allow");
  for (int axis = 0; axis < 3; ++axis) {
    const u64 threads = u64{grid_[axis]} * block_[axis];
    require(threads > 0 && threads >> 32 == 0, "the grid is empty, or has 2^32 threads along an axis");
  }
  constexpr u32 kNearestWithSubnormals = 0xf0;
  require(bit_field(descriptor.resources1, 12, 8) == kNearestWithSubnormals, "unknown mode of floats");
  require(descriptor.preloaded_arguments == 0, "preloaded arguments are not known");
}

// Those not named here are zero: offsets, remainders, and buffers for printf and the like.
u64 Launch::hidden_argument(const std::string& kind) const {
  if (kind.starts_with("hidden_block_count_")) return grid_.at(kind.back() - 'x');
  if (kind.starts_with("hidden_group_size_")) return block_.at(kind.back() - 'x');
  if (kind == "hidden_grid_dims") return 3;
  return kind == "hidden_dynamic_lds_size" ? dynamic_lds_bytes_ : 0;
}

// Each bit of the properties asks for some, in this order.
std::vector<u32> Launch::first_scalars() const {
  const auto pointer = [](const void* to) {
    const u64 address = Allocations::address_of(to);
    return std::vector{static_cast<u32>(address), static_cast<u32>(address >> 32)};
  };
  const std::vector<std::vector<u32>> offered = {{0, 0, 0, kScratchDescriptorMark},
                                                 pointer(&packet_),
                                                 pointer(nullptr),  // the queue
                                                 pointer(arguments_.data()),
                                                 {0, 0},  // the dispatch's number
                                                 {0, 0},  // where flat scratch starts
                                                 {kernel_.descriptor.scratch_bytes}};
  std::vector<u32> scalars;
  for (size_t bit = 0; bit < offered.size(); ++bit) {
    if ((kernel_.descriptor.properties >> bit & 1) != 0)
      scalars.insert(scalars.end(), offered[bit].begin(), offered[bit].end());
  }
  scalars.resize(bit_field(kernel_.descriptor.resources2, 1, 5));
  return scalars;
}

void Launch::start(Wave& wave, const Chip& chip, const std::vector<u32>& scalars, Extent block,
                   u32 first_thread) const {
  const auto poison = [](auto part) { std::ranges::fill(std::as_writable_bytes(part), kPoison); };
  poison(std::span(wave.v).first(kernel_.vector_registers));
  poison(std::span(wave.v).subspan(kFirstAccumulator, kernel_.accumulators));
  poison(std::span(wave.s).first(kNull));
  wave.scratch.assign(size_t{kernel_.descriptor.scratch_bytes} * chip.lanes, kPoison);

  const u32 wanted = kernel_.descriptor.resources2;
  auto next = std::ranges::copy(scalars, wave.s.begin()).out;
  if (chip.generation == 12) {
    wave.s[kFirstTrapTemporary + 9] = block[0];
    wave.s[kFirstTrapTemporary + 7] = block[1] | block[2] << 16;
    wave.s[kFirstTrapTemporary + 8] = first_thread / chip.lanes << 25;
  } else {
    for (int axis = 0; axis < 3; ++axis) {
      if ((wanted >> (7 + axis) & 1) != 0) *next++ = block[axis];
    }
    if ((wanted & 1) != 0) *next = 0;  // the wave's offset in scratch
  }
  for (int lane = 0; lane < chip.lanes; ++lane) {
    const u32 thread = first_thread + lane;
    const u32 row = thread / block_[0];
    const Extent index = {thread % block_[0], row % block_[1], row / block_[1]};
    if (chip.packs_thread_indices) {
      wave.v[0][lane] = index[0] | index[1] << 10 | index[2] << 20;
    } else {
      for (u32 axis = 0; axis <= bit_field(wanted, 11, 2); ++axis) wave.v[axis][lane] = index.at(axis);
    }
  }
  wave.lanes = chip.lanes;
  wave.set_mask(kExec, low_bits(threads_ - first_thread));
  wave.source_shift = wave.destination_shift = 0;
  wave.pc = module_.start() + kernel_.entry;
  wave.state = Wave::kRunning;
}

// Each wave runs as far ahead as it may, and their order turns round from block to block. A missing barrier then
// shows as a wrong result.
void Launch::run_blocks(const Chip& chip, std::span<Wave> waves) {
  const std::vector<u32> scalars = first_scalars();
  const u64 blocks = u64{grid_[0]} * grid_[1] * grid_[2];
  for (u64 number = 0; number < blocks; ++number) {
    const Extent block = {static_cast<u32>(number % grid_[0]), static_cast<u32>(number / grid_[0] % grid_[1]),
                          static_cast<u32>(number / grid_[0] / grid_[1])};
    std::ranges::fill(waves[0].lds, kPoison);
    for (u32 i = 0; i < waves.size(); ++i) start(waves[i], chip, scalars, block, i * chip.lanes);
    for (size_t running = waves.size(); running > 0;) {
      for (size_t turn = 0; turn < waves.size(); ++turn) {
        const size_t i = number % 2 == 0 ? turn : waves.size() - 1 - turn;
        if (waves[i].state == Wave::kEnded) continue;
        try {
          module_.run(waves[i]);
        } catch (const Fault& fault) {
          throw Fault(kernel_.name + ", block " + std::to_string(number) + ", wave " + std::to_string(i) + ": " +
                      fault.what());
        }
        if (waves[i].state == Wave::kEnded) --running;
      }
    }
  }
}

void Launch::run(const Chip& chip, Allocations& global, std::vector<Wave>& waves) {
  if (kernel_.lanes != chip.lanes) throw Fault(kernel_.name + ": waves of another size are not known");
  const size_t count = (threads_ + chip.lanes - 1) / chip.lanes;
  if (waves.size() < count) waves.resize(count);
  std::vector<std::byte> lds(packet_.lds_bytes);
  for (Wave& wave : waves) {
    wave.global = &global;
    wave.lds = lds;
  }
  const Allocations::Loan arguments(global, arguments_);
  const Allocations::Loan packet(global, std::as_writable_bytes(std::span(&packet_, 1)));
  run_blocks(chip, std::span(waves).first(count));
}

}  // namespace amd_emulator

#pragma once

#include "module.h"

namespace amd_emulator {

constexpr u32 kLdsBytes = 64 << 10;
constexpr u32 kMaxThreads = 1024;
// Fresh memory and registers are full of this, which is NaN in every float type.
constexpr std::byte kPoison{0xff};

using Extent = std::array<u32, 3>;

// One launch of a kernel, with a copy of its arguments.
class Launch {
 public:
  // Faults on what a card would refuse.
  Launch(Module& module, const Kernel& kernel, Extent grid, Extent block, u32 dynamic_lds_bytes, void** arguments);

  // Runs one block after another. `waves` is only room to work in.
  void run(const Chip& chip, Allocations& global, std::vector<Wave>& waves);

 private:
  // The start of HSA's dispatch packet, which a kernel may read for its sizes.
  struct Packet {
    u16 header, dimensions;
    u16 block[3], reserved;
    u32 grid_threads[3];
    u32 scratch_bytes, lds_bytes;
    u64 rest[4];
  };

  void check() const;
  u64 hidden_argument(const std::string& kind) const;
  std::vector<u32> first_scalars() const;
  void start(Wave& wave, const Chip& chip, const std::vector<u32>& scalars, Extent block, u32 first_thread) const;
  void run_blocks(const Chip& chip, std::span<Wave> waves);

  Module& module_;
  const Kernel& kernel_;
  Extent grid_;
  Extent block_;
  u32 threads_;
  u32 dynamic_lds_bytes_;
  std::vector<std::byte> arguments_;
  Packet packet_{};
};

}  // namespace amd_emulator

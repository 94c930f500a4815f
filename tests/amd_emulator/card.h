#pragma once

#include <list>

#include "launch.h"

namespace amd_emulator {

// The one emulated card. It is not thread-safe.
class Card {
 public:
  // Few cores keep grids small, as on the simulator. `doctor` reads a quarter of the memory to measure its speed.
  static constexpr int kCores = 8;
  static constexpr size_t kMemoryBytes = size_t{1} << 30;

  struct Function {
    Module* module;
    const Kernel* kernel;
  };

  explicit Card(const Chip& chip) : chip_(chip), disassembler_(chip) {}

  const Chip& chip() const { return chip_; }
  size_t free_bytes() const { return kMemoryBytes - used_bytes_; }

  // Gives null if there is no room. Pinned host memory is not counted, but kernels may use it too.
  void* allocate(size_t bytes, bool on_host);
  void release(void* data);
  void check_range(const void* data, size_t bytes) { global_.find(Allocations::address_of(data), bytes); }

  Module* load(const void* file);
  void unload(Module* module);
  Function* find_function(Module* module, const std::string& name);

  void run(Launch& launch) { launch.run(chip_, global_, waves_); }

 private:
  Chip chip_;
  Disassembler disassembler_;
  Allocations global_;
  std::map<void*, size_t> counted_bytes_;  // of each allocation
  size_t used_bytes_ = 0;
  std::list<Module> modules_;
  std::list<Function> functions_;
  std::vector<Wave> waves_;
};

}  // namespace amd_emulator

// The ELF file that AMD's compiler gives, as LLVM's "User Guide for AMDGPU Backend" describes it.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "numbers.h"

namespace amd_emulator {

struct KernelDescriptor {
  u32 lds_bytes;      // static
  u32 scratch_bytes;  // of a lane
  u32 argument_bytes;
  u32 reserved0;
  i64 entry_offset;  // from this descriptor
  u32 reserved1[5];
  u32 resources3;
  u32 resources1;
  u32 resources2;
  u16 properties;
  u16 preloaded_arguments;
  u32 reserved2;
};
static_assert(sizeof(KernelDescriptor) == 64);

struct Argument {
  std::string kind;  // those that the runtime fills begin with "hidden_"
  size_t offset = 0;
  size_t bytes = 0;
};

struct Kernel {
  std::string name;
  KernelDescriptor descriptor{};
  u64 entry = 0;  // in the image
  std::vector<Argument> arguments;
  u32 max_threads = 0;
  int lanes = 0;
  int vector_registers = 0;
  int accumulators = 0;
};

struct CodeObject {
  explicit CodeObject(const std::byte* file);

  std::string target;            // such as gfx942
  std::vector<std::byte> image;  // the segments, as they lie in memory
  std::map<std::string, Kernel> kernels;
};

}  // namespace amd_emulator

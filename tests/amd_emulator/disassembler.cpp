// Names and types are those of amd_comgr.h.
#include "disassembler.h"

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

namespace amd_emulator {
namespace {

struct Reading {
  std::span<const std::byte> code;
  std::string text;
};

u64 supply_code(u64 from, char* to, u64 wanted, void* reading) {
  const std::span<const std::byte> code = static_cast<Reading*>(reading)->code;
  if (from >= code.size()) return 0;
  const u64 bytes = std::min(wanted, code.size() - from);
  std::memcpy(to, &code[from], bytes);
  return bytes;
}

void receive_text(const char* text, void* reading) {
  static_cast<Reading*>(reading)->text = text + std::strspn(text, " \t");
}

void ignore_branch_target(u64 /*address*/, void* /*reading*/) {}

}  // namespace

Disassembler::Disassembler(const Chip& chip) {
  const char* root = std::getenv("ROCM_PATH");
  const std::string path = std::string(root == nullptr ? "/opt/rocm" : root) + "/lib/libamd_comgr.so";
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) throw Fault(std::string(dlerror()) + ". Set ROCM_PATH to a ROCm installation");
  using Create = int (*)(const char* isa, decltype(&supply_code), decltype(&receive_text),
                         decltype(&ignore_branch_target), u64* info);
  const auto create = reinterpret_cast<Create>(dlsym(library, "amd_comgr_create_disassembly_info"));
  disassemble_ = reinterpret_cast<decltype(disassemble_)>(dlsym(library, "amd_comgr_disassemble_instruction"));
  const std::string isa = "amdgcn-amd-amdhsa--" + chip.name;
  if (create == nullptr || disassemble_ == nullptr ||
      create(isa.c_str(), supply_code, receive_text, ignore_branch_target, &info_) != 0)
    throw Fault(path + " cannot disassemble " + chip.name);
}

Disassembler::Line Disassembler::read(std::span<const std::byte> code) const {
  Reading reading{code};
  u64 bytes = 0;
  if (disassemble_(info_, 0, &reading, &bytes) != 0) throw Fault("bytes that are no instruction");
  return {reading.text, bytes};
}

}  // namespace amd_emulator

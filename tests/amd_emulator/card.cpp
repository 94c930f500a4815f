#include "card.h"

#include <cstdlib>

namespace amd_emulator {

void* Card::allocate(size_t bytes, bool on_host) {
  constexpr size_t kAlignment = 4096;
  // The KV cache takes most of the memory, and little of it is ever touched.
  constexpr size_t kMaxPoisonedBytes = size_t{16} << 20;
  if (!on_host && bytes > free_bytes()) return nullptr;
  // There is always a gap after it, so that an overrun does not land in the next.
  auto* data = static_cast<std::byte*>(std::aligned_alloc(kAlignment, (bytes / kAlignment + 2) * kAlignment));
  if (data == nullptr) return nullptr;
  std::fill_n(data, std::min(bytes, kMaxPoisonedBytes), kPoison);
  global_.add({data, bytes});
  used_bytes_ += counted_bytes_[data] = on_host ? 0 : bytes;
  return data;
}

void Card::release(void* data) {
  if (data == nullptr) return;
  const auto allocation = counted_bytes_.extract(data);
  if (!allocation) throw Fault("freeing what is not allocated");
  used_bytes_ -= allocation.mapped();
  global_.remove(data);
  std::free(data);
}

Module* Card::load(const void* file) {
  Module& module = modules_.emplace_back(static_cast<const std::byte*>(file), chip_, disassembler_);
  global_.add(module.object().image);  // it holds constants and global variables too
  return &module;
}

void Card::unload(Module* module) {
  global_.remove(module->object().image.data());
  functions_.remove_if([&](const Function& function) { return function.module == module; });
  modules_.remove_if([&](const Module& loaded) { return &loaded == module; });
}

Card::Function* Card::find_function(Module* module, const std::string& name) {
  const auto found = module->object().kernels.find(name);
  if (found == module->object().kernels.end()) throw Fault("the code object has no kernel " + name);
  return &functions_.emplace_back(Function{module, &found->second});
}

}  // namespace amd_emulator

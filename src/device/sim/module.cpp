#include "device/sim/module.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "device/gpu/private_files.h"

// The loader's, as the ELF ABI defines it. It gives a thread its storage at the first use.
extern "C" void* __tls_get_addr(size_t* module_and_offset);  // NOLINT(bugprone-reserved-identifier)

namespace anywarp::sim {

Module::Module(const std::string& binary) {
  const PrivateFolder folder;
  const fs::path path = folder.path() / "kernel.so";
  if (!write_file_atomically(path, binary))
    throw Error(Status::kDevice, "Cannot write to {}. Free some space there, or set TMPDIR.", folder.path().string());
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr)
    throw Error(Status::kDevice, "Cannot load a simulated kernel: {}. Set TMPDIR to a folder that may hold programs.",
                dlerror());
  library_ = {handle, dlclose};
  bind_ = reinterpret_cast<void (*)(void*)>(find("aw_sim_bind"));

  link_map* object = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&object));
  image_ = {object->l_addr, object->l_addr};
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(binary.data());
  const auto* segments = reinterpret_cast<const Elf64_Phdr*>(binary.data() + header->e_phoff);
  for (const Elf64_Phdr& segment : std::span(segments, header->e_phnum)) {
    if (segment.p_type == PT_TLS) thread_bytes_ = segment.p_memsz;
    if (segment.p_type == PT_LOAD) image_.end = std::max(image_.end, image_.begin + segment.p_vaddr + segment.p_memsz);
  }
}

void* Module::find(const std::string& symbol) const { return dlsym(library_.get(), symbol.c_str()); }

int Module::static_shared_bytes() const { return static_cast<int>(thread_bytes_ - sizeof(void*)); }

std::span<std::byte> Module::thread_storage() const {
  // Not RTLD_DI_TLS_DATA, which can give null for storage that is in use.
  size_t module_and_offset[2] = {};
  dlinfo(library_.get(), RTLD_DI_TLS_MODID, module_and_offset);
  return {static_cast<std::byte*>(__tls_get_addr(module_and_offset)), thread_bytes_};
}

Function::Function(std::shared_ptr<const Module> loaded, std::string kernel)
    : module(std::move(loaded)), name(std::move(kernel)) {
  const auto* found = static_cast<const Entry*>(module->find("aw_sim_entry_" + name));
  if (found == nullptr) throw Error(Status::kDevice, "The compiled source has no kernel called {}.", name);
  entry = *found;
  may_diverge = module->find("aw_sim_may_diverge") != nullptr;
  if (const auto* bound = static_cast<const int*>(module->find("aw_sim_bound_" + name))) thread_bound = *bound;
}

}  // namespace anywarp::sim

#include "code_object.h"

#include <elf.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "fault.h"

namespace amd_emulator {
namespace {

constexpr u32 kMetadataNote = 32;  // NT_AMDGPU_METADATA

template <class T>
T element_at(const std::byte* table, size_t index = 0) {
  T value;
  std::memcpy(&value, table + index * sizeof value, sizeof value);
  return value;
}

nlohmann::json find_metadata(std::span<const std::byte> notes) {
  const auto padded = [](size_t bytes) { return (bytes + 3) / 4 * 4; };
  for (size_t at = 0; at < notes.size();) {
    const auto note = element_at<Elf64_Nhdr>(&notes[at]);
    at += sizeof note + padded(note.n_namesz);
    const auto* content = reinterpret_cast<const char*>(notes.data() + at);
    if (note.n_type == kMetadataNote) return nlohmann::json::from_msgpack(content, content + note.n_descsz);
    at += padded(note.n_descsz);
  }
  return {};
}

std::map<std::string, u64> symbols_of(const std::byte* file, const Elf64_Ehdr& header) {
  std::map<std::string, u64> symbols;
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const auto section = element_at<Elf64_Shdr>(file + header.e_shoff, i);
    if (section.sh_type == SHT_RELA) throw Fault("the code object needs relocations, which are not known");
    if (section.sh_type != SHT_DYNSYM) continue;
    const std::byte* names = file + element_at<Elf64_Shdr>(file + header.e_shoff, section.sh_link).sh_offset;
    for (size_t j = 0; j < section.sh_size / sizeof(Elf64_Sym); ++j) {
      const auto symbol = element_at<Elf64_Sym>(file + section.sh_offset, j);
      symbols[reinterpret_cast<const char*>(names + symbol.st_name)] = symbol.st_value;
    }
  }
  return symbols;
}

}  // namespace

CodeObject::CodeObject(const std::byte* file) {
  if (std::memcmp(file, ELFMAG, SELFMAG) != 0) throw Fault("the code object is no ELF file");
  const auto header = element_at<Elf64_Ehdr>(file);
  nlohmann::json metadata;
  for (size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = element_at<Elf64_Phdr>(file + header.e_phoff, i);
    if (segment.p_type == PT_NOTE && metadata.is_null())
      metadata = find_metadata({file + segment.p_offset, segment.p_filesz});
    if (segment.p_type != PT_LOAD) continue;
    image.resize(std::max<size_t>(image.size(), segment.p_vaddr + segment.p_memsz));
    std::memcpy(image.data() + segment.p_vaddr, file + segment.p_offset, segment.p_filesz);
  }
  const std::string triple = metadata.at("amdhsa.target");  // amdgcn-amd-amdhsa--gfx942:xnack-
  target = triple.substr(0, triple.find(':')).substr(triple.find("gfx"));
  const std::map<std::string, u64> symbols = symbols_of(file, header);
  for (const nlohmann::json& entry : metadata.at("amdhsa.kernels")) {
    const u64 descriptor_at = symbols.at(entry.at(".symbol"));
    const auto descriptor = element_at<KernelDescriptor>(&image.at(descriptor_at));
    Kernel kernel{.name = entry.at(".name"),
                  .descriptor = descriptor,
                  .entry = descriptor_at + descriptor.entry_offset,
                  .max_threads = entry.at(".max_flat_workgroup_size"),
                  .lanes = entry.at(".wavefront_size"),
                  .vector_registers = entry.at(".vgpr_count"),
                  .accumulators = entry.value(".agpr_count", 0)};
    for (const nlohmann::json& argument : entry.value(".args", nlohmann::json::array()))
      kernel.arguments.push_back({argument.at(".value_kind"), argument.at(".offset"), argument.at(".size")});
    kernels[kernel.name] = kernel;
  }
}

}  // namespace amd_emulator

#include "device/gpu/shared_library.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <set>
#include <span>
#include <thread>

#include "core/error.h"

namespace anywarp {
namespace {

// The loader's message begins with the name of the file that it missed.
void* open_with_needs(const std::string& name, const std::vector<fs::path>& folders, int mode,
                      std::set<std::string>& tried) {
  while (true) {
    if (void* handle = dlopen(name.c_str(), mode)) return handle;
    const std::string reason = dlerror();
    const std::string missing = reason.substr(0, reason.find(": "));
    std::error_code ignored;
    const auto holder =
        std::ranges::find_if(folders, [&](const fs::path& folder) { return fs::exists(folder / missing, ignored); });
    if (missing.starts_with('/') || holder == folders.end() || !tried.insert(missing).second)
      throw Error(Status::kDevice, "Cannot open {}: {}.", name, reason);
    open_with_needs(*holder / missing, folders, RTLD_LAZY | RTLD_LOCAL, tried);
  }
}

const link_map& object_of(void* handle) {
  link_map* object = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&object));
  return *object;
}

// The key under which a library registers its exit handlers, __dso_handle. It is not exported, but it is the first
// word of the library's data that holds its own address. Null if there is none.
void* exit_key_of(void* handle) {
  Dl_info info{};
  if (dladdr(object_of(handle).l_ld, &info) == 0) return nullptr;
  auto* const base = static_cast<char*>(info.dli_fbase);
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(base);
  for (const Elf64_Phdr& segment :
       std::span(reinterpret_cast<const Elf64_Phdr*>(base + header->e_phoff), header->e_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0 || object_of(handle).l_addr == 0) continue;
    auto** const first = reinterpret_cast<void**>(base + segment.p_vaddr - segment.p_vaddr % sizeof(void*));
    for (void*& word : std::span(first, segment.p_filesz / sizeof(void*))) {
      if (word == static_cast<void*>(&word)) return word;
    }
  }
  return nullptr;
}

// HIP 6.3 keeps an object for each thread that calls it, and uses that of the exiting thread in its exit handler. By
// then the object has been freed, unless that thread is the one that loaded HIP. So the loading thread stays, and
// runs the library's exit handlers when their turn comes.
void* open_on_own_thread(const std::function<void*()>& open) {
  struct Keeper {
    pid_t process = getpid();
    std::promise<void*> opened;
    std::promise<void> exiting;
    std::promise<void> finalized;
  };
  const auto keeper = std::make_shared<Keeper>();
  std::thread([keeper, &open] {
    void* key = nullptr;
    try {
      void* const handle = open();
      key = exit_key_of(handle);
      keeper->opened.set_value(handle);
    } catch (...) {
      keeper->opened.set_exception(std::current_exception());
      return;
    }
    keeper->exiting.get_future().wait();
    if (key != nullptr) abi::__cxa_finalize(key);
    keeper->finalized.set_value();
    while (true) pause();  // ending would run the library's handlers for this thread, which are gone
  }).detach();
  void* const handle = keeper->opened.get_future().get();
  const auto finalize = [](int /*status*/, void* kept) {
    auto& waiting = *static_cast<Keeper*>(kept);
    if (getpid() != waiting.process) return;  // a forked child has no such thread
    waiting.exiting.set_value();
    waiting.finalized.get_future().wait();
  };
  on_exit(finalize, keeper.get());
  return handle;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& name, const std::vector<fs::path>& folders, LoadMode mode) {
  const auto open = [&] {
    std::set<std::string> tried;
    return open_with_needs(name, folders, RTLD_NOW | (mode.global ? RTLD_GLOBAL : RTLD_LOCAL), tried);
  };
  const bool on_main_thread = syscall(SYS_gettid) == getpid();
  handle_ = mode.own_thread && !on_main_thread && !loaded(name) ? open_on_own_thread(open) : open();
}

std::optional<fs::path> SharedLibrary::loaded(const std::string& name) {
  void* const handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return handle == nullptr ? std::nullopt : std::optional(fs::absolute(object_of(handle).l_name));
}

std::vector<fs::path> SharedLibrary::loader_folders() {
  void* const program = dlopen(nullptr, RTLD_LAZY);
  Dl_serinfo size{};
  if (dlinfo(program, RTLD_DI_SERINFOSIZE, &size) != 0) return {};
  std::vector<Dl_serinfo> room(size.dls_size / sizeof size + 1, size);
  dlinfo(program, RTLD_DI_SERINFO, room.data());
  std::vector<fs::path> folders;
  for (const Dl_serpath& entry : std::span(&room[0].dls_serpath[0], size.dls_cnt)) {
    if (entry.dls_name[0] == '/') folders.emplace_back(entry.dls_name);
  }
  return folders;
}

fs::path SharedLibrary::path() const { return fs::absolute(object_of(handle_).l_name); }

void* SharedLibrary::find(const std::string& symbol) const {
  if (symbol.empty()) return nullptr;
  void* found = dlsym(handle_, symbol.c_str());
  return found == nullptr && symbol.ends_with("_v2") ? find(symbol.substr(0, symbol.size() - 3)) : found;
}

}  // namespace anywarp

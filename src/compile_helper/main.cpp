// Runs a vendor's NVRTC-like library in a process of its own, so that its crash or hang cannot take the engine along.
#include <dlfcn.h>

#include <cstdio>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>

namespace {

class CompilerLibrary {
 public:
  CompilerLibrary(const char* path, const char* prefix) : handle_(dlopen(path, RTLD_NOW)), prefix_(prefix) {
    if (handle_ == nullptr) throw std::runtime_error(dlerror());
  }

  template <class... Arguments>
  int call(const std::string& name, Arguments... arguments) const {
    void* symbol = dlsym(handle_, (prefix_ + name).c_str());
    if (symbol == nullptr) throw std::runtime_error("The compiler has no function " + prefix_ + name);
    return reinterpret_cast<int (*)(Arguments...)>(symbol)(arguments...);
  }

  std::string fetch(const std::string& what, void* program) const {
    size_t size = 0;
    if (call("Get" + what + "Size", program, &size) != 0) return {};
    std::string bytes(size, '\0');
    return size > 0 && call("Get" + what, program, bytes.data()) == 0 ? bytes : std::string();
  }

 private:
  void* handle_;
  std::string prefix_;
};

constexpr int kFirstOption = 6;

void compile(int argc, char** argv) {
  const CompilerLibrary library(argv[1], argv[2]);
  std::ostringstream text;
  text << std::ifstream(argv[4]).rdbuf();
  const std::string source = text.str();
  void* program = nullptr;
  int status = library.call("CreateProgram", &program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  if (status == 0) {
    status = library.call("CompileProgram", program, argc - kFirstOption, argv + kFirstOption);
    std::fputs(library.fetch("ProgramLog", program).c_str(), stderr);
  }
  if (status != 0) throw std::runtime_error("The compiler returned error " + std::to_string(status));
  std::ofstream binary(argv[5], std::ios::binary);
  if (!(binary << library.fetch(argv[3], program) << std::flush))
    throw std::runtime_error(std::string("Cannot write ") + argv[5]);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < kFirstOption) {
    std::fputs("Usage: anywarp-compile LIBRARY PREFIX PRODUCT SOURCE BINARY [OPTION...]\n", stderr);
    return 2;
  }
  try {
    compile(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

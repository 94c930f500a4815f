#include "device/sim/host_source.h"

#include <algorithm>
#include <regex>
#include <set>

#include "core/error.h"
#include "device/gpu/kernel.h"

namespace anywarp::sim {
namespace {

constexpr std::string_view kBuiltinsFolder = "device/sim/builtins/";
constexpr std::string_view kUsersMark = "#define AW_USERS_CUDA_C";

// The builtins that stand in for a file of assembly; empty for other files.
std::string model_of(std::string_view path) {
  if (path == "kernels/gpu/prelude/nvidia_ptx.h") return "ptx.h";
  return path == "kernels/gpu/prelude/nvidia_bulk_ptx.h" ? "bulk_ptx.h" : "";
}

std::string between(std::string_view line, char open, char close) {
  line.remove_prefix(line.find(open) + 1);
  return std::string(line.substr(0, line.find(close)));
}

// The name of the kernel whose definition starts on this line, or nothing.
std::string kernel_named_in(std::string_view line) {
  if (!line.starts_with("AW_KERNEL ") && !line.starts_with("extern \"C\" __global__ ")) return {};
  const std::string_view head = line.substr(0, line.substr(0, line.find('{')).rfind('('));
  return std::string(head.substr(head.rfind(' ') + 1));
}

// Makes each `extern __shared__ T name[]` a reference to the simulator's memory. It is given the user's lines in turn.
class DynamicSharedBinder {
 public:
  std::string bind(std::string_view line) {
    static const std::regex declaration(R"(extern\s+(volatile\s+)?__shared__\s+([^;\[]*?)\b(\w+)\s*\[\s*\])");
    std::string rest(line);
    std::string bound;
    for (std::smatch found; rest.find("__shared__") != std::string::npos && std::regex_search(rest, found, declaration);
         rest = found.suffix()) {
      follow_braces(found.prefix().str());
      // Outside a function it is stored as a pointer, under the symbol of ours. GCC drops such labels in templates.
      bound += found.format(std::ranges::count(open_, kCode) > 0
                                ? "$`$1 $2 (&$3)[] = *reinterpret_cast<$1 $2 (*)[]>(anywarp::aw_sim_dynamic_shared)"
                                : R"($`extern __thread $1 $2 (&$3)[] __asm__("_ZN7anywarp21aw_sim_dynamic_sharedE"))");
    }
    follow_braces(rest);
    return bound + rest;
  }

 private:
  enum Braces { kScopeOfNames, kCode };

  void follow_braces(std::string_view text) {
    static const std::regex names(R"((namespace[\s\w:]*|extern\s*"C"\s*)$)");
    for (const char letter : text.substr(0, text.find("//"))) {
      if (letter == '{') open_.push_back(std::regex_search(head_, names) ? kScopeOfNames : kCode);
      if (letter == '}' && !open_.empty()) open_.pop_back();
      head_ = letter == '{' || letter == '}' || letter == ';' ? "" : head_ + letter;
    }
  }

  std::vector<Braces> open_;
  std::string head_;  // since the last brace or semicolon
};

class Translator {
 public:
  explicit Translator(const Profile& profile) : profile_(profile) {}

  void add_builtins(const std::string& file) { add_file(format("{}{}", kBuiltinsFolder, file)); }

  void add_text(std::string_view text, std::string path) {
    int number = 1;
    const auto mark_line = [&] { text_ += format("#line {} \"{}\"\n", number, path); };
    mark_line();
    while (!text.empty()) {
      const std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(text.size(), line.size() + 1));
      if (line.starts_with("#line ")) {
        number = std::stoi(between(line, ' ', ' '));
        if (line.find('"') != std::string_view::npos) path = between(line, '"', '"');
        if (!model_of(path).empty()) add_builtins(model_of(path));
        mark_line();
        continue;
      }
      if (line == kUsersMark) {
        add_builtins("cuda_c.h");
        mark_line();
        in_users_text_ = true;
      }
      if (const std::string kernel = kernel_named_in(line); !kernel.empty() && !in_users_text_) {
        note_kernel(kernel);
        mark_line();
      }
      ++number;
      if (!model_of(path).empty() || line == "#pragma once" || paste_included(line)) {
        mark_line();
      } else {
        text_.append(in_users_text_ ? binder_.bind(line) : line) += '\n';
      }
    }
  }

  std::string finish() {
    add_builtins("exports.h");
    return text_ + exports_;
  }

 private:
  void add_file(const std::string& path) {
    if (!added_.insert(path).second) return;
    const std::optional<std::string_view> text = embedded_source(path);
    if (!text) throw Error(Status::kInternal, "The simulator's source {} is not embedded in this build.", path);
    add_text(*text, path);
  }

  // A header that the vendor does not have stays, and the compiler then fails to find it.
  bool paste_included(std::string_view line) {
    if (line.starts_with("#include \"device/sim/")) {
      add_file(between(line, '"', '"'));
      return true;
    }
    if (!line.starts_with("#include <")) return false;
    const auto header = profile_.headers.find(between(line, '<', '>'));
    if (header != profile_.headers.end()) add_builtins(header->second);
    return header != profile_.headers.end();
  }

  // The preprocessor may drop the kernel, and its export must then go too.
  void note_kernel(const std::string& name) {
    text_ += format("#undef AW_SIM_KERNEL\n#define AW_SIM_KERNEL {}\n#define AW_SIM_DEFINED_{}\n", name, name);
    if (kernels_.insert(name).second)
      exports_ += format("#ifdef AW_SIM_DEFINED_{}\nAW_SIM_ENTRY({})\n#endif\n", name, name);
  }

  const Profile& profile_;
  std::string text_;
  std::string exports_;
  std::set<std::string> added_;
  std::set<std::string> kernels_;
  bool in_users_text_ = false;
  DynamicSharedBinder binder_;
};

}  // namespace

std::string host_source(const Profile& profile, std::string_view card_source) {
  std::string macros = format("#define AW_SIM_LANES {}\n", profile.lanes);
  for (const std::string& macro : profile.macros) macros += format("#define {}\n", macro);
  Translator translator(profile);
  translator.add_text(macros, "profile");
  for (const std::string& file : profile.predefined) translator.add_builtins(file);
  translator.add_text(card_source, "kernel");
  // The first line marker says "system header", which silences the warning that no option does.
  return "# 1 \"profile\" 3\n#undef __has_builtin\n# 1 \"profile\"\n" + translator.finish();
}

}  // namespace anywarp::sim

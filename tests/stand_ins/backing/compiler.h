// What the stand-in compilers share: strict options, the compilation itself, and the shapes of a library and a program.
#pragma once

#include <map>
#include <vector>

#include "backing/image.h"

namespace stand_in {

using Words = std::vector<std::string>;

class STAND_IN_API Options {
 public:
  // Each of `accepted` is a whole word ("-O3"), the start of one ("-I*"), or a word with its value behind ("-o +").
  // Refuses any other option.
  Options(const Words& words, const Words& accepted);

  // By the pattern that accepted it.
  bool has(const std::string& pattern) const { return values_.contains(pattern); }
  std::string need(const std::string& pattern) const;

  const std::string& input_path() const { return input_path_; }
  std::string input() const;

 private:
  std::map<std::string, std::string> values_;
  std::string input_path_;
};

struct Job {
  std::string route;  // the compiler's name, in the log and in STAND_IN_CRASH and STAND_IN_HANG
  std::string vendor;
  std::string architecture;
  std::string source;
  std::string stage = "loadable";
  bool finds_headers = true;  // the toolkit's
  bool is_hipcc = false;      // unlike hipRTC, it declares nothing until its headers are included
};

STAND_IN_API Image compile(const Job& job);

// Ends the process with a segmentation fault.
STAND_IN_API void crash();

// The main() of a compiler program: writes what `work` makes of the arguments to the file behind -o.
STAND_IN_API int run_program(int argc, char** argv, Image (*work)(const std::string& program, const Words& words));

// A program of an NVRTC-like library.
struct STAND_IN_API Program {
  std::string source;
  std::string log;
  std::string image;

  int build(int count, const char* const* options, Image (*work)(const std::string& source, const Words& words));
};

}  // namespace stand_in

#define STAND_IN_RTC_TEXT(prefix, What, member)                                           \
  STAND_IN_EXPORT int prefix##Get##What##Size(stand_in::Program* program, size_t* size) { \
    *size = program->member.size();                                                       \
    return 0;                                                                             \
  }                                                                                       \
  STAND_IN_EXPORT int prefix##Get##What(stand_in::Program* program, char* to) {           \
    program->member.copy(to, program->member.size());                                     \
    return 0;                                                                             \
  }

// The functions of an NVRTC-like library, whose result is called `Product`.
#define STAND_IN_RTC(prefix, Product, work)                                                                    \
  STAND_IN_EXPORT int prefix##CreateProgram(stand_in::Program** program, const char* source, const char*, int, \
                                            const char**, const char**) {                                      \
    *program = new stand_in::Program{source};                                                                  \
    return 0;                                                                                                  \
  }                                                                                                            \
  STAND_IN_EXPORT int prefix##CompileProgram(stand_in::Program* program, int count, const char** options) {    \
    return program->build(count, options, work);                                                               \
  }                                                                                                            \
  STAND_IN_EXPORT int prefix##DestroyProgram(stand_in::Program** program) {                                    \
    delete *program;                                                                                           \
    return 0;                                                                                                  \
  }                                                                                                            \
  STAND_IN_RTC_TEXT(prefix, ProgramLog, log)                                                                   \
  STAND_IN_RTC_TEXT(prefix, Product, image)

#include "backing/compiler.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>

#include "backing/chips.h"
#include "backing/faults.h"
#include "core/format.h"
#include "device/sim/host_source.h"
#include "device/sim/toolchain.h"

namespace stand_in {
namespace {

constexpr int kCompilationFailed = 6;
constexpr double kHostCompilerSeconds = 300;

bool lists(const std::string& name, const std::string& route) {
  const Words routes = anywarp::split(setting(name), ',');
  return std::ranges::find(routes, route) != routes.end();
}

void inject_faults(const std::string& route) {
  if (lists("CRASH", route)) crash();
  if (lists("HANG", route)) {
    note(anywarp::format("hanging {}", getpid()));
    sleep(600);
  }
}

anywarp::sim::Profile profile_for(const Job& job) {
  anywarp::sim::Profile profile = chip_profile(job.architecture);
  if (!job.finds_headers) profile.headers.clear();
  if (job.is_hipcc) {
    profile.predefined.resize(1);
    profile.headers = {{"hip/hip_runtime.h", "hip_runtime.h"}, {"hip/hip_fp16.h", "half.h"}};
  }
  return profile;
}

}  // namespace

Options::Options(const Words& words, const Words& accepted) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (!word->starts_with('-')) {
      insist(input_path_.empty(), kInvalidValue, "more than one input: " + *word);
      input_path_ = *word;
      continue;
    }
    const auto pattern = std::ranges::find_if(accepted, [&](const std::string& known) {
      return known == *word || known == *word + " +" ||
             (known.ends_with('*') && word->starts_with(known.substr(0, known.size() - 1)));
    });
    insist(pattern != accepted.end(), kInvalidValue, "unknown option " + *word);
    if (pattern->ends_with(" +")) {
      insist(++word != words.end(), kInvalidValue, *pattern + " needs a value");
      values_[*pattern] = *word;
    } else {
      values_[*pattern] = pattern->ends_with('*') ? word->substr(pattern->size() - 1) : "";
    }
  }
}

std::string Options::need(const std::string& pattern) const {
  insist(has(pattern), kInvalidValue, "the option " + pattern + " is missing");
  return values_.at(pattern);
}

std::string Options::input() const {
  const std::optional<std::string> text = anywarp::read_file(input_path_);
  if (!text) throw Refusal(kInvalidValue, "cannot read the input " + input_path_);
  return *text;
}

void crash() {
  const rlimit no_core_file = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);
  std::raise(SIGSEGV);
}

Image compile(const Job& job) {
  inject_faults(job.route);
  insist(chip_exists(job.vendor, job.architecture), kInvalidValue, "unsupported architecture " + job.architecture);
  const anywarp::TemporaryFolder folder;
  const anywarp::fs::path source = folder.path() / "host.cpp";
  const anywarp::fs::path binary = folder.path() / "host.so";
  anywarp::write_file_atomically(source,
                                 anywarp::sim::host_source(profile_for(job), miscompiled(job.source, job.route)));
  const anywarp::Outcome outcome =
      anywarp::run_process(anywarp::sim::host_command(source, binary), folder.path(), kHostCompilerSeconds);
  insist(outcome.failure.empty(), kInvalidValue, outcome.output);
  note(anywarp::format("compiled {} {}", job.route, job.architecture));
  return {job.vendor, job.architecture, job.stage, anywarp::read_file(binary).value_or("")};
}

int run_program(int argc, char** argv, Image (*work)(const std::string& program, const Words& words)) {
  const std::string program = anywarp::fs::path(argv[0]).filename();
  try {
    Words words(argv + 1, argv + argc);
    const auto flag = std::ranges::find(words, "-o");
    insist(words.end() - flag >= 2, kInvalidValue, "no output file");
    const std::string output = std::move(flag[1]);
    words.erase(flag, flag + 2);
    insist(anywarp::write_file_atomically(output, work(program, words).bytes()), kInvalidValue, "cannot write");
  } catch (const std::exception& error) {
    std::cerr << program << ": error: " << error.what() << '\n';
    return 1;
  }
  return 0;
}

int Program::build(int count, const char* const* options, Image (*work)(const std::string&, const Words&)) {
  try {
    image = work(source, {options, options + count}).bytes();
  } catch (const std::exception& error) {
    log = error.what();
  }
  log += '\0';
  return image.empty() ? kCompilationFailed : 0;
}

}  // namespace stand_in

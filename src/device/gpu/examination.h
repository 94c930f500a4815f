// The proof of one card with one compiler.
#pragma once

#include <set>

#include "device/gpu/proof.h"

namespace anywarp {

// The file in which a Trial notes `name`, such as a fast path's. `subject` is all that it depends on.
fs::path trial_note(std::string_view name, const std::string& subject);

class Examination {
 public:
  // Leaves off the fast paths that have ended an earlier process with this compiler.
  Examination(Driver& driver, Target target, const Toolchain& toolchain, const Examinee& examinee);

  // All that its outcome depends on.
  std::string key() const;

  // Checks the plain primitives, and the fast paths that change a kernel's source. Returns why this compiler cannot be
  // used at all; empty if it can.
  std::string check_compiler();

  // After that, checks what depends on the driver and the libraries: graphs, BLAS and the like.
  void check_card();

  // The process has lived through every trial so far, so earlier deaths in them no longer count.
  void forget_deaths() const;

  const Target& target() const { return target_; }  // without what has failed so far
  const Failures& failures() const { return failures_; }

 private:
  fs::path note_of(std::string_view name) const;
  Target with(const Features& features) const;
  std::string compile(const Kernel& kernel, const Features& features) const;
  void run(const Features& features, const std::string& binary,
           const std::function<void(Feature, const std::function<void()>&)>& each) const;
  void run(const Features& features, const std::string& binary) const;
  std::string attempt(std::string_view name, const std::function<void()>& work) const;
  bool passes_together(const std::string& binary) const;
  void add_paths_in_turn();
  void check_shared_memory();
  void switch_off(const FastPath& path, std::string why);

  Driver& driver_;
  Target target_;
  const Toolchain& toolchain_;
  const Examinee& examinee_;
  std::string compiler_key_;
  std::string objection_;  // to the plain primitives
  std::string plain_;      // the probe's binary without fast paths
  std::string binary_;     // and with those that have passed
  Failures failures_;
  mutable std::set<fs::path> notes_;  // of the trials made
};

}  // namespace anywarp

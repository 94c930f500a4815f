// A card proves itself before its first use: what it computes is compared with the CPU.
#pragma once

#include <map>

#include "device/gpu/compiler.h"
#include "device/gpu/driver.h"

namespace anywarp {

using Failures = std::map<std::string, std::string>;  // by fast path: why it is off

struct Proof {
  size_t toolchain;  // the first of those that get the most fast paths right
  Target target;     // with only what has passed
  Failures failures;
};

struct Examinee {
  std::string id;
  std::string subject;  // the card, its driver and its BLAS: a change in any of them calls for a new proof
  bool again = false;   // even if a verdict is cached
  bool may_flush_float16 = false;
  std::function<bool()> start_blas;  // false if it does not start; may be called twice
};

// Warns of each fast path that fails, or that has ended an earlier process. Throws if no compiler gets the plain
// primitives right.
Proof prove(Driver& driver, const Target& target, const std::vector<Toolchain>& toolchains, const Examinee& examinee);

}  // namespace anywarp

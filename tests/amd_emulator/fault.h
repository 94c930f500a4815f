#pragma once

#include <stdexcept>

namespace amd_emulator {

// Something that a kernel may not do, or that the emulator does not know. It ends the launch with an error.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace amd_emulator

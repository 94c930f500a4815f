// The questions of a card's proof, and their right answers. Each check throws an Error that names what differed.
#pragma once

#include <vector>

#include "device/gpu/driver.h"

namespace anywarp::probe {

// Its binary also holds the kernel of check_launch().
Kernel kernel(const Features& features);

// Those primitives that `path` speeds up, in whatever form `target` gives them. Null stands for those that have one
// form only. `launch` runs the kernel above.
void check_primitives(Driver& driver, const Driver::Launcher& launch, const Target& target, Feature path,
                      bool may_flush_float16);

// A grid of three dimensions, large arguments, atomics, sums handed from block to block, and that much shared memory.
void check_launch(Driver& driver, const std::string& binary, int shared_bytes);

// A graph of several kernels, recorded while another thread uses the card.
void check_graph(Driver& driver, const Driver::Launcher& launch);

// The kernel that writes to mapped memory, and its check.
Kernel hand_over_kernel();
void check_mapped_memory(Driver& driver, const Driver::Launcher& hand_over);

// Every form of product that we ask of BLAS with operands of that type, small and at a model's size.
void check_blas(Driver& driver, DType dtype, bool may_flush_float16);

// A copy of `data` in the card's memory.
std::shared_ptr<void> on_card(Driver& driver, const void* data, int64_t bytes);

}  // namespace anywarp::probe

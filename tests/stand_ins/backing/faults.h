// The faults that STAND_IN_FAULT can give any vendor's card. docs/simulator.md lists them.
#pragma once

#include "device/sim/simulated_driver.h"

namespace stand_in {

bool has_fault(const std::string& name);

// Aborts the process for abort-<place>, ends it quietly for exit-<place>, and waits for ten minutes for hang-<place>.
void abort_or_hang(const std::string& place);

// The source as a faulty compiler would read it.
std::string miscompiled(std::string source, const std::string& compiler);

// A BLAS product. The operands are the card's, which here is the host's memory.
void multiply_with_faults(anywarp::sim::SimulatedDriver& driver, anywarp::BlasProduct product);

}  // namespace stand_in

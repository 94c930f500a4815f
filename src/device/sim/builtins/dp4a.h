#pragma once

#include "device/sim/builtins/common.h"

inline int __dp4a(int a, int b, int c) { return anywarp::sim::add_wrapping(anywarp::sim::dot4(true, a, true, b), c); }

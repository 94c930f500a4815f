#include "device/gpu/target.h"

#include <map>

#include "core/error.h"
#include "core/system.h"

namespace anywarp {

Features without_disabled(Features features) {
  const std::map<std::string, bool*> switches = {{"async_copy", &features.async_copy},
                                                 {"blas", &features.blas},
                                                 {"early_launch", &features.early_launch},
                                                 {"graphs", &features.graphs},
                                                 {"matrix", &features.matrix}};
  for (const std::string& name : split(environment("ANYWARP_DISABLE").value_or(""), ',')) {
    require(switches.contains(name),
            "ANYWARP_DISABLE names '{}'. Choose from async_copy, blas, early_launch, graphs and matrix.", name);
    *switches.at(name) = false;
  }
  return features;
}

}  // namespace anywarp

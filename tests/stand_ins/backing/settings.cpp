#include "backing/settings.h"

#include <fstream>

#include "core/system.h"

namespace stand_in {

std::string setting(const std::string& name, const std::string& usual) {
  return anywarp::environment(("STAND_IN_" + name).c_str()).value_or(usual);
}

void note(const std::string& event) { std::ofstream(setting("LOG", "/dev/null"), std::ios::app) << event + '\n'; }

}  // namespace stand_in

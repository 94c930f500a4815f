#include "backing/chips.h"

#include <algorithm>

namespace stand_in {

anywarp::sim::Profile chip_profile(const std::string& architecture) {
  if (architecture != "gfx90c") return anywarp::sim::profile_of(architecture);
  anywarp::sim::Profile profile = anywarp::sim::profile_of("gfx906");
  profile.architecture = architecture;
  std::ranges::replace(profile.macros, std::string("__gfx906__ 1"), "__gfx90c__ 1");
  return profile;
}

bool chip_exists(const std::string& vendor, const std::string& architecture) {
  if (architecture == "gfx90c") return vendor == "amd";
  return std::ranges::any_of(anywarp::sim::profiles(), [&](const anywarp::sim::Profile& profile) {
    return profile.vendor == vendor && profile.architecture == architecture;
  });
}

}  // namespace stand_in

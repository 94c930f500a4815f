#include "runtime/offload/route_history.h"

#include <nlohmann/json.hpp>

namespace anywarp {

// The cache checks an entry's digest, so what it gives is what write() stored.
RouteHistory::Counts RouteHistory::read() const {
  const std::optional<std::string> text = cache_.find(key_);
  return text ? nlohmann::json::parse(*text).get<Counts>() : Counts();
}

void RouteHistory::write(Counts counts) const {
  counts.merge(read());
  cache_.store(key_, nlohmann::json(counts).dump());
}

}  // namespace anywarp

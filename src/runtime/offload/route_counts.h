#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace anywarp {

// How often tokens chose each expert of a layer, of late and in the long run. Older steps count less.
class RouteCounts {
 public:
  explicit RouteCounts(int64_t experts) : recent_(experts), lasting_(experts) {}

  // The routes of one step. Ids past the last expert are another rank's.
  void add(std::span<const int32_t> ids, int64_t tokens);

  // The busiest of `outside` and the idlest of `inside`, if chance hardly explains that the first got more of late.
  struct Pair {
    int32_t busy;
    int32_t idle;
  };
  std::optional<Pair> worth_exchanging(std::span<const int32_t> inside, std::span<const int32_t> outside) const;

  // What is kept from one run to the next.
  const std::vector<float>& lasting() const { return lasting_; }
  void start_from(std::vector<float> lasting, int64_t routes_per_token);

 private:
  std::vector<float> recent_;
  std::vector<float> lasting_;
};

}  // namespace anywarp

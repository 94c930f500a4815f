#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <string>

namespace anywarp {

// Which rows of a table hold the features of which image. It only keeps the records, and touches no device. A row is
// reused without waiting, since the device works in order.
class FeatureCache {
 public:
  explicit FeatureCache(int64_t rows) : rows_(rows) {}

  // The first row of that image, if it is here.
  std::optional<int64_t> find(const std::string& key);

  // The first of `count` rows for a new one. The images that were used longest ago make room.
  int64_t add(const std::string& key, int64_t count);

 private:
  struct Entry {
    std::string key;
    int64_t first;
    int64_t count;
    int64_t last_use;
  };

  int64_t rows_;
  int64_t uses_ = 0;
  std::list<Entry> entries_;  // by rising row
};

}  // namespace anywarp

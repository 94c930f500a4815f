#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "device/sim/abi.h"

namespace anywarp::sim {

constexpr int kPoison = 0xff;  // a NaN in every float type

inline Range range_of(const void* data, size_t bytes) {
  return {reinterpret_cast<Address>(data), reinterpret_cast<Address>(data) + bytes};
}

inline bool contains(Range range, Address address, Address bytes) {
  return range.begin <= address && address < range.end && bytes <= range.end - address;
}

// Buffers that start out poisoned, and lie far enough apart that an overrun of one does not land in the next.
class Buffers {
 public:
  std::byte* allocate(int64_t bytes);

  // False if no buffer starts at `data`.
  bool release(const void* data);

  // A module's variables, which the host and other kernels may reach by their addresses.
  void adopt(std::shared_ptr<void> owner, Range range) { buffers_[range.begin] = {std::move(owner), range}; }

  // Memory of another owner that counts as buffers too, until the next call.
  void borrow(std::vector<Range> ranges) { borrowed_ = std::move(ranges); }

  // The buffer that holds all of these bytes.
  std::optional<Range> find(Address address, Address bytes) const;
  bool holds(const void* data, int64_t bytes) const { return find(reinterpret_cast<Address>(data), bytes).has_value(); }

  int64_t used_bytes() const { return used_bytes_; }

 private:
  struct Buffer {
    std::shared_ptr<void> owner;
    Range range;
  };

  std::map<Address, Buffer> buffers_;
  std::vector<Range> borrowed_;
  int64_t used_bytes_ = 0;
};

}  // namespace anywarp::sim

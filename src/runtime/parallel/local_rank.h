// Which device each rank takes, and what it shares with others.
#pragma once

#include <array>

#include "device/discovery.h"
#include "device/ranks/peers.h"
#include "runtime/placement.h"

namespace anywarp {

// Text that ranks can exchange. A longer one is cut.
struct Label {
  Label() = default;
  explicit Label(std::string_view text) { text.copy(letters.data(), letters.size() - 1); }
  std::string text() const { return letters.data(); }
  bool operator==(const Label&) const = default;

  std::array<char, 128> letters{};
};

// One rank among those of its machine.
class LocalRank {
 public:
  // All ranks make theirs together.
  explicit LocalRank(Peers& peers);

  const Label& host() const { return host_; }
  int threads(int asked) const;  // its share of those of its process, or of the cores

  // `devices` is one name, or a list with one for each rank or for each of this machine's.
  OpenedDevice open(const std::string& devices, int threads) const;

  // What it may plan with, beside `on_device` - 1 other ranks.
  Memories memories(Device& device, int on_device) const;

 private:
  std::string nth_card(const std::string& kind) const;

  int rank_;
  int ranks_;
  Label host_;
  int on_host_ = 0;
  int place_ = 0;       // among those
  int in_process_ = 0;  // ranks, as are these
  int on_cores_ = 0;
};

}  // namespace anywarp

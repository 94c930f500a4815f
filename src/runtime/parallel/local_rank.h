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

// The cards that a `kind` of device means, such as auto, gpu or amd; at least `wanted`, if there are so many. None for
// any other name.
std::vector<Card> cards_of_kind(const std::string& kind, int wanted);

// What a model may plan with, before it is divided among ranks. Replicas share the host, and never a card.
Memories memories_for(Device& device, const LoadOptions& options);

// One rank among those of its machine.
class LocalRank {
 public:
  // A collective call: all ranks must construct their LocalRank together.
  explicit LocalRank(Peers& peers);

  const Label& host() const { return host_; }
  int threads(int asked) const;  // this rank's share of `asked`, or of the cores if that is 0

  // `devices` is one name, or a list with one for each rank or for each of this machine's.
  OpenedDevice open(const std::string& devices, int threads) const;

  // This rank's share of the memory. `on_device` ranks use the device, including this one.
  Memories memories(Device& device, int on_device, const LoadOptions& options) const;

 private:
  std::string nth_card(const std::string& kind) const;

  int rank_;
  int ranks_;
  Label host_;
  int on_host_ = 0;     // ranks on this machine
  int place_ = 0;       // this rank's index among them
  int in_process_ = 0;  // ranks in this process
  int on_cores_ = 0;    // ranks with the same CPU affinity
};

}  // namespace anywarp

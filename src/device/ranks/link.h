// Carries steps round the ring of a pipeline's stages, through the host's memory.
#pragma once

#include "core/system.h"
#include "device/ranks/peers.h"

namespace anywarp {

struct Parcel {
  std::vector<int32_t> words;  // none: the sender has closed its link
  std::span<const std::byte> payload;
};

// One rank's place in a ring: it sends to the next rank, and receives from the previous one.
//
// A step may take any time to come round, so a long wait is no sign of a fault. Instead each rank vouches that it is
// alive, and the next one fails the peers when that has stopped for their timeout.
class Link {
 public:
  virtual ~Link() = default;

  // Never waits. The payload is not copied: leave it alone until the receiver has finished with it.
  virtual void send(Parcel parcel) = 0;

  // Nothing if no parcel has come in that time. The payload is valid until the next call. While the ring is idle, call
  // it every Peers::heartbeat_seconds().
  std::optional<Parcel> receive(double seconds);

  // A rank stops vouching while it depends on something that may hang, such as a card.
  virtual void vouch(bool alive) = 0;

  // Sends the last parcel, and waits until the receiver no longer needs this process.
  virtual void close() = 0;

 protected:
  Link(Peers& peers, int previous) : peers_(peers), previous_(previous) {}

  Peers& peers() const { return peers_; }
  int previous() const { return previous_; }

 private:
  virtual std::optional<Parcel> take() = 0;
  // Sleeps for a moment, at most until a parcel comes. `waited` is in seconds.
  virtual void pause(double waited) = 0;
  // Whether the previous rank has vouched since the last call.
  virtual bool heard() = 0;

  Peers& peers_;
  int previous_;
  Stopwatch since_check_;
  double silence_ = 0;  // seconds
};

}  // namespace anywarp

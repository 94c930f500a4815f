#pragma once

#include "device/gpu/gpu_device.h"
#include "ops/moe/experts.h"

namespace anywarp::ops {

// Streams the host's experts to a card during one step, still quantised, in the order that a dry run showed. They are
// copied in waves (a few experts each) into a ring of buffers, so that the copies run ahead of the layer being
// computed.
class ExpertStream {
 public:
  // Gets one wave as dense matrices on the card, and the index of its first expert among the host's.
  using Use = std::function<void(const Matrix& unpacked, int64_t first)>;

  explicit ExpertStream(Device& card);

  // The ring, in the card's memory. Its size follows from the waves that dry runs asked for.
  int64_t bytes() const { return ring_size() * slot_bytes(); }
  void allocate();

  // Pins the experts' memory, once they are loaded. False if the driver refuses, which makes copies several times
  // slower.
  bool pin();

  // How long a step's copies take, extrapolated from the first few.
  double measure_seconds();

  void begin_step();

  // Unpacks one of a layer's sets, a wave at a time.
  void for_each_wave(Workspace& workspace, const Experts& on_host, Matrix Experts::Slice::*set, const Use& use);

 private:
  using Wave = std::vector<Matrix>;  // some members of a set, from each slice

  struct Slot {
    Tensor memory;
    std::unique_ptr<Uploader> uploader;
  };

  int64_t slot_bytes() const;
  int64_t ring_size() const;
  Slot& slot_of(size_t wave) { return ring_[wave % ring_.size()]; }
  void send(size_t wave);
  void unpack_next(const Tensor& dense, const Wave& wave);

  GpuDevice& card_;
  std::vector<Wave> waves_;
  size_t next_ = 0;
  std::vector<Slot> ring_;
  std::vector<std::shared_ptr<void>> pins_;
};

}  // namespace anywarp::ops

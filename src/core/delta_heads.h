#pragma once

#include <cstdint>

namespace anywarp {

// The sizes of a Gated DeltaNet layer.
struct DeltaHeads {
  int key_heads = 0;
  int value_heads = 0;  // a multiple of key_heads
  int key_dim = 0;
  int value_dim = 0;
  int taps = 0;               // of the convolution
  bool tiled = false;         // value heads take the key heads in turn, as GGUF orders them; else in groups
  bool sigmoid_gate = false;  // the result is gated by a sigmoid, and not by silu

  int key_head_of(int head) const { return tiled ? head % key_heads : head / (value_heads / key_heads); }
  int64_t key_width() const { return int64_t{key_heads} * key_dim; }
  int64_t value_width() const { return int64_t{value_heads} * value_dim; }
  int64_t channels() const { return 2 * key_width() + value_width(); }
  int64_t row_width() const { return channels() + value_width() + int64_t{2} * value_heads; }
  int64_t memory_floats() const { return value_width() * key_dim; }
  int64_t state_floats() const { return memory_floats() + taps * channels(); }
};

}  // namespace anywarp

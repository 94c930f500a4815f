// What a simulated kernel and the simulator know of each other. Compiled into both, so it includes nothing.
#pragma once

namespace anywarp::sim {

using Address = unsigned long;

// A Core lies at the start of an arena aligned to this, and its threads' stacks lie behind it. So a kernel finds the
// Core from its stack pointer, which is several times as fast as a thread-local variable of a shared object.
constexpr Address kArenaBytes = Address{256} << 20;
constexpr Address kStackBytes = 48 << 10;

constexpr int kMaxLanes = 64;
constexpr int kSlotBytes = 64;
constexpr int kProductBytes = 272;
constexpr int kRecentRanges = 512;
constexpr int kRecentShift = 12;

struct Index {
  unsigned x, y, z;
};

struct Range {
  Address begin, end;
};

// What a thread stops for. The first five need the whole warp, and the barrier the whole block. At kSignal a warp lets
// the others run, since it waits for one of them to count in Core::signals.
enum Wait { kExchange, kFloat16Product, kBFloat16Product, kInt8Product, kSignal, kBarrier, kEnd, kWaits };

// Lanes scatter their operands' bits, wait for a product, and gather their sums. For int8, an element is two bytes
// along k.
struct Tiles {
  unsigned short a[16][16];  // [m][k]
  unsigned short b[16][16];  // [k][n]
  float product[16][16];     // [m][n]
};

// What a TensorMap holds here. All is in bytes, and the innermost axis comes first.
struct Tiling {
  const char* data;
  long sizes[4];
  long strides[4];
  unsigned box[4];
  bool swizzled;
};

// The block that one host thread is running.
struct Core {
  unsigned thread;  // the one that runs now
  Index block;
  Index block_size;
  Index grid_size;
  unsigned signals;

  // What each lane gives to the others. They stay readable from the end of one wait to the start of the next.
  char (*slots)[kSlotBytes];
  unsigned long exchanging;  // a bit for each lane that took part
  alignas(64) Tiles tiles;
  float wide_operands[2][2][32][16];  // [which 128 threads][A or B][row][k], for an instruction of that many

  // Memory that is known to be the kernel's, by address >> kRecentShift.
  Range recent[kRecentRanges];

  void (*wait)(Core*, Wait);

  // For an access that is not in `recent`. Fails unless the memory is the kernel's.
  void (*check)(Core*, Address, Address bytes, bool writes);

  // Copies of 16 bytes that land only when they are awaited. A null source means zeros.
  void (*copy_async)(Core*, void* to, const void* from);
  void (*commit_copies)(Core*);
  void (*await_copies)(Core*, int groups_left);

  // Products by a group of warps. `finish` gets a copy of `product`, of up to kProductBytes, when it is awaited.
  void (*start_product)(Core*, void (*finish)(const void*), const void* product, Address bytes);
  void (*commit_products)(Core*);
  void (*await_products)(Core*, int groups_left);

  // Ends the launch with an error, and does not return.
  void (*fail)(Core*, const char* reason);
};

// A module exports, for each of its kernels, an Entry named aw_sim_entry_<kernel> and, if it has launch bounds, an int
// named aw_sim_bound_<kernel>. aw_sim_bind(void*) gives the calling host thread's kernels their dynamic shared memory.
// Users' CUDA C also exports aw_sim_may_diverge: its last warp may be partly empty, threads that have ended count as
// having reached a barrier, and shuffles may leave lanes out.
struct Entry {
  void (*run)(const void* arguments);
  Address argument_bytes;
};

}  // namespace anywarp::sim

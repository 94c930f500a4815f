// What a simulated kernel and the simulator know of each other. Compiled into both, so it includes nothing.
#pragma once

namespace anywarp::sim {

struct Index {
  unsigned x, y, z;
};

constexpr int kExchangeBytes = 64;

// One GPU thread, and the services that suspend it.
struct Thread {
  Index index;
  Index block;
  Index block_size;
  Index grid_size;

  void (*barrier)(Thread*);

  // Waits for the whole warp, then returns what every lane gave, kExchangeBytes apart.
  const char* (*exchange)(Thread*, const void* mine, int bytes);

  // Copies of 16 bytes that land only when they are awaited. A null source means zeros.
  void (*copy_async)(Thread*, void* to, const void* from);
  void (*commit_copies)(Thread*);
  void (*await_copies)(Thread*, int groups_left);

  // Ends the launch with an error, and does not return.
  void (*fail)(Thread*, const char* reason);
};

using Entry = void (*)(Thread* thread, const void* arguments);

}  // namespace anywarp::sim

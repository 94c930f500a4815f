// What this process may use of the machine, container limits included.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/system.h"

namespace anywarp {

struct ThreadCount {
  int threads = 1;
  std::string reason;  // such as "the container's CPU quota"
};

// `root` stands for "/", so that tests can supply their own /proc and /sys.

// The least of physical cores within the affinity mask and the container's quota.
ThreadCount default_threads(const fs::path& root = "/");

struct MemoryNode {
  int id = 0;
  std::vector<int> cpus;
};

// Those whose memory this process may use and on which it may run, each with the processors that it may use there.
std::vector<MemoryNode> memory_nodes(const fs::path& root = "/");

// Asks for pages that are not yet touched to come from that node. The system may refuse, which costs only speed.
void prefer_node(void* data, int64_t bytes, int node);

struct MemoryInfo {
  int64_t total = 0;
  int64_t available = 0;  // reclaimable file pages count as available
};
MemoryInfo host_memory(const fs::path& root = "/");

int64_t peak_resident_bytes();
std::string processor_name();

// Those of the processor's extensions that matter to matrix products, by the system's names for them.
std::vector<std::string> processor_features(const fs::path& root = "/");

}  // namespace anywarp

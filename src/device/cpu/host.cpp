#include "device/cpu/host.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <set>
#include <thread>
#include <vector>

#include "core/format.h"

namespace anywarp {
namespace {

std::string text_of(const fs::path& file) { return read_file(file).value_or(""); }

// The number that `text` starts with, if any: "max" has none.
std::optional<int64_t> leading_number(std::string_view text) {
  int64_t value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) return std::nullopt;
  return value;
}

// The rest of the line that reads "key: value" or "key value".
std::string field(const std::string& text, std::string_view key) {
  for (const std::string& line : split(text, '\n')) {
    if (!line.starts_with(key)) continue;
    const size_t start = line.find_first_not_of(": \t", key.size());
    if (start != key.size() && start != std::string::npos) return line.substr(start);
  }
  return "";
}

// From a list such as "0-3,8".
std::set<int64_t> parse_cpus(const std::string& list) {
  std::set<int64_t> cpus;
  for (const std::string& range : split(list, ',')) {
    const int64_t last = leading_number(range.substr(range.find('-') + 1)).value_or(-1);
    for (int64_t cpu = leading_number(range).value_or(0); cpu <= last; ++cpu) cpus.insert(cpu);
  }
  return cpus;
}

bool lists(std::string_view items, std::string_view item) {
  const std::vector<std::string> all = split(items, ',');
  return std::find(all.begin(), all.end(), item) != all.end();
}

// This process's group in the version 1 hierarchy with `controller`, or in that of version 2 if it is empty.
fs::path own_group(const fs::path& root, std::string_view controller) {
  for (const std::string& line : split(text_of(root / "proc/self/cgroup"), '\n')) {  // id:controllers:group
    const size_t first = line.find(':') + 1;
    const size_t second = line.find(':', first);
    if (second == std::string::npos) continue;
    if (controller.empty() ? second == first : lists(line.substr(first, second - first), controller))
      return line.substr(second + 1);
  }
  return "/";
}

// The folders of this process's control group and of all its visible ancestors, since the limits of each apply.
std::vector<fs::path> control_groups(const fs::path& root, std::string_view controller) {
  std::vector<fs::path> folders;
  for (const std::string& line : split(text_of(root / "proc/self/mountinfo"), '\n')) {
    // id parent device mounted-group mount-point ... - type source options
    const std::vector<std::string> words = split(line, ' ');
    if (words.size() < 10) continue;
    const std::string& type = words[words.size() - 3];
    if (type != "cgroup2" && (type != "cgroup" || !lists(words.back(), controller))) continue;
    folders.push_back(root / fs::path(words[4]).relative_path());
    for (const fs::path& step : own_group(root, type == "cgroup2" ? "" : controller).lexically_relative(words[3])) {
      if (step == "." || step == "..") break;
      folders.push_back(folders.back() / step);
    }
  }
  return folders;
}

// In whole processors, rounded down: a thread that is throttled stalls all the others.
std::optional<int64_t> cpu_quota(const fs::path& group) {
  std::vector<std::string> words = split(text_of(group / "cpu.max"), ' ');
  if (words.size() != 2) words = {text_of(group / "cpu.cfs_quota_us"), text_of(group / "cpu.cfs_period_us")};
  const int64_t quota = leading_number(words[0]).value_or(0);
  const int64_t period = leading_number(words[1]).value_or(0);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::max<int64_t>(quota / period, 1);
}

struct MemoryFiles {
  const char* limit;
  const char* usage;
  std::string_view file_pages[2];  // keys of memory.stat
};

constexpr MemoryFiles kMemoryFiles[] = {
    {"memory.max", "memory.current", {"active_file", "inactive_file"}},
    {"memory.limit_in_bytes", "memory.usage_in_bytes", {"total_active_file", "total_inactive_file"}},
};

}  // namespace

std::vector<MemoryNode> memory_nodes(const fs::path& root) {
  const std::string status = text_of(root / "proc/self/status");
  const std::set<int64_t> allowed = parse_cpus(field(status, "Cpus_allowed_list"));
  std::vector<MemoryNode> nodes;
  for (const int64_t id : parse_cpus(field(status, "Mems_allowed_list"))) {
    MemoryNode node{static_cast<int>(id)};
    for (const int64_t cpu : parse_cpus(text_of(root / format("sys/devices/system/node/node{}/cpulist", id)))) {
      if (allowed.contains(cpu)) node.cpus.push_back(static_cast<int>(cpu));
    }
    if (!node.cpus.empty()) nodes.push_back(std::move(node));
  }
  return nodes;
}

// By the bare system call, as libnuma is not everywhere.
void prefer_node(void* data, int64_t bytes, int node) {
  constexpr int kPreferred = 1;  // MPOL_PREFERRED: a full node spills over, where binding would kill the process
  std::array<uint64_t, 16> mask{};
  if (node >= 64 * std::ssize(mask)) return;
  mask[node / 64] = uint64_t{1} << node % 64;
  syscall(SYS_mbind, data, bytes, kPreferred, mask.data(), 64 * mask.size() + 1, 0);
}

ThreadCount default_threads(const fs::path& root) {
  const fs::path topology = root / "sys/devices/system/cpu";
  const std::set<int64_t> online = parse_cpus(text_of(topology / "online"));
  std::set<int64_t> allowed = parse_cpus(field(text_of(root / "proc/self/status"), "Cpus_allowed_list"));
  if (allowed.empty()) allowed = parse_cpus(format("0-{}", std::max(std::thread::hardware_concurrency(), 1U) - 1));
  if (!online.empty()) std::erase_if(allowed, [&](int64_t cpu) { return !online.contains(cpu); });

  std::set<int64_t> cores;  // each known by its first hardware thread
  for (const int64_t cpu : allowed)
    cores.insert(leading_number(text_of(topology / format("cpu{}/topology/thread_siblings_list", cpu))).value_or(cpu));

  ThreadCount count{std::max(static_cast<int>(cores.size()), 1),
                    allowed.size() < online.size() ? "the physical cores in the affinity mask" : "the physical cores"};
  for (const fs::path& group : control_groups(root, "cpu"))
    if (const std::optional<int64_t> quota = cpu_quota(group); quota && *quota < count.threads)
      count = {static_cast<int>(*quota), "the container's CPU quota"};
  return count;
}

MemoryInfo host_memory(const fs::path& root) {
  const std::string meminfo = text_of(root / "proc/meminfo");
  const auto bytes_or = [&](std::string_view key, int64_t fallback) {
    return leading_number(field(meminfo, key)).value_or(fallback / 1024) * 1024;
  };
  MemoryInfo memory;
  memory.total = bytes_or("MemTotal", sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  memory.available = bytes_or("MemAvailable", memory.total);

  for (const fs::path& group : control_groups(root, "memory")) {
    for (const MemoryFiles& files : kMemoryFiles) {
      const std::optional<int64_t> limit = leading_number(text_of(group / files.limit));
      if (!limit) continue;
      const std::string statistics = text_of(group / "memory.stat");
      int64_t held = leading_number(text_of(group / files.usage)).value_or(0);
      for (const std::string_view key : files.file_pages) held -= leading_number(field(statistics, key)).value_or(0);
      memory.total = std::min(memory.total, *limit);
      memory.available = std::clamp<int64_t>(*limit - std::max<int64_t>(held, 0), 0, memory.available);
    }
  }
  return memory;
}

// getrusage is the second choice because its figure carries over from the program that started this one.
int64_t peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return leading_number(field(text_of("/proc/self/status"), "VmHWM")).value_or(usage.ru_maxrss) * 1024;
}

std::string processor_name() {
  const std::string name = field(text_of("/proc/cpuinfo"), "model name");
  return name.empty() ? "CPU" : name;
}

std::vector<std::string> processor_features(const fs::path& root) {
  std::vector<std::string> features;
  for (const std::string& line : split(read_file(root / "proc/cpuinfo").value_or(""), '\n')) {
    if (!line.starts_with("flags") && !line.starts_with("Features")) continue;
    for (const std::string& flag : split(line, ' ')) {
      for (const char* stem : {"avx", "amx", "fma", "f16c", "asimd", "sve", "i8mm", "bf16"}) {
        if (flag.starts_with(stem)) features.push_back(flag);
      }
    }
    break;
  }
  return features;
}

}  // namespace anywarp

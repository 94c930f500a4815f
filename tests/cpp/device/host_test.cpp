#include "device/cpu/host.h"

#include <gtest/gtest.h>

#include "core/format.h"

namespace anywarp {
namespace {

constexpr int64_t kGiB = int64_t{1} << 30;

// A machine with 8 cores of two hardware threads, and 48 of 64 GiB available.
class Host : public testing::Test {
 protected:
  void SetUp() override {
    write("proc/meminfo", "MemTotal:       67108864 kB\nMemFree:  1 kB\nMemAvailable:   50331648 kB");
    write("proc/self/status", "Cpus_allowed:\tffff\nCpus_allowed_list:\t0-63");
    write("sys/devices/system/cpu/online", "0-15");
    for (int cpu = 0; cpu < 16; ++cpu)
      write(format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
            format("{},{}", cpu % 8, cpu % 8 + 8));
  }

  template <class Value>
  void write(const fs::path& name, const Value& value) const {
    fs::create_directories((root() / name).parent_path());
    ASSERT_TRUE(write_file_atomically(root() / name, format("{}\n", value)));
  }

  void join_version_2_group() const {
    write("proc/self/mountinfo", "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate");
    write("proc/self/cgroup", "0::/pod/box");
  }

  // As in Docker, which mounts the container's own group at the top.
  void join_version_1_group() const {
    write("proc/self/mountinfo",
          "40 35 0:33 /docker/1f /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
          "41 35 0:34 /docker/1f /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
          "42 35 0:35 /docker/1f /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory");
    write("proc/self/cgroup", "5:cpuset:/docker/1f\n4:memory:/docker/1f/job\n3:cpu,cpuacct:/docker/1f\n0::/");
  }

  const fs::path& root() const { return folder_.path(); }

 private:
  TemporaryFolder folder_;
};

TEST_F(Host, MemoryNodesAreThoseWithPermittedMemoryAndProcessors) {
  EXPECT_TRUE(memory_nodes(root()).empty());
  write("proc/self/status", "Cpus_allowed_list:\t2-9\nMems_allowed_list:\t0,2-4");
  for (const auto& [node, cpus] : {std::pair{0, "0-3,12"}, {1, "4-7"}, {2, "8-11"}, {3, "13-15"}, {4, ""}})
    write(format("sys/devices/system/node/node{}/cpulist", node), cpus);
  const std::vector<MemoryNode> nodes = memory_nodes(root());
  ASSERT_EQ(nodes.size(), 2);
  EXPECT_EQ(std::pair(nodes[0].id, nodes[0].cpus), std::pair(0, std::vector{2, 3}));
  EXPECT_EQ(std::pair(nodes[1].id, nodes[1].cpus), std::pair(2, std::vector{8, 9}));
}

TEST_F(Host, CountsPhysicalCoresWithinTheAffinityMask) {
  EXPECT_EQ(default_threads(root()).threads, 8);
  EXPECT_EQ(default_threads(root()).reason, "the physical cores");
  write("proc/self/status", "Cpus_allowed_list:\t0-1,8,11");
  EXPECT_EQ(default_threads(root()).threads, 3);
  EXPECT_EQ(default_threads(root()).reason, "the physical cores in the affinity mask");
}

TEST_F(Host, ObeysTheLeastQuotaOfNestedVersion2Groups) {
  join_version_2_group();
  write("sys/fs/cgroup/pod/box/cpu.max", "max 100000");
  EXPECT_EQ(default_threads(root()).threads, 8);
  write("sys/fs/cgroup/pod/cpu.max", "350000 100000");
  EXPECT_EQ(default_threads(root()).threads, 3);
  EXPECT_EQ(default_threads(root()).reason, "the container's CPU quota");
  write("sys/fs/cgroup/pod/box/cpu.max", "20000 100000");
  EXPECT_EQ(default_threads(root()).threads, 1);
}

TEST_F(Host, ObeysAVersion1Quota) {
  join_version_1_group();
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", 100000);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", -1);
  EXPECT_EQ(default_threads(root()).threads, 8);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", 200000);
  EXPECT_EQ(default_threads(root()).threads, 2);
}

TEST_F(Host, CountsFilePagesAsAvailableInAVersion2Group) {
  join_version_2_group();
  write("sys/fs/cgroup/pod/box/memory.max", "max");
  EXPECT_EQ(host_memory(root()).total, 64 * kGiB);
  EXPECT_EQ(host_memory(root()).available, 48 * kGiB);
  write("sys/fs/cgroup/pod/memory.max", 8 * kGiB);
  write("sys/fs/cgroup/pod/memory.current", 7 * kGiB);
  write("sys/fs/cgroup/pod/memory.stat", format("anon 1\ninactive_file {}\nactive_file {}", 3 * kGiB, kGiB));
  EXPECT_EQ(host_memory(root()).total, 8 * kGiB);
  EXPECT_EQ(host_memory(root()).available, 5 * kGiB);
}

TEST_F(Host, ObeysANestedVersion1MemoryLimit) {
  join_version_1_group();
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", 4 * kGiB);
  write("sys/fs/cgroup/memory/job/memory.usage_in_bytes", 3 * kGiB);
  write("sys/fs/cgroup/memory/job/memory.stat", format("inactive_file 0\ntotal_inactive_file {}", kGiB));
  EXPECT_EQ(host_memory(root()).total, 4 * kGiB);
  EXPECT_EQ(host_memory(root()).available, 2 * kGiB);
}

TEST_F(Host, ManagesWithoutProcAndSys) {
  EXPECT_GE(default_threads(root() / "absent").threads, 1);
  EXPECT_GT(host_memory(root() / "absent").available, 0);
}

TEST_F(Host, DescribesThisMachine) {
  EXPECT_GT(peak_resident_bytes(), 1 << 20);
  EXPECT_LE(host_memory().available, host_memory().total);
  EXPECT_FALSE(processor_name().empty());
}

}  // namespace
}  // namespace anywarp

// The vendors' descriptions, where no stand-in shows them.
#include "device/vendors/vendors.h"

#include <gtest/gtest.h>

#include "device/gpu/unified_memory.h"

namespace anywarp::test {
namespace {

TEST(Vendors, EachChipHasTheMatrixUnitsThatItsMakerDescribes) {
  for (const char* chip : {"gfx1153", "gfx92a", "gfx946", "xcore1500", "xcore1600", "mp_31", "sm_80"})
    EXPECT_TRUE(target_for(chip).has_matrix_unit(DType::kBFloat16)) << chip;
  for (const char* chip : {"sm_70", "sm_75"}) {
    EXPECT_TRUE(target_for(chip).has_matrix_unit(DType::kFloat16)) << chip;
    EXPECT_FALSE(target_for(chip).has_matrix_unit(DType::kBFloat16)) << chip;
  }
  for (const char* chip : {"gfx1011", "gfx1033", "gfx1250", "mp_22"}) {
    EXPECT_FALSE(target_for(chip).has_matrix_unit(DType::kFloat16)) << chip;
    EXPECT_EQ(target_for(chip).features.int8_dot, chip != std::string("gfx1250")) << chip;
  }
}

TEST(UnifiedMemory, EachKindOfMachineGetsWhatItsGpuCanReallyTake) {
  constexpr int64_t kGiB = int64_t{1} << 30;
  const auto usable = [](int64_t installed, int64_t host_available, int64_t total, int64_t free) {
    const MemoryInfo memory = UnifiedMemory{installed * kGiB, host_available * kGiB}.usable({total * kGiB, free * kGiB},
                                                                                            host_available * kGiB);
    return std::pair<int, int>(memory.total / kGiB, memory.available / kGiB);
  };
  EXPECT_EQ(usable(120, 115, 120, 41), std::pair(115, 115));  // a DGX Spark with a full page cache
  EXPECT_EQ(usable(124, 115, 62, 60), std::pair(62, 60));     // a Strix Halo that may map half of the host's
  EXPECT_EQ(usable(124, 20, 62, 60), std::pair(20, 20));      // ...beside another large program
  EXPECT_EQ(usable(31, 28, 96, 95), std::pair(96, 95));       // ...and one whose firmware has set 96 GiB aside
}

}  // namespace
}  // namespace anywarp::test

// Single instructions, with values worked out from AMD's manuals, and the faults that the emulator must notice.
#include <gmock/gmock.h>

#include <memory>
#include <numeric>

#include "address.h"
#include "decode.h"

namespace amd_emulator {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

u32 bits(float value) { return std::bit_cast<u32>(value); }

// One wave with all lanes active. v0 holds each lane's number, and s[2:3] the address of 16 words of global memory.
class Machine {
 public:
  explicit Machine(const std::string& chip) : chip_(Chip::named(chip)) {
    wave.lanes = chip_.lanes;
    wave.set_mask(kExec, wave.all_lanes());
    std::iota(wave.v[0].words.begin(), wave.v[0].words.end(), 0);
    global_.add(std::as_writable_bytes(std::span(memory)));
    wave.global = &global_;
    wave.set_scalar(2, Allocations::address_of(memory.data()), 64);
    wave.lds = std::as_writable_bytes(std::span(lds));
    wave.scratch.resize(size_t{8} * wave.lanes);
  }

  Machine& run(const std::string& text) {
    decode(text, chip_)(wave);
    return *this;
  }

  // Runs it with these values in v1, v2 and so on, and gives lane 0 of v1.
  u32 result(const std::string& text, const std::vector<u32>& values) {
    for (size_t i = 0; i < values.size(); ++i) wave.v[1 + i].words.fill(values[i]);
    return run(text).wave.v[1][0];
  }

  std::string fault(const std::string& text) {
    try {
      run(text);
      return "no fault";
    } catch (const Fault& error) {
      return error.what();
    }
  }

  std::vector<u32> lanes_of_v1(const std::vector<int>& lanes) const {
    std::vector<u32> values(lanes.size());
    std::ranges::transform(lanes, values.begin(), [&](int lane) { return wave.v[1][lane]; });
    return values;
  }

 private:
  Chip chip_;
  Allocations global_;
  std::unique_ptr<Wave> owned_ = std::make_unique<Wave>();

 public:
  Wave& wave = *owned_;
  alignas(8) std::array<u32, 16> memory{};
  std::array<u32, 16> lds{};
};

TEST(EmulatorFaults, WhatIsUnknownIsNeverPassedOver) {
  Machine machine("gfx942");
  for (const char* text : {"v_cubeid_f32 v1, v2, v3, v4", "s_round_mode 0xf", "image_load v[0:3], v4, s[0:7]",
                           "global_atomic_csub_u32 v1, v2, v3, s[2:3]", "v_mfma_f32_4x4x1_16b_f32 a[0:3], v0, v1, 0",
                           "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 3", "v_mul_lo_u32 v1, v2, v3 clamp"})
    EXPECT_EQ(machine.fault(text), "unknown instruction") << text;
  EXPECT_EQ(machine.fault("v_add_f32_e64 v1, v2, v3 mul:2"), "unknown modifier mul");
  EXPECT_EQ(machine.fault("ds_write_b32 v1, v2 gds"), "unknown modifier gds");
  EXPECT_EQ(machine.fault("v_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[2:3], 0 blgp:1"), "unknown modifier blgp");
  EXPECT_EQ(machine.fault("buffer_load_dword v1, off, s[4:7], 0"), "unknown buffer");
  EXPECT_EQ(machine.fault("s_trap 2"), "a trap");
}

TEST(EmulatorFaults, AMatrixInstructionNeedsEveryLane) {
  for (const auto& [chip, text] : std::map<std::string, std::string>{
           {"gfx942", "v_mfma_f32_16x16x16_f16 a[0:3], v[2:3], v[4:5], 0"},
           {"gfx1100", "v_wmma_f32_16x16x16_f16 v[24:31], v[8:15], v[16:23], v[24:31]"},
           {"gfx1201", "v_wmma_f32_16x16x16_bf16 v[24:31], v[8:11], v[16:19], v[24:31]"}}) {
    Machine machine(chip);
    EXPECT_EQ(machine.fault(text), "no fault");
    EXPECT_EQ(machine.run("s_bitset0_b32 exec_lo, 21").fault(text), "a matrix instruction under a partial mask");
  }
  EXPECT_THAT(Machine("gfx1100").fault("v_wmma_f32_16x16x16_f16 v[24:31], v[0:7], v[16:23], v[24:31]"),
              HasSubstr("halves of the wave"));
}

TEST(EmulatorFaults, NoLaneMayReadOneThatIsOff) {
  for (const char* text : {"ds_bpermute_b32 v1, v2, v0", "ds_permute_b32 v1, v2, v0",
                           "ds_swizzle_b32 v1, v0 offset:swizzle(SWAP,1)", "v_mov_b32_dpp v1, v0 quad_perm:[1,0,3,2]",
                           "v_add_f32_dpp v1, v0, v0 row_mirror row_mask:0xf bank_mask:0xf bound_ctrl:1"}) {
    Machine machine("gfx906");
    machine.run("v_xor_b32 v2, 1, v0").run("v_lshlrev_b32 v2, 2, v2");
    EXPECT_EQ(machine.run("s_mov_b32 exec_hi, 0").fault(text), "no fault") << text;
    EXPECT_THAT(machine.run("s_bitset0_b32 exec_lo, 5").fault(text), HasSubstr("lane 5, which is switched off"));
    EXPECT_EQ(machine.run("v_readlane_b32 s0, v0, 5").wave.s[0], 5);
  }
  EXPECT_THAT(Machine("gfx1100").run("s_mov_b32 exec_lo, 0xffff").fault("v_permlanex16_b32 v1, v0, 0, 0 op_sel:[1,0]"),
              HasSubstr("partial mask"));
}

TEST(EmulatorFaults, EveryAddressIsChecked) {
  Machine machine("gfx942");
  EXPECT_EQ(machine.fault("global_load_dwordx2 v[2:3], v1, s[2:3] offset:56"), "no fault");
  for (const char* text : {"global_load_dwordx2 v[2:3], v1, s[2:3] offset:60", "s_load_dword s0, s[2:3], 0x40",
                           "global_store_byte v1, v2, s[2:3] offset:-1", "flat_load_dword v1, v[4:5]"})
    EXPECT_THAT(machine.fault(text), HasSubstr("outside every allocation")) << text;
  EXPECT_THAT(machine.fault("ds_read2_b32 v[2:3], v1 offset0:15 offset1:16"), HasSubstr("LDS: offset 64 of 64"));
  EXPECT_THAT(machine.fault("scratch_store_dword off, v1, off offset:5"), HasSubstr("scratch: offset 5 of 8"));
  EXPECT_EQ(machine.fault("global_atomic_add v1, v2, s[2:3] offset:2"), "a misaligned atomic");
  EXPECT_EQ(machine.run("s_mov_b64 exec, 0").fault("flat_load_dword v1, v[4:5]"), "no fault");
}

TEST(EmulatedInstructions, HalvesConvertBothWaysAndRoundOnce) {
  for (u32 half = 0; half <= 0xffff; ++half)
    ASSERT_EQ(to_half(from_half(half)), (half & 0x7fff) > 0x7c00 ? (half & 0x8000) | 0x7e00 : half);
  EXPECT_THAT((std::array{from_half(1), from_half(0xc100), from_half(0x7bff)}), ElementsAre(0x1p-24, -2.5, 65504));
  EXPECT_THAT((std::array{to_half(2049), to_half(2051), to_half(2049.0000001), to_half(0x1p-25), to_half(65520),
                          to_half(1e9, true)}),
              ElementsAre(0x6800, 0x6802, 0x6801, 0, 0x7c00, 0x7bff));
}

TEST(EmulatedInstructions, SixteenBitResultsTreatTheOtherHalfByGeneration) {
  const std::vector<u32> values = {0xabcd0000, 0x40003c00};
  EXPECT_EQ(Machine("gfx906").result("v_add_f16_e32 v1, 1.0, v2", values), 0x4000);
  EXPECT_EQ(Machine("gfx1030").result("v_add_f16_e32 v1, 1.0, v2", values), 0xabcd4000);
  EXPECT_EQ(Machine("gfx906").result("v_fma_f16 v1, v2, v2, v2 op_sel:[1,1,0,0]", values), 0xabcd4500);
  EXPECT_EQ(Machine("gfx906").result("v_fma_mixhi_f16 v1, -v2, 2.0, 0 op_sel:[1,0,0] op_sel_hi:[1,0,0]", values),
            0xc4000000);
  EXPECT_EQ(Machine("gfx906").result("v_pk_add_f16 v1, v2, 1.0 op_sel_hi:[1,0] neg_lo:[1,0]", values), 0x42000000);
}

TEST(EmulatedInstructions, VectorArithmetic) {
  Machine machine("gfx942");
  EXPECT_EQ(machine.result("v_add_u32_sdwa v1, sext(v2), v2 dst_sel:BYTE_1 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_3 "
                           "src1_sel:BYTE_0",
                           {0x11223344, 0xfe000007}),
            0x11220544);
  EXPECT_EQ(machine.result("v_perm_b32 v1, v1, v2, v3", {0x87654321, 0x0fedcba9, 0x0c0b0401}), 0x00ff21cb);
  EXPECT_EQ(machine.result("v_bfe_i32 v1, v1, 4, 8", {0xf85}), 0xfffffff8);
  EXPECT_EQ(machine.result("v_sub_u32_e64 v1, v1, v2 clamp", {3, 4}), 0);
  EXPECT_EQ(machine.result("v_dot4c_i32_i8_e32 v1, v2, v3", {1000, 0xff020304, 0x05fe0101}), 998);
  EXPECT_EQ(machine.result("v_max_f32_e64 v1, v1, -|v2|", {bits(NAN), bits(3)}), bits(-3));
  EXPECT_EQ(machine.result("v_cvt_u32_f32_e32 v1, v1", {bits(-2.5F)}), 0);
  EXPECT_EQ(machine.result("v_rcp_f32_e32 v1, v1", {bits(0x1p-127F)}), bits(INFINITY));
  EXPECT_EQ(machine.result("v_add_f64 v[0:1], 0x40490000, -0.5", {}), 0x4048c000);  // 50 - 0.5
  EXPECT_EQ(Machine("gfx1100").result("v_dot4_i32_iu8 v1, v1, v1, 0 neg_lo:[1,0,0]", {0xff}), -255U);
  EXPECT_EQ(Machine("gfx942").result("v_dot2_f32_f16 v1, v1, v2, 0", {1, 0x3c00}), bits(0x1p-24F));
  EXPECT_EQ(Machine("gfx90a").result("v_dot2_f32_f16 v1, v1, v2, 0", {1, 0x3c00}), 0);
}

TEST(EmulatedInstructions, MasksCarriesAndPairs) {
  Machine machine("gfx1100");
  machine.run("v_cmpx_gt_u32_e32 4, v0").run("v_add_co_u32 v1, s0, v0, -2");
  EXPECT_EQ(machine.wave.s[0], 0b1100);
  EXPECT_THAT(machine.run("v_add_co_ci_u32_e64 v1, null, 7, 0, s0").lanes_of_v1({1, 2, 4}), ElementsAre(7, 8, 0));
  EXPECT_EQ(machine.result("v_dual_mov_b32 v1, v2 :: v_dual_mov_b32 v2, v1", {5, 6}), 6);
  EXPECT_EQ(machine.wave.v[2][0], 5);
  machine.run("s_movk_i32 s1, 0x16").run("s_and_not1_saveexec_b32 s0, s1");
  EXPECT_THAT((std::array<u64, 2>{machine.wave.s[0], machine.wave.exec()}), ElementsAre(0xf, 0x10));
}

TEST(EmulatedInstructions, DppReadsItsNeighbours) {
  const auto moved = [](const std::string& control) {
    Machine machine("gfx906");
    return machine.run("v_mov_b32 v1, 0x63").run("v_mov_b32_dpp v1, v0 " + control).lanes_of_v1({0, 5, 16, 47, 63});
  };
  EXPECT_THAT(moved("quad_perm:[3,2,1,0]"), ElementsAre(3, 6, 19, 44, 60));
  EXPECT_THAT(moved("row_shr:2"), ElementsAre(99, 3, 99, 45, 61));
  EXPECT_THAT(moved("row_shl:1 bound_ctrl:1"), ElementsAre(1, 6, 17, 0, 0));
  EXPECT_THAT(moved("row_ror:4 row_mask:0x7 bank_mask:0xd"), ElementsAre(12, 99, 28, 43, 99));
  EXPECT_THAT(moved("row_bcast:15"), ElementsAre(99, 99, 15, 31, 47));
  EXPECT_THAT(moved("row_bcast:31"), ElementsAre(99, 99, 99, 31, 31));
  EXPECT_THAT(moved("wave_shr:1"), ElementsAre(99, 4, 15, 46, 62));
}

// Row r of A is r, and column c of B is -c, wherever k is a multiple of 4. The rest is zero.
TEST(EmulatedInstructions, EachMatrixUnitHasItsOwnLayoutOfResults) {
  const auto row_in_lane_19 = [](const std::string& chip, const std::string& text) {
    Machine machine(chip);
    machine.run("v_and_b32 v10, 15, v0").run("v_sub_u32 v20, 0, v10").run("v_and_b32 v20, 0xff, v20");
    std::fill_n(&machine.wave.v[11], 3, machine.wave.v[10]);
    std::fill_n(&machine.wave.v[21], 3, machine.wave.v[20]);
    return static_cast<i32>(machine.run(text).wave.v[32][19] - 1) / (-3 * 4);
  };
  EXPECT_EQ(row_in_lane_19("gfx908", "v_mfma_i32_16x16x16i8 v[30:33], v10, v20, 1"), 6);
  EXPECT_EQ(row_in_lane_19("gfx1100", "v_wmma_i32_16x16x16_iu8 v[30:37], v[10:13], v[20:23], 1 neg_lo:[0,1,0]"), 5);
  EXPECT_EQ(row_in_lane_19("gfx1201", "v_wmma_i32_16x16x16_iu8 v[30:37], v[10:11], v[20:21], 1 neg_lo:[0,1,0]"), 10);
}

TEST(EmulatedInstructions, AtomicsTakeTurnsAndKnowTheirOperandOrder) {
  Machine machine("gfx942");
  machine.run("global_atomic_add v1, v2, v0, s[2:3] offset:4 sc0");
  EXPECT_THAT(machine.lanes_of_v1({0, 4, 63}), ElementsAre(0, 6, 1953));
  EXPECT_EQ(machine.memory[1], 2016);
  machine.result("global_atomic_cmpswap v1, v[2:3], s[2:3]", {4, 7, 2016});
  EXPECT_EQ(machine.memory[1], 7);
  machine.result("ds_cmpst_b32 v1, v2, v3", {0, 0, 8});
  EXPECT_EQ(machine.lds[0], 8);
  machine.result("ds_cmpstore_b32 v1, v2, v3", {0, 9, 8});
  EXPECT_EQ(machine.lds[0], 9);
}

TEST(EmulatedInstructions, NarrowAccessesAndEachLanesOwnScratch) {
  Machine machine("gfx906");
  machine.memory[0] = 0x12348056;
  EXPECT_EQ(machine.result("global_load_sbyte_d16_hi v1, v2, s[2:3] offset:1", {0xaaaabbbb, 0}), 0xff80bbbb);
  machine.result("global_store_short_d16_hi v2, v1, s[2:3]", {0xccccdddd, 0});
  EXPECT_EQ(machine.memory[0], 0x1234cccc);
  machine.wave.s[7] = kScratchDescriptorMark;
  machine.run("s_movk_i32 s8, 0x100").run("buffer_store_dword v0, off, s[4:7], s8");
  EXPECT_THAT(machine.run("buffer_load_dword v1, off, s[4:7], 0 offset:4").lanes_of_v1({3, 40}), ElementsAre(3, 40));
}

}  // namespace
}  // namespace amd_emulator

// One line of LLVM's AMDGPU assembly, taken apart.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "numbers.h"

namespace amd_emulator {

// Our numbers for registers. Accumulators follow the vector registers, and the spare one is the emulator's own.
constexpr int kFirstAccumulator = 256;
constexpr int kSpareVector = 512;
constexpr int kVectorRegisters = 513;
constexpr int kVcc = 106;
constexpr int kFirstTrapTemporary = 108;
constexpr int kM0 = 124;
constexpr int kExec = 126;
constexpr int kFlatScratch = 128;
constexpr int kNull = 130;  // reads as zero, and ignores writes
constexpr int kScalarRegisters = 132;

// The upper words of flat addresses that lie in LDS and in scratch. No host address has them.
constexpr u32 kSharedAperture = 0xaa000000;
constexpr u32 kPrivateAperture = 0xbb000000;

// How an instruction understands an operand. That decides what a constant's bits are, and where the sign is.
struct Type {
  int bits = 32;  // 1 is a lane's bit of a mask in scalar registers
  bool is_float = false;
  bool is_signed = false;
};

// Some bits of a 32-bit register.
struct Field {
  u32 first = 0;
  u32 width = 32;
};
constexpr Field kLowHalf{0, 16};
constexpr Field kHighHalf{16, 16};

struct Operand {
  enum Kind { kOff, kScalar, kVector, kScc, kInteger, kReal, kLiteral };

  Kind kind = kOff;
  int index = 0;  // of the first register
  int count = 1;  // of registers
  i64 integer = 0;
  double real = 0;
  Field field;
  bool sign_extends = false;  // the field
  bool absolute = false;
  bool negated = false;

  // Of a constant.
  u64 bits_as(Type type) const;
};

class Instruction {
 public:
  explicit Instruction(const std::string& text);

  std::string name;  // in one spelling for all generations, and without the suffix of its encoding
  std::vector<Operand> operands;
  bool is_sdwa = false;
  bool is_dpp = false;

  // Each modifier must be taken by whoever gives it a meaning, so that none is ignored by mistake.
  std::optional<std::string> take(const std::string& modifier);
  i64 take_number(const std::string& modifier, i64 otherwise = 0);
  std::vector<int> take_list(const std::string& modifier);
  u32 take_bits(const std::string& modifier, u32 otherwise = 0);  // [1,0,0] is 1
  void check_all_taken() const;

  void expect_operands(size_t count) const;

 private:
  std::map<std::string, std::string> modifiers_;
};

// The set of Orders for the middle of a comparison's name, such as "nlt".
std::optional<u32> condition_named(const std::string& name);

}  // namespace amd_emulator

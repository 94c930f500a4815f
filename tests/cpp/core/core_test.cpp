#include <cmath>

#include "core/dtype.h"
#include "core/format.h"
#include "support/values.h"

namespace anywarp::test {
namespace {

TEST(Format, FillsHolesInOrderAndLeavesBracesInValuesAlone) {
  EXPECT_EQ(format("{} of {}: {}", "{}", 2, Bytes(3 << 29)), "{} of 2: 1.5 GiB");
  EXPECT_EQ(split(" a, ,b c,", ','), (std::vector<std::string>{"a", "b c"}));
}

// Every finite value is its own nearest, and each midpoint goes to the even neighbour.
TEST(DTypes, NarrowingRoundsToNearestEven) {
  for (const auto& [widen, narrow, infinity] :
       {std::tuple{&float16_to_float, &float_to_float16, 0x7c00}, {&bfloat16_to_float, &float_to_bfloat16, 0x7f80}}) {
    for (int bits = 0; bits + 1 < infinity; ++bits) {
      const float value = widen(bits);
      const float middle = value + (widen(bits + 1) - value) / 2;
      ASSERT_EQ(narrow(-value), bits | 0x8000);
      ASSERT_EQ(narrow(middle), bits + bits % 2);
      ASSERT_EQ(narrow(std::nextafter(middle, 0.0F)), bits);
      ASSERT_EQ(narrow(std::nextafter(middle, INFINITY)), bits + 1);
    }
    EXPECT_EQ(widen(narrow(INFINITY)), INFINITY);
    EXPECT_TRUE(std::isnan(widen(narrow(NAN))));
  }
  EXPECT_EQ(float16_to_float(0x7bff), 65504);
  EXPECT_EQ(float16_to_float(1), 0x1p-24F);
  EXPECT_EQ(float_to_float16(65520), 0x7c00);
}

}  // namespace
}  // namespace anywarp::test

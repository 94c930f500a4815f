#include "engine/schedule/pacer.h"

#include <gtest/gtest.h>

namespace anywarp::test {
namespace {

TEST(Pacer, SettlesAtHalfASecondOrThreeDecodeSteps) {
  for (const auto& [decode, per_token, settled] : {std::tuple{0.02, 0.004, 120}, {1.0, 0.1, 20}, {0.1, 1.0, 8}}) {
    Pacer pacer;
    pacer.observe(0, decode);
    for (int step = 0; step < 20; ++step) {
      pacer.observe(pacer.prompt_tokens(), decode + pacer.prompt_tokens() * per_token);
      if (per_token < 0.01) pacer.observe(2, decode + 2 * per_token);  // the end of a prompt
    }
    EXPECT_NEAR(pacer.prompt_tokens(), settled, 2);
  }
}

TEST(Pacer, StreamsOnlyIfTheExpertsCrossInTime) {
  constexpr double kCpuSeconds = 0.004;  // for a token
  for (const auto& [bus, per_token, streams] :
       {std::tuple{0.37, 4e-5, true}, {0.2, 4e-4, true}, {9.0, 4e-5, false}, {0.45, 4e-3, false}}) {
    const Streaming streaming{bus, static_cast<int>(bus / kCpuSeconds)};
    Pacer pacer(streaming);
    double seconds = 0;
    for (int step = 0; step < 20; ++step) {
      const int tokens = std::min(pacer.prompt_tokens(), 4096);
      const bool streamed = tokens >= streaming.least_tokens;
      seconds = streamed ? std::max(bus, tokens * per_token) : tokens * kCpuSeconds;
      pacer.observe(tokens, seconds, streamed);
      EXPECT_TRUE(seconds < 1 || (step == 0 && per_token > 1e-3)) << bus << ", step " << step;
    }
    EXPECT_LT(seconds, 0.75);
    EXPECT_EQ(pacer.prompt_tokens() > 1000, streams) << bus;
  }
}

}  // namespace
}  // namespace anywarp::test

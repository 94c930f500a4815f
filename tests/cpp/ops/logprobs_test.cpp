#include "ops/sampling/logprobs.h"

#include <gmock/gmock.h>

#include <cmath>

#include "support/devices.h"

namespace anywarp::test {
namespace {

AW_TEST_ON_EACH_DEVICE(LogprobsOp);

TEST_P(LogprobsOp, AreThoseOfTheLogitsBeforeTheDraw) {
  // Fewer tokens than alternatives, and a last slice that is empty.
  for (const int vocabulary : {13, 131'201}) {
    const std::vector<int32_t> scored = {vocabulary - 1, 0};
    const std::vector<ops::BatchItem> items = {
        {.tokens = {0}, .pages = {0}, .logit_rows = 1, .alternatives = kMaxAlternatives},
        {.tokens = {0}, .pages = {0}, .logit_rows = 1},
        {.tokens = {0}, .pages = {0}, .logit_rows = 1, .alternatives = 0},
        {.tokens = {0, 0}, .pages = {0}, .logit_rows = 2, .alternatives = 3, .scored = scored}};
    const std::vector<int32_t> tokens = {5, 6, 7, 8, 9};
    const int64_t rows = std::ssize(tokens);
    ops::BatchBuffer buffer(device());
    buffer.allocate(ops::BatchBuffer::bytes_for(rows, rows, rows, rows, vocabulary));
    const ops::Batch batch = buffer.upload(items);
    const Floats values = random_floats(rows * vocabulary, DType::kBFloat16, 3, 200);  // many tie; exp() overflows
    const Tensor logits = to_device(device(), DType::kFloat32, {rows, vocabulary}, values);
    const Tensor drawn = poisoned(device(), DType::kInt32, {rows});
    const Tensor out = poisoned(device(), DType::kInt32, {rows, ops::kLogprobsWords});
    run([&](Workspace& workspace) {
      ops::logprobs(workspace, out, logits, drawn, batch, [&] {
        if (device().in_dry_run()) return;
        device().zero(logits.data(), logits.bytes());
        drawn.upload(tokens.data());
      });
    });

    std::vector<TokenLogprobs> got(rows);
    out.download(got.data());
    for (const int64_t row : {0, 2, 3, 4}) {
      const TokenLogprobs expected =
          reference::logprobs({values.begin() + row * vocabulary, values.begin() + (row + 1) * vocabulary},
                              row < 3 ? tokens[row] : scored[row - 3], batch.extras[row].alternatives);
      EXPECT_NEAR(got[row].logprob, expected.logprob, 2e-5) << vocabulary << ", row " << row;
      EXPECT_THAT(got[row].top_tokens, testing::ElementsAreArray(expected.top_tokens));
      EXPECT_THAT(got[row].top_logprobs, testing::Pointwise(testing::FloatNear(2e-5F), expected.top_logprobs));
    }
  }
}

TEST(Reference, Logprobs) {
  const TokenLogprobs result =
      reference::logprobs({std::log(1.0F), std::log(5.0F), std::log(2.0F), std::log(2.0F)}, 0, 2);
  EXPECT_FLOAT_EQ(result.logprob, std::log(0.1F));
  EXPECT_THAT(std::span(result.top_tokens).first(3), testing::ElementsAre(1, 2, -1));
  EXPECT_FLOAT_EQ(result.top_logprobs[1], std::log(0.2F));
}

}  // namespace
}  // namespace anywarp::test

#include <cmath>
#include <numeric>

#include "fixture.h"
#include "formats/checkpoint.h"

namespace anywarp {
namespace {

class RandomWeights : public ModelFilesTest {
 protected:
  std::unique_ptr<Checkpoint> open() const {
    return random_model(write("shape", R"({"model_type": "qwen3"})")).checkpoint;
  }

  std::vector<float> values_of(const std::string& name, const std::vector<int64_t>& shape) const {
    const auto checkpoint = open();
    std::vector<float> values(shape.size() == 2 ? shape[0] * shape[1] : shape[0]);
    checkpoint->read(checkpoint->expect(name, shape), 0, std::ssize(values), values.data(), DType::kFloat32);
    return values;
  }
};

TEST_F(RandomWeights, TakeTheConfigsTypeOrBFloat16) {
  EXPECT_EQ(open()->dtype(), DType::kBFloat16);
  write_config(R"("dtype": "float16")");
  EXPECT_EQ(random_model(root()).checkpoint->dtype(), DType::kFloat16);
}

TEST_F(RandomWeights, HaveASaneScale) {
  const std::vector<float> matrix = values_of("up_proj.weight", {300, 400});
  EXPECT_NEAR(std::accumulate(matrix.begin(), matrix.end(), 0.0) / 120000, 0, 1e-3);
  EXPECT_NEAR(std::inner_product(matrix.begin(), matrix.end(), matrix.begin(), 0.0) / 120000, 1.0 / 400, 1e-4);
  for (const float gain : values_of("input_layernorm.weight", {500})) ASSERT_NEAR(gain, 1, 0.1);
  for (const float bias : values_of("q_proj.bias", {500})) ASSERT_NEAR(bias, 0, 0.1);
}

TEST_F(RandomWeights, DependOnTheNameButNotOnHowTheyAreRead) {
  const std::vector<float> whole = values_of("w", {10, 101});
  EXPECT_NE(whole, values_of("v", {10, 101}));
  const auto checkpoint = open();
  const StoredTensor tensor = checkpoint->expect("w", {10, 101});
  std::vector<uint16_t> pieces(whole.size());
  for (int64_t first = 0; first < 1010; first += 101)
    checkpoint->read(tensor, first, 101, &pieces[first], DType::kBFloat16);
  for (size_t i = 0; i < whole.size(); ++i) ASSERT_EQ(bfloat16_to_float(pieces[i]), whole[i]) << i;
}

}  // namespace
}  // namespace anywarp

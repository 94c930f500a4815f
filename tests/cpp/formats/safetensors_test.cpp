#include <sys/stat.h>

#include <limits>
#include <random>

#include "fixture.h"
#include "formats/checkpoint.h"
#include "formats/safetensors.h"

namespace anywarp {
namespace {

constexpr const char* kTwoTensors = R"({"__metadata__":{"format":"pt"},)"
                                    R"("b":{"dtype":"BF16","shape":[2,3],"data_offsets":[8,20]},)"
                                    R"("a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}  )";

class Safetensors : public ModelFilesTest {
 protected:
  std::unique_ptr<Checkpoint> open(std::string_view content) const {
    write_config();
    write("model.safetensors", content);
    return open_checkpoint(root());
  }
};

TEST_F(Safetensors, ReadsAnyPartAsAnyType) {
  std::vector<float> values(20001);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 251) - 125;  // exact in every type
  for (const DType stored : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
    const auto checkpoint = open(safetensors("w", values, stored));
    EXPECT_EQ(checkpoint->dtype(), stored);
    const StoredTensor tensor = checkpoint->expect("w", {20001});
    for (const DType wanted : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
      std::vector<std::byte> out(19990 * size_of(wanted));
      checkpoint->read(tensor, 11, 19990, out.data(), wanted);
      for (int i = 0; i < 19990; ++i) ASSERT_EQ(load_float(out.data(), wanted, i), values[11 + i]) << stored << wanted;
    }
    EXPECT_TRUE(fails([&] { checkpoint->read(tensor, 20000, 2, values.data(), stored); }, Status::kInvalidArgument,
                      "has no 2 elements"));
  }
}

TEST_F(Safetensors, RefusesToOverflowANarrowerType) {
  const auto checkpoint = open(safetensors("w", {std::numeric_limits<float>::infinity(), -131072}, DType::kBFloat16));
  uint16_t out[2];
  EXPECT_TRUE(fails([&] { checkpoint->read(checkpoint->expect("w", {2}), 0, 2, out, DType::kFloat16); },
                    Status::kNumeric, "w holds -131072, which is too large for float16. Use --dtype bfloat16."));
}

TEST_F(Safetensors, ChecksTensorsAgainstTheModel) {
  const auto checkpoint = open(safetensors(kTwoTensors, std::string(20, '\0')));
  EXPECT_EQ(checkpoint->dtype(), DType::kBFloat16);
  EXPECT_TRUE(checkpoint->has("a"));
  EXPECT_FALSE(checkpoint->has("c"));
  EXPECT_TRUE(fails([&] { checkpoint->check_all_used(); }, Status::kBadModel, "tensor a and 1 more"));
  EXPECT_TRUE(fails([&] { checkpoint->expect("c", {2}); }, Status::kBadModel, "lack tensor c"));
  EXPECT_TRUE(fails(
      [&] {
        checkpoint->expect("b", {3, 2});
      },
      Status::kBadModel, "shape [2, 3], but config.json calls for [3, 2]"));
  checkpoint->expect("a", {2});
  checkpoint->expect("b", {2, 3});
  EXPECT_NO_THROW(checkpoint->check_all_used());
}

TEST_F(Safetensors, PassesOverSavedRotaryBuffers) {
  EXPECT_NO_THROW(
      open(safetensors("model.layers.0.self_attn.rotary_emb.inv_freq", {1}, DType::kFloat32))->check_all_used());
}

TEST_F(Safetensors, NamesAnUnsupportedType) {
  const std::string file = safetensors(R"({"w":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]}})", "x");
  EXPECT_TRUE(
      fails([&] { open(file); }, Status::kUnsupported, "has type F8_E4M3; the supported types are F32, F16 and BF16"));
}

TEST_F(Safetensors, ExplainsABadFile) {
  const std::string whole = safetensors(kTwoTensors, std::string(20, '\0'));
  const std::pair<std::string, std::string> cases[] = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 988097824\n", "Git LFS pointer"},
      {"<!DOCTYPE html><title>Sign in</title>", "not a safetensors file"},
      {std::string(100, '\0'), "not a safetensors file"},
      {std::string(8, '\xff') + "{}", "not a safetensors file"},
      {whole.substr(0, whole.size() - 3), format("at least {} bytes, but has {}", whole.size(), whole.size() - 3)},
      {whole + "x", format("should have {} bytes, but has {}", whole.size(), whole.size() + 1)},
      {safetensors("{\"a\":", ""), "not valid JSON"},
  };
  for (const auto& bad : cases) EXPECT_TRUE(fails([&] { open(bad.first); }, Status::kBadModel, bad.second));
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_TRUE(fails([&] { open(whole.substr(0, size)); }, Status::kBadModel, "is truncated"));
}

TEST_F(Safetensors, ExplainsABadEntry) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("shape":[1],"data_offsets":[4,8])", "b.dtype is missing"},
      {R"("dtype":"F32","data_offsets":[4,8])", "b.shape is missing"},
      {R"("dtype":"F32","shape":[-1],"data_offsets":[4,8])", "b.shape[0] is -1"},
      {R"("dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[4,4])", "small enough"},
      {R"("dtype":"F32","shape":[2],"data_offsets":[4,8])", "8 bytes apart"},
      {R"("dtype":"F32","shape":[1],"data_offsets":[4])", "two offsets"},
      {R"("dtype":"F32","shape":[1],"data_offsets":[8,4])", "b.data_offsets[1] is 4"},
      {R"("dtype":"F32","shape":[1],"data_offsets":[18446744073709551612,0])", "b.data_offsets[0]"},
      {R"("dtype":"F32","shape":[1],"data_offsets":[2,6])", "b overlaps"},
      {R"("dtype":"F16","shape":[1],"data_offsets":[6,8])", "gap before tensor b"},
  };
  for (const auto& bad : cases) {
    const std::string header = format(R"({"a":{"dtype":"F32","shape":[],"data_offsets":[0,4]},"b":{{}}})", bad.first);
    EXPECT_TRUE(fails([&] { open(safetensors(header, "12345678")); }, Status::kBadModel, bad.second));
  }
}

TEST_F(Safetensors, DoesNotWaitOnAPipe) {
  write_config();
  ASSERT_EQ(mkfifo((root() / "model.safetensors").c_str(), 0600), 0);
  EXPECT_TRUE(fails([&] { open_checkpoint(root()); }, Status::kBadModel, "not a regular file"));
}

TEST_F(Safetensors, AFileThatShrinksLaterIsAnError) {
  const auto checkpoint = open(safetensors("w", {1, 2}, DType::kFloat32));
  fs::resize_file(root() / "model.safetensors", 10);
  float out[2];
  EXPECT_TRUE(fails([&] { checkpoint->read(checkpoint->expect("w", {2}), 0, 2, out, DType::kFloat32); },
                    Status::kBadModel, "truncated while it was being read"));
}

TEST_F(Safetensors, AMutatedHeaderIsRefusedOrStaysInsideTheFile) {
  constexpr std::string_view kSyntax = "0123456789-e.,:[]{}\" ";
  const std::string whole = safetensors(kTwoTensors, std::string(20, '\0'));
  std::mt19937 generator(1);
  int accepted = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string content = whole;
    for (int edit = 0; edit <= trial % 3; ++edit)
      content[generator() % (whole.size() - 20)] =
          trial % 4 == 0 ? static_cast<char>(generator()) : kSyntax[generator() % kSyntax.size()];
    try {
      for (const SafetensorsEntry& entry : read_safetensors_header(InputFile(write("mutant", content)))) {
        int64_t elements = 1;
        for (const int64_t size : entry.shape) elements *= size;
        ASSERT_TRUE(!entry.dtype || entry.bytes == elements * size_of(entry.dtype.value()));
        ASSERT_TRUE(entry.offset > 8 && entry.offset + entry.bytes <= std::ssize(content));
      }
      ++accepted;
    } catch (const Error& error) {
      ASSERT_EQ(error.status(), Status::kBadModel) << error.what();
    }
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, 1000);
}

}  // namespace
}  // namespace anywarp

#include "device/gpu/compiler.h"

#include <gmock/gmock.h>

#include "support/values.h"

namespace anywarp::test {
namespace {

// The "compiler" is a shell script that gets the source as $0 and the binary as $1.
class CompilerTest : public testing::Test {
 protected:
  static Compiler compiler(const std::string& script, const std::string& architecture = "one") {
    return {{.compiler = "/bin/sh",
             .source = [](const Kernel& kernel, const Target&) { return kernel.key(); },
             .commands =
                 [=](const fs::path& source, const fs::path& binary) {
                   return std::vector{Command{{"/bin/sh", "-c", script, source, binary}}};
                 }},
            {.vendor = "test", .architecture = architecture}};
  }

  // How many had to be compiled.
  static int build(int size = 1, const std::string& architecture = "one") {
    Compiler copier = compiler(R"(cp "$0" "$1")", architecture);
    const Kernel kernel = Kernel("rows/copy", 32).constant("kSize", size);
    EXPECT_EQ(copier.build({kernel, kernel}), std::vector(2, kernel.key()));
    return copier.compiled();
  }

  TemporaryFolder folder_;
  ScopedVariable cache_{"ANYWARP_CACHE_DIR", folder_.path() / "缓存 $x"};
};

TEST_F(CompilerTest, TheCacheIsKeyedBySourceAndArchitecture) {
  EXPECT_EQ(build(), 1);
  EXPECT_EQ(build(), 0);
  EXPECT_EQ(build(2), 1);
  EXPECT_EQ(build(1, "two"), 1);
}

TEST_F(CompilerTest, ADamagedEntryIsCompiledAgain) {
  build();
  const fs::path entry = fs::directory_iterator(folder_.path() / "缓存 $x/kernels")->path();
  const std::string whole = read_file(entry).value_or("");
  for (const std::string& damaged :
       {std::string(), whole.substr(0, whole.size() - 1), whole.substr(0, whole.size() - 1) + "!"}) {
    write_file_atomically(entry, damaged);
    EXPECT_EQ(build(), 1);
    EXPECT_EQ(build(), 0);
  }
}

TEST_F(CompilerTest, ACacheThatCannotBeWrittenCostsOnlyTime) {
  const ScopedVariable cache("ANYWARP_CACHE_DIR", "/dev/null/cache");
  EXPECT_EQ(build(), 1);
  EXPECT_EQ(build(), 1);
}

TEST_F(CompilerTest, FailuresBecomeMessages) {
  for (const auto& [script, words] : {std::pair{"kill -SEGV $$", "killed by signal 11"},
                                      {"echo no such type; exit 3", "no such type"},
                                      {"true", "gave no output"}})
    EXPECT_TRUE(
        refuses(Status::kDevice, words, [script = script] { compiler(script).build({Kernel("rows/copy", 32)}); }));
}

TEST_F(CompilerTest, AHangIsCutShort) {
  EXPECT_THAT(run_process({{"/bin/sh", "-c", "sleep 100"}, {}}, folder_.path(), 0.05).failure,
              testing::HasSubstr("did not finish"));
}

TEST(Features, AnUnknownSwitchIsRefused) {
  const ScopedVariable disabled("ANYWARP_DISABLE", "blas, cublas");
  EXPECT_TRUE(refuses(Status::kInvalidArgument, "'cublas'", [] { chosen_features({}); }));
}

}  // namespace
}  // namespace anywarp::test

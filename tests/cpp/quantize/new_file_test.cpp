#include "formats/quantize/new_file.h"

#include "formats/fixture.h"

namespace anywarp {
namespace {

// With a file that has no name, and with the hidden one that some file systems need.
class NewFileTest : public testing::TestWithParam<bool> {
 protected:
  const fs::path& root() const { return folder_.path(); }
  fs::path path() const { return root() / "模型.gguf"; }
  int64_t files() const { return std::distance(fs::directory_iterator(root()), {}); }

 private:
  TemporaryFolder folder_;
};

TEST_P(NewFileTest, AppearsOnlyWhenPublished) {
  {
    NewFile file(path(), GetParam());
    file.reserve(5);
    file.write(1, "abc", 3);
    EXPECT_FALSE(fs::exists(path()));
    file.publish();
  }
  EXPECT_EQ(read_file(path()), std::string("\0abc\0", 5));
  EXPECT_EQ(files(), 1);
}

TEST_P(NewFileTest, LeavesNothingWhenAbandoned) {
  NewFile(path(), GetParam()).write(0, "abc", 3);
  EXPECT_TRUE(fails([&] { NewFile(path(), GetParam()).reserve(int64_t{1} << 60); }, Status::kOutOfMemory, "Make room"));
  EXPECT_EQ(files(), 0);
}

TEST_P(NewFileTest, NeverTakesThePlaceOfAnother) {
  {
    NewFile file(path(), GetParam());
    ASSERT_TRUE(write_file_atomically(path(), "theirs"));
    EXPECT_TRUE(fails([&] { file.publish(); }, Status::kInvalidArgument, "exists already"));
  }
  EXPECT_EQ(read_file(path()), "theirs");
  EXPECT_EQ(files(), 1);
  fs::create_symlink("absent", root() / "link");
  for (const fs::path& taken : {path(), root(), root() / "link"})
    EXPECT_TRUE(fails([&] { const NewFile file(taken, GetParam()); }, Status::kInvalidArgument, "exists already"));
}

TEST_P(NewFileTest, RefusesAtOnceANameThatCannotBeMade) {
  for (const fs::path& name : {root() / "absent/a.gguf", root() / std::string(300, 'a')})
    EXPECT_TRUE(fails([&] { const NewFile file(name, GetParam()); }, Status::kInvalidArgument, "Cannot write"));
  EXPECT_TRUE(fails([&] { const NewFile file("", GetParam()); }, Status::kInvalidArgument, "not the name of a file"));
}

INSTANTIATE_TEST_SUITE_P(Unnamed, NewFileTest, testing::Bool());

}  // namespace
}  // namespace anywarp

#include "device/gpu/private_files.h"

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/gpu/kernel_cache.h"
#include "support/values.h"

namespace anywarp::test {
namespace {

class CacheSafety : public testing::Test {
 protected:
  void SetUp() override {
    KernelCache().store("key", "code");
    ASSERT_TRUE(loads());
  }

  static bool loads() { return KernelCache().find("key") == "code"; }
  static fs::path entry() { return KernelCache().path_of("key"); }

  TemporaryFolder folder_;
  const fs::path parent_ = folder_.path() / "parent";
  const fs::path cache_ = parent_ / "cache";
  ScopedVariable variable_{"ANYWARP_CACHE_DIR", cache_};
};

TEST_F(CacheSafety, NothingOnTheWayMayBeWritableByOthers) {
  for (const fs::path& path : {parent_, cache_, cache_ / "kernels", entry()}) {
    const fs::perms usual = fs::status(path).permissions();
    fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
    EXPECT_FALSE(loads()) << path;
    fs::permissions(path, usual);
    EXPECT_TRUE(loads()) << path;
  }
}

TEST_F(CacheSafety, OnlyAParentMayBeSticky) {
  chmod(parent_.c_str(), 01777);
  EXPECT_TRUE(loads());
  chmod((cache_ / "kernels").c_str(), 01777);
  EXPECT_FALSE(loads());
}

TEST_F(CacheSafety, NothingMayBelongToAnotherUserOrBeWritableByASharedGroup) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can give files away";
  constexpr uid_t kStranger = 4321;
  for (const fs::path& path : {parent_, cache_ / "kernels", entry()}) {
    ASSERT_EQ(chown(path.c_str(), kStranger, 0), 0);
    EXPECT_FALSE(loads()) << path;
    ASSERT_EQ(chown(path.c_str(), 0, kStranger), 0);
    EXPECT_TRUE(loads()) << path;
    fs::permissions(path, fs::perms::group_write, fs::perm_options::add);
    EXPECT_FALSE(loads()) << path;
    fs::permissions(path, fs::perms::group_write, fs::perm_options::remove);
  }
}

TEST_F(CacheSafety, LinksAreFollowedAndChecked) {
  const fs::path shelf = folder_.path() / "shelf";
  fs::create_directory(shelf);
  chmod(shelf.c_str(), 0700);
  fs::rename(cache_, shelf / "cache");
  fs::create_symlink("../shelf/cache", cache_);
  EXPECT_TRUE(loads());
  chmod(shelf.c_str(), 0777);
  EXPECT_THAT(make_private_folder(cache_), testing::EndsWith("write to " + shelf.string()));
  chmod(shelf.c_str(), 0700);

  fs::rename(entry(), shelf / "entry");
  fs::create_symlink(shelf / "entry", entry());
  EXPECT_FALSE(loads());
  KernelCache().store("key", "code");
  EXPECT_TRUE(loads());
}

TEST_F(CacheSafety, ALaxUmaskExposesNothing) {
  const ScopedVariable fresh("ANYWARP_CACHE_DIR", folder_.path() / "a/b");
  const mode_t usual = umask(0);
  KernelCache().store("key", "code");
  umask(usual);
  EXPECT_TRUE(loads());
}

TEST_F(CacheSafety, CodeIsNotBuiltWhereOthersCouldSwapIt) {
  const ScopedVariable temporary("TMPDIR", parent_);
  EXPECT_EQ(PrivateFolder().path().parent_path(), parent_);
  chmod(parent_.c_str(), 0777);
  EXPECT_NE(PrivateFolder().path().parent_path(), parent_);
}

}  // namespace
}  // namespace anywarp::test

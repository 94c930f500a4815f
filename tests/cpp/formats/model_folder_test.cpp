#include "fixture.h"
#include "formats/checkpoint.h"

namespace anywarp {
namespace {

using Names = std::vector<std::string>;

class ModelFolder : public ModelFilesTest {
 protected:
  void write_weights(const fs::path& file, const std::string& tensor) const {
    write(file, safetensors(tensor, {1}, DType::kFloat32));
  }

  void write_shards() const {
    write_config();
    write_weights("model-00001-of-00002.safetensors", "a");
    write_weights("model-00002-of-00002.safetensors", "b");
    write("model.safetensors.index.json",
          R"({"weight_map": {"a": "model-00001-of-00002.safetensors", "b": "model-00002-of-00002.safetensors"}})");
  }

  Names tensors_at(const fs::path& path) const {
    const auto checkpoint = open_checkpoint(root() / path);
    Names names{"a", "b", "c"};
    std::erase_if(names, [&](const std::string& name) { return !checkpoint->has(name); });
    return names;
  }

  testing::AssertionResult refused(const fs::path& path, std::string_view words,
                                   Status status = Status::kBadModel) const {
    return fails([&] { tensors_at(path); }, status, words);
  }
};

TEST_F(ModelFolder, TheFolderOrAnyOfItsFilesOpensAllShards) {
  write_shards();
  for (const char* path : {"", ".", "config.json", "model.safetensors.index.json", "model-00002-of-00002.safetensors"})
    EXPECT_EQ(tensors_at(path), Names({"a", "b"})) << path;
  fs::remove(root() / "model.safetensors.index.json");
  EXPECT_EQ(tensors_at(""), Names({"a", "b"}));
}

TEST_F(ModelFolder, StrayFilesAreReadOnlyIfNamed) {
  write_shards();
  write_weights("consolidated.safetensors", "c");
  write_weights("adapter_model.safetensors", "c");
  write("pytorch_model.bin", "");
  EXPECT_EQ(tensors_at(""), Names({"a", "b"}));
  EXPECT_EQ(tensors_at("consolidated.safetensors"), Names({"c"}));
  EXPECT_TRUE(refused("adapter_model.safetensors", "is an adapter", Status::kUnsupported));
}

TEST_F(ModelFolder, NamesMissingShards) {
  write_shards();
  fs::remove(root() / "model-00001-of-00002.safetensors");
  EXPECT_TRUE(refused("", "lacks 1 of its 2 weight files: model-00001-of-00002.safetensors."));
  fs::remove(root() / "model.safetensors.index.json");
  EXPECT_TRUE(refused("", "lacks 1 of its 2 weight files: model-00001-of-00002.safetensors."));
}

TEST_F(ModelFolder, RefusesShardsThatShareATensorUnlessTheIndexChooses) {
  write_shards();
  write_weights("model-00002-of-00002.safetensors", "a");
  EXPECT_EQ(tensors_at(""), Names{"a"});
  fs::remove(root() / "model.safetensors.index.json");
  EXPECT_TRUE(refused("", "Tensor a is in both"));
}

TEST_F(ModelFolder, RefusesABadIndex) {
  write_config();
  write("model.safetensors.index.json", R"({"weight_map": {"a": "../other.safetensors"}})");
  EXPECT_TRUE(refused("", "a file in the same folder"));
  write("model.safetensors.index.json", "{}");
  EXPECT_TRUE(refused("", "weight_map is missing"));
}

TEST_F(ModelFolder, ListsSeveralSetsOfWeights) {
  write_config();
  write_weights("base.safetensors", "a");
  write_weights("._base.safetensors", "b");
  EXPECT_EQ(tensors_at(""), Names({"a"}));
  write_weights("tuned.safetensors", "b");
  EXPECT_TRUE(refused("", "several sets of weights: base.safetensors, tuned.safetensors."));
}

TEST_F(ModelFolder, ListsSeveralModelsWhateverTheirNames) {
  write_config("", "llama", "org/模型 é");
  write_weights("org/模型 é/model.safetensors", "a");
  EXPECT_EQ(tensors_at("org/模型 é"), Names({"a"}));
  EXPECT_EQ(tensors_at(""), Names({"a"}));
  write_config("", "llama", "other");
  EXPECT_TRUE(
      refused("", format("several models: {}, {}.", (root() / "org/模型 é").string(), (root() / "other").string())));
}

TEST_F(ModelFolder, FollowsAHubCache) {
  const fs::path cache = "models--org--name";
  write(cache / "blobs/1", R"({"model_type": "llama"})");
  write_weights(cache / "blobs/2", "a");
  write(cache / "refs/main", "new\n");
  write_config("", "llama", cache / "snapshots/old");
  const fs::path snapshot = root() / cache / "snapshots/new";
  fs::create_directories(snapshot);
  fs::create_symlink("../../blobs/1", snapshot / "config.json");
  fs::create_symlink("../../blobs/2", snapshot / "model.safetensors");
  for (const fs::path& path : {root() / cache, snapshot, snapshot / "model.safetensors"})
    EXPECT_EQ(open_checkpoint(path)->folder(), snapshot);
  fs::remove(root() / cache / "blobs/2");
  EXPECT_TRUE(refused(cache, "weight files: model.safetensors."));
}

TEST_F(ModelFolder, SaysWhatIsThereInstead) {
  EXPECT_TRUE(refused("absent", "No such file"));
  EXPECT_TRUE(refused("", "no readable config.json"));
  write_config();
  EXPECT_TRUE(refused("", "no .safetensors file"));
  write("pytorch_model.bin", "");
  EXPECT_TRUE(refused("", "pytorch_model.bin is a PyTorch pickle", Status::kUnsupported));
}

}  // namespace
}  // namespace anywarp

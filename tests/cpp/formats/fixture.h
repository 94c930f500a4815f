// What the tests of model files share.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "core/error.h"
#include "core/system.h"
#include "models/model.h"

namespace anywarp {

// A safetensors file from its two parts.
inline std::string safetensors(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

// A safetensors file with one vector.
inline std::string safetensors(const std::string& name, const std::vector<float>& values, DType dtype) {
  std::string data(values.size() * size_of(dtype), '\0');
  convert(data.data(), dtype, values.data(), DType::kFloat32, std::ssize(values));
  const char* type = dtype == DType::kFloat32 ? "F32" : dtype == DType::kFloat16 ? "F16" : "BF16";
  return safetensors(
      format(R"({"{}":{"dtype":"{}","shape":[{}],"data_offsets":[0,{}]}})", name, type, values.size(), data.size()),
      data);
}

template <class Action>
testing::AssertionResult fails(const Action& action, Status status, std::string_view words) {
  try {
    action();
  } catch (const Error& error) {
    if (error.status() == status && std::string_view(error.what()).find(words) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "wanted \"" << words << "\", got status " << static_cast<int>(error.status())
                                       << ": " << error.what();
  }
  return testing::AssertionFailure() << "wanted \"" << words << "\", but nothing was thrown";
}

inline std::unique_ptr<Checkpoint> open_checkpoint(const fs::path& path) { return open_model(path).checkpoint; }
inline const AttentionSpec& attention_of(const ModelConfig& config) { return *config.first<AttentionSpec>(); }

class ModelFilesTest : public testing::Test {
 protected:
  const fs::path& root() const { return folder_.path(); }

  fs::path write(const fs::path& name, std::string_view content) const {
    fs::path file = root() / name;
    fs::create_directories(file.parent_path());
    EXPECT_TRUE(write_file_atomically(file, content));
    return file;
  }

  // `members` are the config's besides its model type.
  fs::path write_config(std::string_view members = "", std::string_view type = "llama",
                        const fs::path& folder = "") const {
    return write(folder / "config.json",
                 format(R"({"model_type": "{}"{} {}})", type, members.empty() ? "" : ",", members));
  }

  ModelConfig config_with(std::string_view members, std::string_view type = "llama") const {
    return read_config_json(write_config(members, type));
  }

 private:
  TemporaryFolder folder_;
};

}  // namespace anywarp

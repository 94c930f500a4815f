// From the path that a user gave to the files of one model. Links are followed but never resolved: in a hub's cache
// they lead to blobs that have lost their names and their neighbours.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/system.h"

namespace anywarp {

// Whether `path` is a file that begins as a GGUF does, or is named as one.
bool is_gguf(const fs::path& path);

// A GGUF file, or a folder with a config.json: `path`, the folder of the file `path`, the current snapshot of a hub
// cache's models--org--name, or the only model below `path`. In one folder, safetensors win over GGUF.
fs::path find_model(const fs::path& path);

// The files that the name NAME-00002-of-00003.gguf implies, in order and all present. Any other name stands alone.
std::vector<fs::path> find_gguf_parts(const fs::path& file);

struct WeightFiles {
  std::vector<fs::path> paths;
  std::map<std::string, std::string> index;  // each tensor's file name; empty if there is no index
};

// The safetensors files of the model in `folder`, all present. If `path` is a weights file or an index, it says which
// set is meant.
WeightFiles find_weight_files(const fs::path& folder, const fs::path& path);

// Whether the folder has any safetensors file.
bool has_weight_files(const fs::path& folder);

// Whether there is such a file, or a link of that name, even a broken one: that is an error to report, not an absence.
bool is_present(const fs::path& file);

}  // namespace anywarp

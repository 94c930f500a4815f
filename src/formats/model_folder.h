// From the path that a user gave to the files of one model. Links are followed but never resolved: in a hub's cache
// they lead to blobs that have lost their names and their neighbours.
#pragma once

#include <vector>

#include "core/system.h"

namespace anywarp {

// The folder with the config.json: `path`, the folder of the file `path`, the current snapshot of a hub cache's
// models--org--name, or the only model below `path`.
fs::path find_model_folder(const fs::path& path);

// The safetensors files of the model in `folder`, all present. If `path` is a weights file or an index, it says which
// set is meant.
std::vector<fs::path> find_weight_files(const fs::path& folder, const fs::path& path);

}  // namespace anywarp

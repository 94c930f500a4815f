// Files that hold code for this process to load. No other user may be able to change them.
#pragma once

#include "core/system.h"

namespace anywarp {

// Makes `folder` if it is missing, and says why another user could change what it holds; empty if none can. Every
// folder and link on the way to it counts. The administrator is trusted.
std::string make_private_folder(const fs::path& folder);

// Nothing if it is absent, is no plain file, or could have been written by another user.
std::optional<std::string> read_private_file(const fs::path& path);

// Like write_file_atomically, but no other user may write the file, whatever the umask.
bool write_private_file(const fs::path& path, std::string_view content);

// A fresh folder, removed with all it holds. It lies in TMPDIR, unless other users could replace it there.
class PrivateFolder {
 public:
  PrivateFolder();
  ~PrivateFolder();
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace anywarp

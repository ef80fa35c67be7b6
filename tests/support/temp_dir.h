// Scratch folders, and whole files by a route that does not use the code under test.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>

#include "gtest/gtest.h"
#include "scull/framework/file_system.h"

namespace scull {

inline void SetFileContents(const std::string& path, std::string_view contents) {
  std::remove(path.c_str());  // Truncating instead would make ext4 wait for the disk.
  EXPECT_TRUE((std::ofstream(path, std::ios::binary) << contents).flush()) << path;
}

inline std::string FileContents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  EXPECT_TRUE(file.is_open()) << path;
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

// A new, empty folder that is removed with all that it holds.
class TempDir {
 public:
  TempDir() : path_(JoinPath(testing::TempDir(), "scull-test-XXXXXX")) {
    if (mkdtemp(path_.data()) == nullptr) ADD_FAILURE() << "cannot make " << path_;
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() { EXPECT_EQ(RemoveTree(path_), absl::OkStatus()); }

  const std::string& path() const { return path_; }
  std::string Path(std::string_view name) const { return JoinPath(path_, name); }

  // Returns the file's path.
  std::string Write(std::string_view name, std::string_view contents) const {
    SetFileContents(Path(name), contents);
    return Path(name);
  }

 private:
  std::string path_;
};

}  // namespace scull

// The tiny Hugging Face models that make_folders.py wrote.
#pragma once

#include <filesystem>
#include <string>

#include "nlohmann/json.hpp"
#include "scull/tests/support/temp_dir.h"

namespace scull {

inline std::string FixtureFolder(const std::string& name) {
  return SCULL_SOURCE_DIR "/tests/io/formats/huggingface/fixtures/" + name;
}

// Copies a fixture to `dir`/model, to be changed, and returns that path.
inline std::string CopyOfFixture(const std::string& name, const TempDir& dir) {
  std::filesystem::remove_all(dir.Path("model"));
  std::filesystem::copy(FixtureFolder(name), dir.Path("model"));
  return dir.Path("model");
}

// Merges JSON into a file of the folder, which need not be there. A null removes its key.
inline void PatchJson(const std::string& folder, const std::string& file,
                      const std::string& patch) {
  const std::string path = JoinPath(folder, file);
  nlohmann::json json =
      nlohmann::json::parse(std::filesystem::exists(path) ? FileContents(path) : "{}");
  json.merge_patch(nlohmann::json::parse(patch));
  std::filesystem::create_directories(ParentPath(path));
  SetFileContents(path, json.dump());
}

}  // namespace scull

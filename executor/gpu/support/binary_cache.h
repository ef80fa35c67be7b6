// This cache keeps compiled programs on disk, so that a later process need not compile them again.
// It never fails: a damaged or unreadable entry counts as missing.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace scull::gpu {

class BinaryCache {
 public:
  // `back_end` names the cache's default folder. The names of its entries end in `suffix`; any
  // other file in the folder is left alone.
  BinaryCache(const std::string& back_end, std::string suffix);

  std::optional<std::string> Load(const std::string& key) const;
  // Also removes the entries least recently used, if the folder has grown too large.
  void Store(const std::string& key, const std::string& binary) const;
  // Whether Store has a folder to write in, which this makes if need be.
  bool CanStore() const;

 private:
  std::filesystem::path PathOf(const std::string& key) const;
  void Trim() const;

  std::filesystem::path folder_;  // Empty if there is none.
  std::string suffix_;
};

}  // namespace scull::gpu

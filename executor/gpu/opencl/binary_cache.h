// This cache keeps compiled programs on disk, so that a later process need not compile them again.
// It never fails: a damaged or unreadable entry counts as missing.
#pragma once

#include <optional>
#include <string>

namespace scull::opencl {

std::optional<std::string> LoadBinary(const std::string& key);
// Also removes the entries least recently used, if the folder has grown too large.
void StoreBinary(const std::string& key, const std::string& binary);
// Whether StoreBinary has a folder to write in, which this makes if need be.
bool CanStoreBinaries();

}  // namespace scull::opencl

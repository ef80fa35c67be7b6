// One entry for each parser: what to call on any bytes, and good files to start from.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "scull/framework/status.h"

namespace scull {

struct FuzzTarget {
  // Reads the bytes as a file, and uses what it read. Any status is fine; a crash or a hang is not.
  std::function<absl::Status(const std::string& bytes)> run;
  std::vector<std::string> seeds;
};

const std::map<std::string, FuzzTarget>& FuzzTargets();
// Those of them that read a Hugging Face folder, the labels of words, or a mask.
std::map<std::string, FuzzTarget> FolderFuzzTargets();
// Those that read a chat template or a conversation.
std::map<std::string, FuzzTarget> ChatFuzzTargets();
// Those that read a request to the server.
std::map<std::string, FuzzTarget> RequestFuzzTargets();

}  // namespace scull

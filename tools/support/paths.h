// These functions parse the lists of files on a command line, and check that an output would
// overwrite nothing that matters.
#pragma once

#include <string>
#include <vector>

#include "scull/framework/status.h"

namespace scull {

bool Exists(const std::string& path);
bool IsFile(const std::string& path);
// Whether the folder has a main program, as one that SaveProgramPair wrote does.
bool HoldsProgramPair(const std::string& folder);

// A tensor file, and the input or output that it holds if that was named.
struct NamedFile {
  std::string name;
  std::string path;
};
// From a list of FILE and NAME=FILE that is separated by commas, and then from `more`.
std::vector<NamedFile> ParseFileList(const std::string& list, std::vector<std::string> more = {});
// As ParseFileList, with each pattern replaced by the files that it matches.
absl::StatusOr<std::vector<NamedFile>> ExpandFileList(const std::string& list);

// With its dot and in lower case, such as ".npy".
std::string ExtensionOf(const std::string& path);
// Whether both paths lead to one file, which need not exist yet.
bool AreSameFile(const std::string& first, const std::string& second);

// Refuses to write over an input or a training run's file, into a model, or anywhere but to a file
// in an existing folder.
absl::Status CheckOutputPath(const std::string& output, const std::vector<NamedFile>& inputs);

}  // namespace scull

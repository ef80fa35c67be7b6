#include "scull/tools/support/paths.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "scull/estimator/loop/model_layout.h"
#include "scull/io/checkpoint.h"
#include "scull/io/data/raw_data.h"
#include "scull/tools/commands/command.h"

namespace scull {
namespace {

bool HoldsCheckpoints(const std::string& folder) {
  return !ListCheckpointSteps(folder).value_or(Ints()).empty();
}

// A checkpoint, wherever it has been copied to, or a file that training keeps in a model directory.
bool BelongsToARun(const std::string& path) {
  const std::string folder = ParentPath(path), name = BaseName(path);
  if (HoldsCheckpoints(folder) && name.starts_with("step-")) return true;
  if (!ReadCheckpointState(path).value_or(std::map<std::string, std::string>()).empty())
    return true;
  if (name == ".best" && Exists(path)) return true;
  const bool has_run_name = name == kResolvedConfigFile || name == kMetricsFile ||
                            name == kEventsFile || name == kReportFile ||
                            name == kReportFiguresFile || name == ".lock";
  return has_run_name && HoldsCheckpoints(JoinPath(folder, kCheckpointsFolder));
}

}  // namespace

bool Exists(const std::string& path) { return FileSystem::Default().Stat(path).ok(); }

bool IsFile(const std::string& path) {
  return FileSystem::Default().Stat(path).value_or(FileInfo()).kind == FileKind::kFile;
}

bool HoldsProgramPair(const std::string& folder) {
  return Exists(JoinPath(folder, "main.pb")) || Exists(JoinPath(folder, "main.pbtxt"));
}

std::string ExtensionOf(const std::string& path) {
  return absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
}

bool AreSameFile(const std::string& first, const std::string& second) {
  using std::filesystem::path;
  std::error_code missing;
  return equivalent(path(first), path(second), missing) ||
         (path(first).filename() == path(second).filename() &&
          equivalent(path(ParentPath(first)), path(ParentPath(second)), missing));
}

std::vector<NamedFile> ParseFileList(const std::string& list, std::vector<std::string> more) {
  std::vector<std::string> items = absl::StrSplit(list, ',', absl::SkipEmpty());
  if (Exists(list)) items = {list};  // A file's own name may hold a comma or an equals sign.
  items.insert(items.end(), more.begin(), more.end());
  std::vector<NamedFile> files;
  for (const std::string& item : items) {
    const size_t equals = Exists(item) ? std::string::npos : item.find('=');
    files.push_back(equals == std::string::npos
                        ? NamedFile{"", item}
                        : NamedFile{item.substr(0, equals), item.substr(equals + 1)});
  }
  return files;
}

absl::StatusOr<std::vector<NamedFile>> ExpandFileList(const std::string& list) {
  std::vector<NamedFile> matches;
  for (const NamedFile& file : ParseFileList(list)) {
    SCULL_ASSIGN_OR_RETURN(const std::vector<std::string> paths, ExpandPattern(file.path));
    for (const std::string& path : paths) matches.push_back({file.name, path});
  }
  return matches;
}

absl::Status CheckOutputPath(const std::string& output, const std::vector<NamedFile>& inputs) {
  if (output.empty() || output == "-") return UsageError("an output needs a file's name");
  for (const NamedFile& input : inputs) {
    if (AreSameFile(output, input.path)) return UsageError(output, ": the output is also an input");
  }
  const std::string folder = ParentPath(output);
  // Any model, not only the one in use: training will not replace an export with a foreign file.
  if (Exists(JoinPath(folder, "program.pb")) && Exists(JoinPath(folder, "weights.safetensors"))) {
    return UsageError(output, ": the output is inside a model");
  }
  if (BelongsToARun(output)) return UsageError(output, ": the output is a training run's own file");
  if (!Exists(folder)) return UsageError(output, ": there is no folder ", folder);
  std::error_code missing;
  const auto status = std::filesystem::symlink_status(output, missing);
  if (exists(status) && !is_regular_file(status)) {
    return UsageError(output, ": the output would replace a folder, link or device");
  }
  return {};
}

}  // namespace scull

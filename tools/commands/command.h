// Each subcommand of `scull` is a Command, defined in a file of its name and listed in main.cc.
// This header also has what they all need: parsing their arguments, exit statuses and printing.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "gflags/gflags.h"
#include "scull/framework/status.h"

// The flags that several commands take. Any other is defined beside the code that reads it.
DECLARE_bool(json);
DECLARE_bool(profile);
DECLARE_int32(threads);
DECLARE_string(device);
DECLARE_string(input);
DECLARE_string(inputs);
DECLARE_string(precision);
DECLARE_string(signature);
DECLARE_string(weights);

namespace scull {

// The words of a command line.
struct Arguments {
  // The config, model or file.
  std::string path;
  // The second path, for a command that needs one.
  std::string target;
  // Those after them, each "name=value".
  std::vector<std::string> assignments;
  // Every value that each flag was given, for a flag that may be repeated.
  std::map<std::string, std::vector<std::string>> flag_values;
};

struct Command {
  std::string name;
  std::string summary;
  // What follows the name, and a few lines about it.
  std::string usage;
  std::string details;
  // The only flags that it accepts.
  std::vector<std::string> flags;
  // What shared flags mean here, where their own descriptions do not fit.
  std::map<std::string, std::string> flag_descriptions;
  bool takes_assignments = true;
  bool needs_path = true;
  bool needs_target = false;
  // Whether any word may follow the path. Such words go to Arguments::assignments.
  bool takes_more_paths = false;
  // Whether a model directory, given as the path, stands for its export. The command then sees
  // only the export's path, which is the one that it must not write over.
  bool opens_export = false;
  absl::Status (*run)(const Arguments& arguments) = nullptr;
};

Command TrainCommand();
Command InitCommand();
Command EvalCommand();
Command PredictCommand();
Command GenerateCommand();
Command ServeCommand();
Command TokenizeCommand();
Command RunCommand();
Command InspectCommand();
Command ConvertCommand();
Command QuantizeCommand();
Command BundleCommand();
Command BenchCommand();
Command CatalogueCommand();
Command DevicesCommand();
Command ConformCommand();

// Sets the flags among `words`. gflags' own parser would accept any command's, and exit by itself.
absl::StatusOr<Arguments> ParseArguments(const Command& command,
                                         const std::vector<std::string>& words);
std::string HelpOf(const Command& command);
// False for a switch, such as --json.
bool TakesValue(const std::string& flag);
// Whether the command line has set the flag, even to its default.
bool IsGiven(const char* flag);

// Marks an error as bad usage or a bad config, which has its own exit status.
absl::Status AsUsageError(absl::Status status);
template <typename... Pieces>
absl::Status UsageError(const Pieces&... pieces) {
  return AsUsageError(InvalidArgument(pieces...));
}
// 0 for success, 2 for a usage error and 1 for any other.
int ExitStatusOf(const absl::Status& status);

// Silences the next two.
void SetQuiet(bool quiet);
// Writes to standard output; main reports a failure to write.
void Print(const std::string& text);
// Writes a line to standard error.
void Log(const std::string& line);

}  // namespace scull

#include "scull/tools/commands/command.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/cord.h"
#include "absl/strings/str_format.h"
#include "scull/estimator/config/keys.h"
#include "scull/executor/options.h"

DEFINE_bool(json, false, "Print the result as one JSON object.");
DEFINE_int32(threads, 0, "Threads to use, up to 256; 0 is one for each CPU.");
DEFINE_validator(threads, [](const char*, int32_t count) {
  return count >= 0 && count <= scull::kMostThreads;
});
DEFINE_string(weights, "", "The weights of a Caffe or Caffe2 net.");
DEFINE_string(device, "cpu",
              "The device to run on: a name from `scull devices`, or a plug-in's path.");
DEFINE_string(precision, "", "What to compute in: float32, or bfloat16 for speed and memory.");
DEFINE_string(signature, "", "Which of the model's signatures to run.");
DEFINE_string(inputs, "", "Tensor files, as FILE or NAME=FILE, separated by commas.");

namespace scull {
namespace {

bool is_quiet = false;

constexpr char kUsagePayload[] = "scull/usage";

// Flags are typed with hyphens, and defined with underscores.
gflags::CommandLineFlagInfo InfoOf(std::string flag) {
  std::ranges::replace(flag, '-', '_');
  return gflags::GetCommandLineFlagInfoOrDie(flag.c_str());
}

// Such as "threads=N".
std::string WithPlaceholder(const std::string& flag) {
  if (!TakesValue(flag)) return flag;
  return flag + (InfoOf(flag).type == "string" ? "=TEXT" : "=N");
}

absl::Status SetFlag(const std::string& flag, std::string value) {
  const gflags::CommandLineFlagInfo info = InfoOf(flag);
  if (value.empty()) return UsageError("--", flag, " needs a value: ", info.description);
  // A flag that lists files or keys adds to its list; any other takes the last value given.
  constexpr const char* kLists[] = {"input",           "inputs", "outputs",
                                    "ignore-settings", "ops",    "types"};
  if (std::ranges::count(kLists, flag) > 0 && !info.is_default) {
    value = Text(info.current_value, ",", value);
  }
  if (!gflags::SetCommandLineOption(info.name.c_str(), value.c_str()).empty()) return {};
  return UsageError("--", flag, " cannot be '", value, "': ", info.description);
}

// The end of the message. Other trainers take as flags what Scull takes as keys of a config.
std::string AdviceOnUnknownFlag(const Command& command, const std::string& flag) {
  std::string name = flag;
  std::ranges::replace(name, '-', '_');
  const std::vector<std::string> keys = ConfigKeysNamed(name);
  if (keys.empty() || !command.usage.starts_with("CONFIG")) return DidYouMean(flag, command.flags);
  return Text("; to set a key of the config, write ", keys[0], "=VALUE");
}

}  // namespace

absl::StatusOr<Arguments> ParseArguments(const Command& command,
                                         const std::vector<std::string>& words) {
  Arguments arguments;
  bool flags_ended = false;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const size_t equals = word.find('=');
    if (flags_ended || !word.starts_with('-')) {
      if (arguments.path.empty()) {
        arguments.path = word;
      } else if (command.needs_target && arguments.target.empty()) {
        arguments.target = word;
      } else if (command.takes_more_paths ||
                 (command.takes_assignments && equals != std::string::npos)) {
        arguments.assignments.push_back(word);
      } else {
        return UsageError("unexpected argument '", word, "'; usage: scull ", command.name, " ",
                          command.usage);
      }
    } else if (word == "--") {
      flags_ended = true;
    } else {
      std::string flag = word.substr(0, equals);
      flag.erase(0, flag.find_first_not_of('-'));
      std::ranges::replace(flag, '_', '-');
      // The nearest flag's name would be --no-api-key.
      if (flag == "api-key" && command.name == "serve")
        return UsageError(
            "other users can see a command's words; give the key with --api-key-file or "
            "SCULL_API_KEY");
      if (std::ranges::count(command.flags, flag) == 0) {
        return UsageError("'scull ", command.name, "' has no flag '", word.substr(0, equals), "'",
                          AdviceOnUnknownFlag(command, flag));
      }
      const bool value_follows = i + 1 < words.size() && !words[i + 1].starts_with("--");
      std::string value;
      if (equals != std::string::npos) {
        value = word.substr(equals + 1);
      } else if (!TakesValue(flag)) {
        value = "true";
      } else if (value_follows) {
        value = words[++i];
      }
      SCULL_RETURN_IF_ERROR(SetFlag(flag, value));
      arguments.flag_values[flag].push_back(value);
    }
  }
  if ((command.needs_path && arguments.path.empty()) ||
      (command.needs_target && arguments.target.empty())) {
    return UsageError("usage: scull ", command.name, " ", command.usage);
  }
  return arguments;
}

std::string HelpOf(const Command& command) {
  std::string help = Text("Usage: scull ", command.name, " ", command.usage, "\n\n",
                          command.summary, "\n", command.details, "\n\nFlags:\n");
  int width = 0;
  for (const std::string& flag : command.flags)
    width = std::max(width, static_cast<int>(WithPlaceholder(flag).size()));
  for (const std::string& flag : command.flags) {
    const auto own = command.flag_descriptions.find(flag);
    const bool has_own = own != command.flag_descriptions.end();
    help += absl::StrFormat("  --%-*s  %s\n", width, WithPlaceholder(flag),
                            has_own ? own->second : InfoOf(flag).description);
  }
  return help;
}

bool TakesValue(const std::string& flag) { return InfoOf(flag).type != "bool"; }

bool IsGiven(const char* flag) { return !InfoOf(flag).is_default; }

absl::Status AsUsageError(absl::Status status) {
  status.SetPayload(kUsagePayload, absl::Cord());
  return status;
}

int ExitStatusOf(const absl::Status& status) {
  if (status.ok()) return 0;
  return status.GetPayload(kUsagePayload) ? 2 : 1;
}

void SetQuiet(bool quiet) { is_quiet = quiet; }

void Print(const std::string& text) {
  if (!is_quiet) std::fwrite(text.data(), 1, text.size(), stdout);
}

void Log(const std::string& line) {
  if (!is_quiet) std::fprintf(stderr, "%s\n", line.c_str());
}

}  // namespace scull

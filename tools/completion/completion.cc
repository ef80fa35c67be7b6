#include "scull/tools/completion/completion.h"

#include <algorithm>
#include <span>

#include "absl/strings/match.h"
#include "scull/estimator/config/keys.h"

namespace scull {
namespace {

std::vector<std::string> FlagsOf(const Command& command) {
  std::vector<std::string> flags = {"--help"};
  for (const std::string& flag : command.flags)
    flags.push_back(Text("--", flag, TakesValue(flag) ? "=" : ""));
  return flags;
}

// Whether a config's overrides may come after these arguments. They follow the command's paths.
bool ExpectsOverride(const Command& command, std::span<const std::string> arguments) {
  if (!absl::StrContains(command.usage, "key.path=value")) return false;
  int paths = 0;
  bool is_value_next = false;
  for (const std::string& word : arguments) {
    const bool is_flag = word.starts_with("--");
    if (!is_flag && !is_value_next) ++paths;
    const std::string flag = is_flag ? word.substr(2) : "";
    is_value_next = std::ranges::count(command.flags, flag) > 0 && TakesValue(flag);
  }
  return !is_value_next && paths >= (command.needs_target ? 2 : 1);
}

// All that may stand in the place of the last word.
std::vector<std::string> Candidates(const std::vector<Command>& commands,
                                    std::span<const std::string> words) {
  const std::string& typed = words.back();
  if (words.size() == 1 && typed.starts_with('-')) return {"--help", "--version"};
  if (words.size() == 1 || (words.size() == 2 && words[0] == "help")) return NamesOf(commands);
  const auto command = std::ranges::find(commands, words[0], &Command::name);
  if (command == commands.end()) return {};
  if (typed.starts_with('-')) return FlagsOf(*command);
  if (!ExpectsOverride(*command, words.subspan(1, words.size() - 2))) return {};
  const size_t last_dot = typed.rfind('.');
  return ConfigKeysIn(last_dot == std::string::npos ? "" : typed.substr(0, last_dot));
}

}  // namespace

std::vector<std::string> Completions(const std::vector<Command>& commands,
                                     const std::vector<std::string>& words) {
  // What follows "=" is a value, which is often a file.
  if (words.empty() || absl::StrContains(words.back(), '=')) return {};
  std::vector<std::string> found = Candidates(commands, words);
  std::erase_if(found, [&](const std::string& word) { return !word.starts_with(words.back()); });
  return found;
}

}  // namespace scull

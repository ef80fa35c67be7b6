// This is the `scull` command. It picks a subcommand from commands/, and turns its result into an
// exit status.
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <new>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "scull/executor/communicator.h"
#include "scull/io/bytes/running_checksum.h"
#include "scull/tools/commands/command.h"
#include "scull/tools/completion/completion.h"
#include "scull/tools/support/loading.h"

namespace scull {
namespace {

std::string Overview(const std::vector<Command>& commands) {
  std::string text = "Usage: scull COMMAND PATH [ARGUMENT...]\n\n";
  for (const Command& command : commands) {
    text += absl::StrFormat("  %-10s %s\n", command.name, command.summary);
  }
  return text +
         "\n'scull COMMAND --help' explains one; 'scull --version' prints the version.\n"
         "Exit status: 0 done, 1 failed, 2 bad usage or config.";
}

bool AsksForHelp(const std::string& word) { return word == "--help" || word == "-h"; }

// A launcher such as mpirun starts several copies of a command. Where the command does not share
// its work among them, the copies would write the same output over one another.
absl::StatusOr<bool> RepeatsRankZero(const std::string& command,
                                     const std::vector<std::string>& words) {
  constexpr const char* kWriters[] = {"predict", "generate", "run",
                                      "convert", "quantize", "bundle"};
  if (std::ranges::count(kWriters, command) == 0) return false;
  SCULL_ASSIGN_OR_RETURN(const std::shared_ptr<Communicator> ranks, Communicator::World());
  RunningChecksum own;
  for (const std::string& word : words) own.Add(word);
  std::error_code unknown;
  own.Add(std::filesystem::current_path(unknown).string());
  uint64_t of_rank_zero = own.value();
  SCULL_RETURN_IF_ERROR(ranks->Broadcast(std::as_writable_bytes(std::span(&of_rank_zero, 1)), 0));
  return ranks->rank() > 0 && own.value() == of_rank_zero;
}

// Runs a command. If it runs out of memory, the error says which settings take less.
absl::Status Run(const Command& command, Arguments arguments) {
  if (command.opens_export) arguments.path = ChosenExport(arguments.path);
  constexpr char kNoMemory[] = "not enough memory";
  absl::Status status;
  try {
    status = command.run(arguments);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError(kNoMemory);
  }
  if (!absl::StrContains(status.message(), kNoMemory)) return status;
  const char* advice = "";
  if (command.name == "predict") advice = "; lower --batch-size";
  if (command.name == "generate") advice = "; set --weight-bits, or lower --sequences";
  if (command.name == "train" || command.name == "eval") {
    advice =
        "; lower data.batch_size, data.image.size or data.text.max_length, or make the model's "
        "layers smaller";
  }
  return {status.code(), Text(status.message(), advice)};
}

absl::Status Dispatch(std::vector<std::string> words) {
  const std::vector<Command> commands = {
      TrainCommand(),    InitCommand(),      EvalCommand(),     PredictCommand(),
      GenerateCommand(), ServeCommand(),     TokenizeCommand(), RunCommand(),
      InspectCommand(),  ConvertCommand(),   QuantizeCommand(), BundleCommand(),
      BenchCommand(),    CatalogueCommand(), DevicesCommand(),  ConformCommand()};
  if (words.empty()) return UsageError("no command given\n", Overview(commands));
  if (words[0] == "--version") {
    Print("scull " SCULL_VERSION "\n");
    return {};
  }
  if (words[0] == "--complete") {
    words.erase(words.begin());
    for (const std::string& word : Completions(commands, words)) Print(word + "\n");
    return {};
  }
  if (words[0] == "help" || AsksForHelp(words[0])) {
    if (words.size() == 1) {
      Print(Overview(commands) + "\n");
      return {};
    }
    words = {words[1], "--help"};
  }
  const auto command = std::ranges::find(commands, words[0], &Command::name);
  if (command == commands.end()) {
    return UsageError("unknown command '", words[0], "'", DidYouMean(words[0], NamesOf(commands)));
  }
  words.erase(words.begin());
  if (std::ranges::any_of(words, AsksForHelp)) {
    Print(HelpOf(*command));
    return {};
  }
  SCULL_ASSIGN_OR_RETURN(const Arguments arguments, ParseArguments(*command, words));
  SCULL_ASSIGN_OR_RETURN(const bool is_repeat, RepeatsRankZero(command->name, words));
  return is_repeat ? absl::OkStatus() : Run(*command, arguments);
}

}  // namespace
}  // namespace scull

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes then fails the write, not the process.
  absl::Status status;
  try {
    status = scull::Dispatch({argv + 1, argv + argc});
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("out of memory");
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    status.Update(absl::UnavailableError("cannot write to standard output"));
  }
  scull::SetQuiet(false);
  if (!status.ok()) scull::Log(scull::Text("scull: ", status.message()));
  return scull::ExitStatusOf(status);
}

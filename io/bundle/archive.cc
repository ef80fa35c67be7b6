#include "scull/io/bundle/archive.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "scull/executor/chip/plugin_folders.h"
#include "scull/framework/file_system.h"

namespace scull::bundling {
namespace {

using Words = std::vector<std::string>;

constexpr char kKernelsFile[] = "libscull_bundle_kernels.a";
constexpr uint64_t kMostBytes = uint64_t{1} << 30;

std::string Absolute(const std::string& path) {
  std::error_code unknown;
  return std::filesystem::absolute(path, unknown).string();
}

// Runs a program in `folder`, with no shell, and gives what it printed.
absl::StatusOr<std::string> RunIn(const std::string& folder, Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  if (words[0].find('/') != std::string::npos) words[0] = Absolute(words[0]);
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, ".log", O_WRONLY | O_CREAT | O_TRUNC,
                                   0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    return absl::FailedPreconditionError(Text("a bundle needs a C++ compiler and binutils, but '",
                                              words[0], "' cannot be run: ", std::strerror(error)));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  SCULL_ASSIGN_OR_RETURN(std::string printed, ReadFile(JoinPath(folder, ".log"), kMostBytes));
  SCULL_RETURN_IF_ERROR(FileSystem::Default().Remove(JoinPath(folder, ".log")));
  absl::StripAsciiWhitespace(&printed);
  if (status == 0) return printed;
  constexpr size_t kMostShown = 2000;
  return absl::UnknownError(
      Text("'", absl::StrJoin(words, " "), "' failed:\n", printed.substr(0, kMostShown)));
}

// The absolute path of the kernels' library, which must come from this release. If `path` is empty,
// the library is looked for in the plug-in folders.
absl::StatusOr<std::string> FindKernels(std::string path) {
  for (const std::string& folder : PluginFolders()) {
    if (path.empty() && FileSystem::Default().Stat(JoinPath(folder, kKernelsFile)).ok())
      path = JoinPath(folder, kKernelsFile);
  }
  if (path.empty())
    return absl::NotFoundError(
        Text("there is no ", kKernelsFile, " in ", absl::StrJoin(PluginFolders(), " or ")));
  SCULL_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMostBytes));
  if (bytes.find(SCULL_KERNELS_STAMP) == std::string::npos)
    return InvalidArgument(path, " is not the ", kKernelsFile, " of this release");
  return Absolute(path);
}

Words DefaultCompiler() {
  const char* named = std::getenv("CXX");
  Words words = absl::StrSplit(named == nullptr ? "" : named, ' ', absl::SkipEmpty());
  return words.empty() ? Words{"c++"} : words;
}

}  // namespace

absl::Status BuildArchive(const std::string& folder, const std::string& name,
                          const Words& given_compiler, const std::string& given_kernels) {
  SCULL_ASSIGN_OR_RETURN(const std::string kernels, FindKernels(given_kernels));
  const Words compiler = given_compiler.empty() ? DefaultCompiler() : given_compiler;
  const std::string entry = name + "_run", object = name + ".o";
  const std::string library = Text("lib", name, ".a");
  // The compiler knows which binutils go with it.
  SCULL_ASSIGN_OR_RETURN(const std::string linker,
                         RunIn(folder, compiler, {"-print-prog-name=ld"}));
  SCULL_ASSIGN_OR_RETURN(const std::string objcopy,
                         RunIn(folder, compiler, {"-print-prog-name=objcopy"}));
  SCULL_ASSIGN_OR_RETURN(const std::string archiver,
                         RunIn(folder, compiler, {"-print-prog-name=ar"}));
  const std::pair<Words, Words> commands[] = {
      {compiler, {"-std=c++11", "-Os", "-fPIC", "-fno-lto", "-c", name + ".cc", "-o", ".plan.o"}},
      {{linker},
       {"-r", "--gc-sections", "--force-group-allocation", "-u", entry, ".plan.o", kernels, "-o",
        object}},
      {{objcopy}, {"--keep-global-symbol=" + entry, object}},
      {{objcopy}, {"--strip-unneeded", object}},
      {{archiver}, {"rcsD", library, object}},
  };
  for (const auto& [program, arguments] : commands) {
    const absl::Status status = RunIn(folder, program, arguments).status();
    const bool links = std::ranges::count(arguments, kernels) > 0;
    SCULL_RETURN_IF_ERROR(
        links
            ? WithContext(status,
                          "the compiler and the kernels must be for one processor (see --kernels)")
            : status);
  }
  for (const std::string& spent : {std::string(".plan.o"), object})
    SCULL_RETURN_IF_ERROR(FileSystem::Default().Remove(JoinPath(folder, spent)));
  return {};
}

}  // namespace scull::bundling

#include "scull/io/bundle/bundle.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "scull/executor/bundle/source.h"
#include "scull/executor/chip/plugin_folders.h"
#include "scull/executor/options.h"
#include "scull/framework/file_system.h"
#include "scull/framework/transforms.h"
#include "scull/io/bytes/errors.h"
#include "scull/io/data/preprocessing.h"

namespace scull {
namespace {

using Words = std::vector<std::string>;

constexpr char kPreprocessingFile[] = "preprocessing.json";
constexpr char kKernelsFile[] = "libscull_bundle_kernels.a";
constexpr uint64_t kMostBytes = uint64_t{1} << 30;

bool IsIdentifier(const std::string& name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(
             name, [](char letter) { return absl::ascii_isalnum(letter) || letter == '_'; });
}

// The folder may be replaced if it holds just a bundle's four files, which a user's own project is
// unlikely to.
absl::Status CheckDestination(const std::string& folder) {
  absl::StatusOr<std::vector<std::string>> names = FileSystem::Default().List(folder);
  if (absl::IsNotFound(names.status()) || (names.ok() && names->empty())) return {};
  SCULL_RETURN_IF_ERROR(names.status());
  std::erase(*names, kPreprocessingFile);
  for (const std::string& file : *names) {
    const std::string name = file.substr(0, file.rfind('.'));
    const std::vector<std::string> own = {name + ".bin", name + ".cc", name + ".h",
                                          Text("lib", name, ".a")};
    if (std::ranges::is_permutation(*names, own)) return {};
  }
  return absl::FailedPreconditionError(
      Text("will not replace ", folder, ", which is not just a bundle"));
}

absl::StatusOr<Signature> ChosenOutputs(const Program& program, const BundleOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const Signature signature, ChooseSignature(program, options.signature));
  if (options.outputs.empty()) return signature;

  const std::map<std::string, std::string> vars(signature.outputs.begin(), signature.outputs.end());
  Signature chosen{signature.name};
  for (const std::string& name : options.outputs) {
    if (!vars.contains(name))
      return InvalidArgument("the model has no output '", name, "'",
                             DidYouMean(name, NamesOf(vars)));
    chosen.outputs.emplace_back(name, vars.at(name));
  }
  return chosen;
}

// A tensor for each input, of the sizes that the options give. Their elements are not set, because
// only their types and shapes are used.
absl::StatusOr<TensorMap> FeedsOfSizes(const Program& program, const BundleOptions& options) {
  const std::vector<VarDesc> inputs = program.VarsOfKind(VarKind::kInput);
  std::set<std::string> symbols;
  SymbolValues values;
  for (const VarDesc& input : inputs) {
    for (const Dim& dim : input.type.shape) symbols.merge(dim.Symbols());
    if (!input.type.shape.empty() && !input.type.shape[0].symbol().empty())
      values[input.type.shape[0].symbol()] = 1;
  }
  for (const auto& [symbol, size] : options.sizes) {
    if (!symbols.contains(symbol)) {
      return InvalidArgument("no input has a size called '", symbol, "'",
                             symbols.empty()
                                 ? "; all are fixed"
                                 : DidYouMean(symbol, {symbols.begin(), symbols.end()}));
    }
    if (size < 1)
      return InvalidArgument("the size '", symbol, "' is ", size, ", expected 1 or more");
    values[symbol] = size;
  }
  TensorMap feeds;
  for (const VarDesc& input : inputs) {
    const Shape shape = Substitute(input.type.shape, values);
    for (const Dim& dim : shape) {
      if (dim.is_constant()) continue;
      return InvalidArgument("the input '", input.name, "' is ", input.type,
                             ", so give its size, as in ", *dim.Symbols().begin(), "=128");
    }
    SCULL_ASSIGN_OR_RETURN(feeds[input.name],
                           WithContext(Tensor::Allocate(input.type.dtype, ToInts(shape)),
                                       Text("the input '", input.name, "'")));
  }
  return feeds;
}

absl::StatusOr<bundling::Source> SourceOf(const InferenceModel& model,
                                          const BundleOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const InferenceModel prepared, PrepareForInference(model));
  SCULL_ASSIGN_OR_RETURN(const Signature outputs, ChosenOutputs(prepared.program, options));
  std::vector<std::string> fetches;
  for (const auto& [name, var] : outputs.outputs) fetches.push_back(var);
  SCULL_ASSIGN_OR_RETURN(const Program program, Prune(prepared.program, fetches));
  SCULL_ASSIGN_OR_RETURN(const TensorMap feeds, FeedsOfSizes(program, options));
  return bundling::PrintProgram({program, prepared.weights, feeds, outputs, options.name,
                                 options.threads, model.info.class_names});
}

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

// Makes libNAME.a in `folder` from NAME.cc and the kernels that it calls, by running the compiler
// and binutils. Its only global symbol is the entry function, so several bundles, and Scull itself,
// can share a program.
absl::Status BuildArchive(const std::string& folder, const BundleOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const std::string kernels, FindKernels(options.kernels));
  const Words compiler = options.compiler.empty() ? DefaultCompiler() : options.compiler;
  const std::string& name = options.name;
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

}  // namespace

absl::StatusOr<BundleSummary> WriteBundle(const std::string& folder, const InferenceModel& model,
                                          const BundleOptions& options) {
  const std::string& name = options.name;
  if (!IsIdentifier(name))
    return InvalidArgument("the name '", name, "' will not do in C; try '",
                           bundling::Identifier(name), "'");
  if (options.threads < 1 || options.threads > kMostThreads)
    return InvalidArgument("threads is ", options.threads, ", expected 1 to ", kMostThreads);
  SCULL_RETURN_IF_ERROR(CheckDestination(folder));
  SCULL_ASSIGN_OR_RETURN(const bundling::Source source, SourceOf(model, options));
  BundleSummary summary{source.declaration, 0, source.constants.size(), source.memory_bytes};
  std::vector<std::pair<std::string, std::string_view>> files = {
      {name + ".h", source.header}, {name + ".cc", source.code}, {name + ".bin", source.constants}};
  if (model.info.metadata.contains(kPreprocessingKey))
    files.emplace_back(kPreprocessingFile, model.info.metadata.at(kPreprocessingKey));
  const auto fill = [&](const std::string& fresh) -> absl::Status {
    for (const auto& [file, bytes] : files)
      SCULL_RETURN_IF_ERROR(WriteFileAtomically(JoinPath(fresh, file), bytes));
    SCULL_RETURN_IF_ERROR(BuildArchive(fresh, options));
    SCULL_ASSIGN_OR_RETURN(const FileInfo library,
                           FileSystem::Default().Stat(JoinPath(fresh, Text("lib", name, ".a"))));
    summary.library_bytes = library.size;
    return {};
  };
  SCULL_RETURN_IF_ERROR(ReplaceDirectoryAtomically(folder, fill));
  return summary;
}

}  // namespace scull

#include "scull/io/bundle/bundle.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "scull/executor/runtime/scheduler.h"
#include "scull/io/bundle/archive.h"
#include "scull/io/bundle/source.h"
#include "scull/io/data/preprocessing.h"

namespace scull {
namespace {

constexpr char kPreprocessingFile[] = "preprocessing.json";

bool IsIdentifier(const std::string& name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(
             name, [](char letter) { return absl::ascii_isalnum(letter) || letter == '_'; });
}

// A bundle is known by its four files, which nobody's own project is likely to be.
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

}  // namespace

absl::StatusOr<BundleSummary> WriteBundle(const std::string& folder, const InferenceModel& model,
                                          const BundleOptions& options) {
  const std::string& name = options.name;
  if (!IsIdentifier(name))
    return InvalidArgument("the name '", name, "' will not do in C; try '",
                           bundling::Identifier(name), "'");
  if (options.threads < 1 || options.threads > Scheduler::kMostThreads)
    return InvalidArgument("threads is ", options.threads, ", expected 1 to ",
                           Scheduler::kMostThreads);
  SCULL_RETURN_IF_ERROR(CheckDestination(folder));
  SCULL_ASSIGN_OR_RETURN(const bundling::FrozenPlan frozen, bundling::FreezePlan(model, options));
  const bundling::Source source = bundling::PrintPlan(frozen, model.info, options);
  BundleSummary summary{source.declaration, 0, source.constants.size(), source.memory_bytes};
  SCULL_RETURN_IF_ERROR(
      ReplaceDirectoryAtomically(folder, [&](const std::string& fresh) -> absl::Status {
        SCULL_RETURN_IF_ERROR(WriteFileAtomically(JoinPath(fresh, name + ".h"), source.header));
        SCULL_RETURN_IF_ERROR(WriteFileAtomically(JoinPath(fresh, name + ".cc"), source.code));
        SCULL_RETURN_IF_ERROR(
            WriteFileAtomically(JoinPath(fresh, name + ".bin"), source.constants));
        if (const auto stored = model.info.metadata.find(kPreprocessingKey);
            stored != model.info.metadata.end())
          SCULL_RETURN_IF_ERROR(
              WriteFileAtomically(JoinPath(fresh, kPreprocessingFile), stored->second));
        SCULL_RETURN_IF_ERROR(bundling::BuildArchive(fresh, options));
        SCULL_ASSIGN_OR_RETURN(const FileInfo library, FileSystem::Default().Stat(JoinPath(
                                                           fresh, Text("lib", name, ".a"))));
        summary.library_bytes = library.size;
        return {};
      }));
  return summary;
}

}  // namespace scull

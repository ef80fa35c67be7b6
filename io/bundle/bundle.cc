#include "scull/io/bundle/bundle.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "scull/executor/bundle/source.h"
#include "scull/executor/options.h"
#include "scull/framework/transforms.h"
#include "scull/io/bundle/archive.h"
#include "scull/io/bytes/errors.h"
#include "scull/io/data/preprocessing.h"

namespace scull {
namespace {

constexpr char kPreprocessingFile[] = "preprocessing.json";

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
        SCULL_RETURN_IF_ERROR(
            bundling::BuildArchive(fresh, name, options.compiler, options.kernels));
        SCULL_ASSIGN_OR_RETURN(const FileInfo library, FileSystem::Default().Stat(JoinPath(
                                                           fresh, Text("lib", name, ".a"))));
        summary.library_bytes = library.size;
        return {};
      }));
  return summary;
}

}  // namespace scull

// `scull bundle` writes a model as a C header and a static library; io/bundle/bundle.h does the
// work.
#include "scull/io/bundle/bundle.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "scull/executor/bundle/source.h"
#include "scull/tools/support/loading.h"
#include "scull/tools/support/report.h"

DEFINE_string(name, "", "Starts the names of the files, function and macros; by default OUT's.");
DEFINE_string(only, "", "The outputs to compute, separated by commas; by default all.");
DEFINE_string(cxx, "", "The C++ compiler, with any flags; by default $CXX, or else c++.");
DEFINE_string(kernels, "", "The libscull_bundle_kernels.a of a build for another processor.");

namespace scull {
namespace {

absl::Status Bundle(const Arguments& arguments) {
  const int threads = FLAGS_threads > 0 ? FLAGS_threads : DefaultThreadCount();
  BundleOptions options{
      .name = IsGiven("name") ? FLAGS_name : bundling::Identifier(BaseName(arguments.target)),
      .signature = FLAGS_signature,
      .outputs = absl::StrSplit(FLAGS_only, ',', absl::SkipEmpty()),
      .threads = IsGiven("threads") ? threads : 1,
      .compiler = absl::StrSplit(FLAGS_cxx, ' ', absl::SkipEmpty()),
      .kernels = FLAGS_kernels};
  for (const std::string& assignment : arguments.assignments) {
    const size_t equals = assignment.rfind('=');
    if (!absl::SimpleAtoi(assignment.substr(equals + 1),
                          &options.sizes[assignment.substr(0, equals)]))
      return UsageError("'", assignment, "' does not give a size as a whole number");
  }
  if (AreSameFile(ParentPath(arguments.target), arguments.path))
    return UsageError(arguments.target, ": the output is inside the model");
  SCULL_ASSIGN_OR_RETURN(const InferenceModel model, OpenModel(arguments.path));
  const absl::StatusOr<BundleSummary> summary = WriteBundle(arguments.target, model, options);
  if (absl::IsInvalidArgument(summary.status())) return AsUsageError(summary.status());
  SCULL_RETURN_IF_ERROR(summary.status());
  Log(Text("wrote ", arguments.target));
  if (model.info.metadata.contains(kPreprocessingKey))
    Log("note: the function takes tensors; preprocessing.json says how rows and images become "
        "those");

  Report report;
  report.Add("function", summary->declaration);
  report.Add("library_bytes", static_cast<int64_t>(summary->library_bytes));
  report.Add("constant_bytes", static_cast<int64_t>(summary->constant_bytes));
  report.Add("memory_bytes", static_cast<int64_t>(summary->memory_bytes));
  report.Print();
  return {};
}

}  // namespace

Command BundleCommand() {
  return {
      .name = "bundle",
      .summary = "Writes a model as a C header and a static library that need nothing else.",
      .usage = "MODEL OUT [SIZE=NUMBER ...]",
      .details =
          R"(OUT is a folder. Shapes are fixed: the batch is 1 unless it is given, and 'scull inspect'
names any other sizes. With --threads, the function takes the caller's parallel loop.

  scull bundle out/export/best lenet
  cc main.c -Ilenet -Llenet -llenet -lstdc++ -lm
  scull bundle encoder.onnx encoder batch=4 length=128)",
      .flags = {"name", "only", "cxx", "kernels", "signature", "weights", "ignore-settings",
                "threads", "json"},
      .needs_target = true,
      .opens_export = true,
      .run = Bundle};
}

}  // namespace scull

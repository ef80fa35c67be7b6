#include "scull/tools/support/model_output.h"

#include "scull/io/data/preprocessing.h"
#include "scull/io/formats/onnx_export.h"
#include "scull/tools/support/paths.h"
#include "scull/tools/support/signals.h"

DEFINE_int32(opset, scull::OnnxExportOptions{}.opset, "The ONNX opset, 13 to 23; by default 17.");
DEFINE_validator(opset, [](const char*, int32_t opset) {
  return opset >= scull::kOldestExportOpset && opset <= scull::kNewestExportOpset;
});

namespace scull {

absl::Status CheckModelTarget(const Arguments& arguments) {
  const std::string& target = arguments.target;
  std::vector<NamedFile> sources = {{"", arguments.path}};
  if (!FLAGS_weights.empty()) sources.push_back({"", FLAGS_weights});
  if (ExtensionOf(target) == ".onnx") return CheckOutputPath(target, sources);
  if (IsGiven("opset")) return UsageError("--opset is for an OUT that ends in .onnx");
  if (AreSameFile(target, arguments.path) || AreSameFile(ParentPath(target), arguments.path)) {
    return UsageError(target, ": the output is the input, or is inside it");
  }
  return AsUsageError(CheckModelDestination(target));
}

absl::StatusOr<InferenceModel> WithOnlySignature(const std::string& name, InferenceModel model) {
  if (name.empty()) return model;
  const std::vector<Signature>& all = model.program.desc().signatures;
  const auto found = std::ranges::find(all, name, &Signature::name);
  if (found == all.end())
    return UsageError("the model has no signature '", name, "'", DidYouMean(name, NamesOf(all)));
  SCULL_ASSIGN_OR_RETURN(model.program, WithSignatures(model.program, {*found}));
  return PrepareForInference(model);
}

absl::Status WriteModel(const std::string& path, const InferenceModel& model) {
  SCULL_RETURN_IF_ERROR(WithStopDeferred([&] {
    return ExtensionOf(path) == ".onnx" ? ExportOnnx(path, model, {FLAGS_opset, FLAGS_signature})
                                        : SaveInferenceModel(path, model);
  }));
  Log(Text("wrote ", path));
  if (ExtensionOf(path) == ".onnx" && model.info.metadata.contains(kPreprocessingKey)) {
    Log("note: the file takes encoded inputs, not raw data; see \"The stored form\" in "
        "docs/reference/data.md");
  }
  return {};
}

}  // namespace scull

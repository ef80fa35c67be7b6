// scull convert

#include "scull/io/formats/onnx_export.h"
#include "scull/tools/loading.h"

DEFINE_int32(opset, scull::OnnxExportOptions{}.opset, "The ONNX opset, 13 to 23; by default 17.");
DEFINE_validator(opset, [](const char*, int32_t opset) {
  return opset >= scull::kOldestExportOpset && opset <= scull::kNewestExportOpset;
});
DECLARE_string(signature);
DECLARE_string(weights);

namespace scull {
namespace {

absl::Status CheckTarget(const Arguments& arguments, bool is_onnx) {
  const std::string& target = arguments.target;
  std::vector<NamedFile> sources = {{"", arguments.path}};
  if (!FLAGS_weights.empty()) sources.push_back({"", FLAGS_weights});
  if (is_onnx) return CheckOutputPath(target, sources);
  if (IsGiven("opset")) return UsageError("--opset is for an OUT that ends in .onnx");
  if (AreSameFile(target, arguments.path) || AreSameFile(ParentPath(target), arguments.path)) {
    return UsageError(target, ": the output is the input, or is inside it");
  }
  return AsUsageError(CheckModelDestination(target));
}

absl::StatusOr<Program> WithOnly(const std::string& name, const Program& program) {
  std::vector<std::string> names;
  for (const Signature& signature : program.desc().signatures) {
    if (signature.name == name) return WithSignatures(program, {signature});
    names.push_back(signature.name);
  }
  return UsageError("the model has no signature '", name, "'", DidYouMean(name, names));
}

absl::Status Convert(const Arguments& arguments) {
  const bool is_onnx = ExtensionOf(arguments.target) == ".onnx";
  SCULL_RETURN_IF_ERROR(CheckTarget(arguments, is_onnx));
  SCULL_ASSIGN_OR_RETURN(InferenceModel model, OpenModel(arguments.path));
  if (!FLAGS_signature.empty()) {
    SCULL_ASSIGN_OR_RETURN(model.program, WithOnly(FLAGS_signature, model.program));
  }
  SCULL_RETURN_IF_ERROR(is_onnx
                            ? ExportOnnx(arguments.target, model, {FLAGS_opset, FLAGS_signature})
                            : SaveInferenceModel(arguments.target, model));
  Log(Text("wrote ", arguments.target));
  return {};
}

}  // namespace

Command ConvertCommand() {
  return {.name = "convert",
          .summary = "Writes a model as ONNX, or as a Scull inference model.",
          .usage = "MODEL OUT",
          .details = R"(An OUT that ends in .onnx is an ONNX file; any other is a model's folder.

  scull convert out/export/best lenet.onnx --opset=13
  scull convert deploy.prototxt lenet --weights=lenet.caffemodel)",
          .flags = {"opset", "signature", "weights"},
          .takes_assignments = false,
          .needs_target = true,
          .run = Convert};
}

}  // namespace scull

// `scull convert` opens any model and writes it as ONNX, as a Hugging Face folder or as a Scull
// inference model.
#include "scull/io/formats/huggingface_export.h"
#include "scull/tools/support/loading.h"
#include "scull/tools/support/model_output.h"
#include "scull/tools/support/signals.h"

DEFINE_string(format, "", "What to write: huggingface; by default what OUT's name says.");

namespace scull {
namespace {

absl::Status ConvertToHuggingFace(const Arguments& arguments) {
  const std::string& target = arguments.target;
  if (IsGiven("opset") || IsGiven("signature") || ExtensionOf(target) == ".onnx")
    return UsageError("--format=huggingface writes a folder, and takes no --opset or --signature");
  if (AreSameFile(target, arguments.path) || AreSameFile(ParentPath(target), arguments.path))
    return UsageError(target, ": the output is the input, or is inside it");
  SCULL_ASSIGN_OR_RETURN(const InferenceModel model, OpenModel(arguments.path));
  SCULL_RETURN_IF_ERROR(WithStopDeferred([&] { return ExportHuggingFace(target, model); }));
  Log(Text("wrote ", target));
  return {};
}

absl::Status Convert(const Arguments& arguments) {
  if (FLAGS_format == "huggingface") return ConvertToHuggingFace(arguments);
  if (IsGiven("format"))
    return UsageError("--format is '", FLAGS_format, "', expected huggingface");
  SCULL_RETURN_IF_ERROR(CheckModelTarget(arguments));
  SCULL_ASSIGN_OR_RETURN(InferenceModel model, OpenModel(arguments.path));
  SCULL_ASSIGN_OR_RETURN(model, WithOnlySignature(FLAGS_signature, model));
  return WriteModel(arguments.target, model);
}

}  // namespace

Command ConvertCommand() {
  return {.name = "convert",
          .summary = "Writes a model as ONNX, a Hugging Face folder or a Scull model.",
          .usage = "MODEL OUT",
          .details = R"(An OUT that ends in .onnx is an ONNX file; any other is a model's folder.

  scull convert out/export/best lenet.onnx --opset=13
  scull convert out/export/final tuned --format=huggingface
  scull convert deploy.prototxt lenet --weights=lenet.caffemodel)",
          .flags = {"format", "opset", "signature", "weights", "ignore-settings"},
          .takes_assignments = false,
          .needs_target = true,
          .run = Convert};
}

}  // namespace scull

// `scull convert` opens any model and writes it as ONNX or as a Scull inference model.
#include "scull/tools/support/loading.h"
#include "scull/tools/support/model_output.h"

namespace scull {
namespace {

absl::Status Convert(const Arguments& arguments) {
  SCULL_RETURN_IF_ERROR(CheckModelTarget(arguments));
  SCULL_ASSIGN_OR_RETURN(InferenceModel model, OpenModel(arguments.path));
  SCULL_ASSIGN_OR_RETURN(model, WithOnlySignature(FLAGS_signature, model));
  return WriteModel(arguments.target, model);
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

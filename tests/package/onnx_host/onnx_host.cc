// Writes a model with ONNX's own library, runs it in Scull, and checks Scull's export of it with
// that library again. Two schemas under one name would abort the process before main.
//
//   onnx_host FOLDER
#include <fstream>
#include <iostream>

#include "onnx/checker.h"
#include "onnx/defs/parser.h"
#include "scull/estimator/predictor.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/formats/onnx_export.h"

namespace scull {
namespace {

constexpr char kModel[] = R"(
<ir_version: 8, opset_import: ["" : 17]>
host (float[n, 2] x) => (float[n, 1] y) <float[2, 1] w = {2.0, -3.0}> {
  product = MatMul(x, w)
  y = Relu(product)
})";

absl::Status Run(const std::string& folder) {
  const std::string written = folder + "/host.onnx", exported = folder + "/scull.onnx";
  ::onnx::ModelProto proto;
  if (const auto parsed = ::onnx::OnnxParser::Parse(proto, kModel); !parsed.IsOK())
    return absl::InternalError(parsed.ErrorMessage());
  std::ofstream(written, std::ios::binary) << proto.SerializeAsString();

  SCULL_ASSIGN_OR_RETURN(const ImportedModel imported, ImportedModel::Load(written));
  SCULL_ASSIGN_OR_RETURN(const InferenceModel model, imported.ToInferenceModel());
  SCULL_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Create(model));
  SCULL_ASSIGN_OR_RETURN(const Tensor x,
                         Tensor::FromValues({2, 2}, std::vector<float>{5, 1, 1, 5}));
  SCULL_ASSIGN_OR_RETURN(const TensorMap outputs, predictor.Predict({{"x", x}}));
  const Tensor& y = outputs.at("y");
  if (y.At(0) != 7 || y.At(1) != 0) return absl::InternalError("expected 7 and 0");

  SCULL_RETURN_IF_ERROR(ExportOnnx(exported, model));
  ::onnx::checker::check_model(exported);  // Throws if it objects.
  std::cout << "Scull ran the host's model, and the host's ONNX accepts Scull's export\n";
  return {};
}

}  // namespace
}  // namespace scull

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? scull::Run(argv[1]) : scull::InvalidArgument("usage: onnx_host FOLDER");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

// Chooses what an exported ONNX file holds: its inputs, outputs and metadata, and the form of its
// quantised weights. exporter.h then makes the graph, and onnx_file.h writes it.
#include "scull/io/formats/onnx_export.h"

#include <algorithm>
#include <set>
#include <string>

#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "scull/io/adapters.h"
#include "scull/io/data/preprocessing.h"
#include "scull/io/formats/export/exporter.h"
#include "scull/io/formats/export/onnx_file.h"
#include "scull/io/formats/imported_model.h"

namespace scull {
namespace {

using exporting::Binding;
using Bindings = std::vector<Binding>;

// The ports of the file that the model was imported from, by their names in the model.
Bindings ImportedPorts(const ModelInfo& info, const char* key) {
  Bindings ports;
  const auto lines = info.metadata.find(key);
  if (lines == info.metadata.end()) return ports;
  for (const absl::string_view line : absl::StrSplit(lines->second, '\n', absl::SkipEmpty())) {
    const std::vector<std::string> names = absl::StrSplit(line, absl::MaxSplits('\t', 1));
    ports.push_back({names.front(), names.back()});
  }
  return ports;
}

// The signature as the file has it. One that was asked for by name need not be the imported one.
absl::StatusOr<Signature> WithImportedOutputs(const Signature& signature, const ModelInfo& info,
                                              bool asked_for) {
  Signature imported{signature.name};
  for (const Binding& port : ImportedPorts(info, kImportedOutputsKey)) {
    const auto output = std::ranges::find_if(
        signature.outputs, [&](const auto& known) { return known.first == port.var; });
    if (output == signature.outputs.end()) {
      if (asked_for) return signature;
      return InvalidArgument("the metadata ", kImportedOutputsKey, " lists '", port.var,
                             "', which is not an output of signature '", signature.name, "'");
    }
    imported.outputs.emplace_back(port.name, output->second);
  }
  return imported.outputs.empty() ? signature : imported;
}

// The imported inputs, which `needed` gets back if it does not read them, and then the others.
Bindings ChooseInputs(const InferenceModel& model, ProgramDesc& needed) {
  Bindings inputs;
  std::vector<VarDesc>& vars = needed.block.vars;
  for (const Binding& port : ImportedPorts(model.info, kImportedInputsKey)) {
    const VarDesc* input = model.program.FindVar(port.var);
    if (input == nullptr || input->kind != VarKind::kInput) continue;
    inputs.push_back(port);
    if (std::ranges::count(vars, port.var, &VarDesc::name) == 0) vars.push_back(*input);
  }
  for (const VarDesc& var : vars) {
    if (var.kind == VarKind::kInput && std::ranges::count(inputs, var.name, &Binding::var) == 0) {
      inputs.push_back({var.name, var.name});
    }
  }
  return inputs;
}

// The preprocessing, with each field under the name that its input has in the file.
std::string WithFieldsOf(const Bindings& inputs, const std::string& preprocessing) {
  auto json = nlohmann::ordered_json::parse(preprocessing, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object() || !json["features"].is_array()) return preprocessing;
  bool renamed = false;
  for (auto& column : json["features"]) {
    if (!column.is_object() || !column["field"].is_string()) continue;
    const auto input = std::ranges::find(inputs, column["field"].get<std::string>(), &Binding::var);
    if (input == inputs.end() || input->name == input->var) continue;
    column["field"] = input->name;
    renamed = true;
  }
  return renamed
             ? json.dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace)
             : preprocessing;
}

std::map<std::string, std::string> MetadataOf(const ModelInfo& info, const Bindings& inputs) {
  std::map<std::string, std::string> metadata = info.metadata;
  metadata.erase(kImportedInputsKey);
  metadata.erase(kImportedOutputsKey);
  std::erase_if(metadata, [](const auto& entry) { return entry.first.starts_with(kFolderKeys); });
  if (const auto stored = metadata.find(kPreprocessingKey); stored != metadata.end())
    stored->second = WithFieldsOf(inputs, stored->second);
  if (!info.class_names.empty()) {
    metadata[kOnnxClassNamesKey] =
        nlohmann::json(info.class_names)
            .dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
  }
  if (info.step) metadata[kOnnxStepKey] = Text(*info.step);
  if (info.score) {
    metadata[kOnnxScoreMetricKey] = info.score->metric;
    metadata[kOnnxScoreKey] = Text(info.score->value);
  }
  return metadata;
}

constexpr int kUnsignedShift = 128;

absl::StatusOr<Tensor> Shifted(const Tensor& levels) {
  SCULL_ASSIGN_OR_RETURN(Tensor shifted, Tensor::Allocate(DType::kUInt8, levels.dims()));
  std::ranges::transform(levels.data<int8_t>(), shifted.mutable_data<uint8_t>().begin(),
                         [](int8_t level) { return static_cast<uint8_t>(level + kUnsignedShift); });
  return shifted;
}

// The int8 states and constants that nothing reads but dequantize ops.
std::set<std::string> SignedWeights(const ProgramDesc& program) {
  std::set<std::string> names;
  for (const VarDesc& var : program.block.vars) {
    if (var.kind == VarKind::kState && var.type.dtype == DType::kInt8) names.insert(var.name);
  }
  for (const OpDesc& op : program.block.ops) {
    if (op.type == "constant" && op.attrs.TensorOf("value").dtype() == DType::kInt8)
      names.insert(op.outputs[0]);
    if (op.type == "dequantize") continue;
    for (const std::string& input : op.inputs) names.erase(input);
  }
  for (const Signature& signature : program.signatures) {
    for (const auto& [output, var] : signature.outputs) names.erase(var);
  }
  return names;
}

// Adds 128 to the int8 weights that are only ever dequantised, and to their zero points, which
// makes them uint8 and leaves their meaning as it is.
//
// On an x86 CPU without VNNI, ONNX Runtime multiplies unsigned by signed bytes with an instruction
// that saturates at 16 bits. Its kernel for two unsigned operands is exact everywhere.
absl::Status MakeWeightsUnsigned(ProgramDesc& program, TensorMap& weights) {
  const std::set<std::string> names = SignedWeights(program);
  for (VarDesc& var : program.block.vars) {
    if (!names.contains(var.name)) continue;
    var.type.dtype = DType::kUInt8;
    if (var.kind != VarKind::kState) continue;
    SCULL_ASSIGN_OR_RETURN(weights.at(var.name), Shifted(weights.at(var.name)));
  }
  for (OpDesc& op : program.block.ops) {
    if (op.type == "dequantize" && names.contains(op.inputs[0])) {
      op.attrs.Set("zero_point", op.attrs.Int("zero_point") + kUnsignedShift);
    } else if (op.type == "constant" && names.contains(op.outputs[0])) {
      SCULL_ASSIGN_OR_RETURN(const Tensor shifted, Shifted(op.attrs.TensorOf("value")));
      op.attrs.Set("value", shifted);
    }
  }
  return {};
}

absl::StatusOr<exporting::OnnxContents> ContentsOf(InferenceModel model,
                                                   const OnnxExportOptions& options) {
  if (options.opset < kOldestExportOpset || options.opset > kNewestExportOpset) {
    return InvalidArgument("the opset is ", options.opset, ", expected ", kOldestExportOpset,
                           " to ", kNewestExportOpset);
  }
  SCULL_ASSIGN_OR_RETURN(model, MergeAdapters(model));
  SCULL_ASSIGN_OR_RETURN(Signature signature, ChooseSignature(model.program, options.signature));
  if (signature.name != kRawSignature && ChooseSignature(model.program, kRawSignature).ok())
    model.info.metadata.erase(kPreprocessingKey);
  SCULL_ASSIGN_OR_RETURN(signature,
                         WithImportedOutputs(signature, model.info, !options.signature.empty()));
  SCULL_ASSIGN_OR_RETURN(model.program, WithSignatures(model.program, {signature}));
  SCULL_ASSIGN_OR_RETURN(InferenceModel prepared, PrepareForInference(model));

  ProgramDesc needed = prepared.program.desc();
  SCULL_RETURN_IF_ERROR(MakeWeightsUnsigned(needed, prepared.weights));
  const Bindings inputs = ChooseInputs(model, needed);
  Bindings outputs;
  for (const auto& [name, var] : signature.outputs) outputs.push_back({var, name});
  SCULL_ASSIGN_OR_RETURN(const Program program, Verify(needed, model.program.registry()));
  SCULL_ASSIGN_OR_RETURN(
      exporting::OnnxContents contents,
      exporting::Exporter::Run(program, prepared.weights, options.opset, inputs, outputs));
  contents.metadata = MetadataOf(model.info, inputs);
  return contents;
}

}  // namespace

absl::Status ExportOnnx(const std::string& path, const InferenceModel& model,
                        const OnnxExportOptions& options, FileSystem& files) {
  const absl::StatusOr<exporting::OnnxContents> contents = ContentsOf(model, options);
  if (!contents.ok()) return WithContext(contents.status(), Text("cannot export ", path));
  return exporting::WriteOnnxFile(path, *contents, options, files);
}

}  // namespace scull

// `scull convert` opens any model and writes it as ONNX, as GGUF, as a Hugging Face folder, as a
// PEFT adapter or as a Scull inference model.
#include "scull/estimator/settings/precision.h"
#include "scull/io/formats/gguf_export.h"
#include "scull/io/formats/huggingface_export.h"
#include "scull/tools/support/loading.h"
#include "scull/tools/support/model_output.h"
#include "scull/tools/support/signals.h"

DEFINE_string(format, "", "What to write: huggingface or peft; by default what OUT's name says.");

namespace scull {
namespace {

absl::Status CheckNotGiven(const std::vector<std::string>& flags, const std::string& output) {
  for (const std::string& flag : flags) {
    if (IsGiven(flag.c_str())) return UsageError(output, " takes no --", flag);
  }
  return {};
}

// The type that --precision asks the weights to have, if it is given.
absl::StatusOr<std::optional<DType>> TypeOfWeights() {
  if (!IsGiven("precision")) return std::nullopt;
  const absl::StatusOr<RunPrecision> precision = ParsePrecision(FLAGS_precision);
  SCULL_RETURN_IF_ERROR(AsUsageError(precision.status()));
  return *precision == RunPrecision::kFloat32 ? DType::kFloat32 : DType::kBFloat16;
}

absl::Status ConvertToFolder(const std::string& source, const std::string& target) {
  const std::string output = Text("--format=", FLAGS_format, " writes a folder, and");
  if (IsGiven("opset") || IsGiven("signature") || ExtensionOf(target) == ".onnx")
    return UsageError(output, " takes no --opset or --signature");
  if (ExtensionOf(target) == ".gguf") return UsageError(output, " not a GGUF file");
  const bool is_adapter = FLAGS_format == "peft";
  SCULL_RETURN_IF_ERROR(CheckNotGiven({"weight-bits"}, output));
  if (is_adapter) SCULL_RETURN_IF_ERROR(CheckNotGiven({"precision"}, output));
  if (AreSameFile(target, source) || AreSameFile(ParentPath(target), source))
    return UsageError(target, ": the output is the input, or is inside it");
  SCULL_ASSIGN_OR_RETURN(const std::optional<DType> dtype, TypeOfWeights());
  SCULL_ASSIGN_OR_RETURN(const InferenceModel model, OpenModel(source, ModelUse::kWeights));
  SCULL_RETURN_IF_ERROR(WithStopDeferred([&] {
    return is_adapter ? ExportPeft(target, model)
                      : ExportHuggingFace(target, model, FileSystem::Default(),
                                          dtype.value_or(DType::kFloat32));
  }));
  Log(Text("wrote ", target));
  return {};
}

absl::Status ConvertToGguf(const std::string& source, const std::string& target) {
  SCULL_RETURN_IF_ERROR(CheckNotGiven({"opset", "signature"}, "a GGUF file"));
  SCULL_RETURN_IF_ERROR(CheckOutputPath(target, {{"", source}}));
  const std::string file = BaseName(target);
  GgufExportOptions options{.name = file.substr(0, file.rfind('.')),
                            .note = [](const std::string& note) { Log(Text("note: ", note)); }};
  SCULL_ASSIGN_OR_RETURN(const std::optional<DType> dtype, TypeOfWeights());
  if (FLAGS_weight_bits != 0) {
    if (dtype) return UsageError("give either --weight-bits or --precision");
    options.type = FLAGS_weight_bits == 8 ? GgufType::kQ8_0 : GgufType::kQ4_0;
  } else if (dtype) {
    options.type = dtype == DType::kFloat32 ? GgufType::kFloat32 : GgufType::kBFloat16;
  }
  SCULL_ASSIGN_OR_RETURN(const InferenceModel model, OpenModel(source, ModelUse::kWeights));
  SCULL_RETURN_IF_ERROR(WithStopDeferred([&] { return ExportGguf(target, model, options); }));
  Log(Text("wrote ", target));
  return {};
}

absl::Status Convert(const Arguments& arguments) {
  if (FLAGS_format == "huggingface" || FLAGS_format == "peft")
    return ConvertToFolder(arguments.path, arguments.target);
  if (IsGiven("format"))
    return UsageError("--format is '", FLAGS_format, "', expected huggingface or peft");
  if (ExtensionOf(arguments.target) == ".gguf")
    return ConvertToGguf(arguments.path, arguments.target);
  SCULL_RETURN_IF_ERROR(CheckNotGiven({"weight-bits", "precision"}, "an ONNX or Scull model"));
  SCULL_RETURN_IF_ERROR(CheckModelTarget(arguments));
  SCULL_ASSIGN_OR_RETURN(InferenceModel model, OpenModel(arguments.path));
  SCULL_ASSIGN_OR_RETURN(model, WithOnlySignature(FLAGS_signature, model));
  return WriteModel(arguments.target, model);
}

}  // namespace

Command ConvertCommand() {
  return {
      .name = "convert",
      .summary = "Writes a model as ONNX, GGUF, a Hugging Face folder, an adapter or Scull's.",
      .usage = "MODEL OUT",
      .details = R"(An OUT that ends in .onnx or .gguf is such a file; any other is a folder.
A LoRA adapter is merged, except in a PEFT folder or a Scull model.

  scull convert out/export/best lenet.onnx --opset=13
  scull convert out/export/final tuned --format=huggingface
  scull convert out adapter --format=peft
  scull convert out chat.gguf --weight-bits=8
  scull convert deploy.prototxt lenet --weights=lenet.caffemodel)",
      .flags = {"format", "opset", "signature", "precision", "weight-bits", "weights",
                "ignore-settings"},
      .flag_descriptions = {{"precision", "The type to write the weights in: float32 or bfloat16."},
                            {"weight-bits",
                             "Write a GGUF file's weights in blocks of 8 or 4 bits."}},
      .takes_assignments = false,
      .needs_target = true,
      .opens_export = true,
      .run = Convert};
}

}  // namespace scull

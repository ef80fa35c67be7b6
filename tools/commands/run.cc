// `scull run` runs a model once on named tensors, and can write its outputs to files.
#include "scull/io/safetensors.h"
#include "scull/io/tensor_file.h"
#include "scull/tools/support/loading.h"
#include "scull/tools/support/report.h"
#include "scull/tools/support/signals.h"

DEFINE_string(outputs, "", "A safetensors file for all outputs, or NAME=FILE.npy pairs.");

namespace scull {
namespace {

absl::Status CheckTensorOutput(const NamedFile& file, const SignatureTypes& signature) {
  const std::string extension = ExtensionOf(file.path);
  const bool several = file.name.empty() && signature.outputs.size() > 1;
  if (extension == ".npz" || extension == ".csv" || (extension == ".npy" && several)) {
    return UsageError(file.path,
                      ": write all outputs to FILE.safetensors, or one to NAME=FILE.npy");
  }
  if (file.name.empty() || signature.outputs.contains(file.name)) return {};
  return UsageError("the model has no output '", file.name, "'",
                    DidYouMean(file.name, NamesOf(signature.outputs)));
}

absl::Status Write(const NamedFile& file, TensorMap outputs) {
  if (!file.name.empty()) outputs = TensorMap{{file.name, outputs.at(file.name)}};
  return ExtensionOf(file.path) == ".npy" ? WriteNpy(file.path, outputs.begin()->second)
                                          : WriteSafetensors(file.path, outputs);
}

absl::Status Run(const Arguments& arguments) {
  const std::vector<NamedFile> sources = ParseFileList(FLAGS_inputs, arguments.assignments);
  const std::vector<NamedFile> targets = ParseFileList(FLAGS_outputs);
  SCULL_ASSIGN_OR_RETURN(
      const ModelAndInputs opened,
      OpenWithInputs(arguments.path, sources, ModelUse::kResults, FLAGS_signature));
  LogPrecision(opened);
  const auto& [predictor, precision, inputs] = opened;
  SCULL_ASSIGN_OR_RETURN(const SignatureTypes signature, predictor.Types(FLAGS_signature));

  for (const NamedFile& file : targets) {
    SCULL_RETURN_IF_ERROR(CheckOutputPath(file.path, sources));
    SCULL_RETURN_IF_ERROR(CheckTensorOutput(file, signature));
    const auto same = [&](const NamedFile& other) { return AreSameFile(file.path, other.path); };
    if (std::ranges::count_if(targets, same) > 1) {
      return UsageError(file.path, ": is given for two outputs");
    }
  }

  SCULL_ASSIGN_OR_RETURN(const TensorMap outputs, predictor.Predict(inputs, FLAGS_signature));
  for (const NamedFile& file : targets)
    SCULL_RETURN_IF_ERROR(WithStopDeferred([&] { return Write(file, outputs); }));

  Report::Table table{{"name", "type"}};
  for (const auto& [name, tensor] : outputs) table.rows.push_back({name, Text(tensor)});
  Report report;
  report.AddTable("outputs", std::move(table));
  report.Print();
  return {};
}

}  // namespace

Command RunCommand() {
  return {.name = "run",
          .summary = "Runs a model once, on named tensors.",
          .usage = "MODEL --inputs=FILE [NAME=FILE ...] [--outputs=FILE]",
          .details = R"(Inputs are .safetensors, .npz, .npy or IDX files. Prints the outputs' types.

  scull run model --inputs=a.safetensors --outputs=b.safetensors
  scull run model image=x.npy --outputs=logits=y.npy)",
          .flags = {"inputs", "outputs", "signature", "weights", "ignore-settings", "threads",
                    "device", "precision", "json"},
          .opens_export = true,
          .run = Run};
}

}  // namespace scull

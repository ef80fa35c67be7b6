// Turns an ImportedNet into a whole InferenceModel. It tries the most general input types first,
// and falls back on those of an example only if the net cannot be built for them.
#include "nlohmann/json.hpp"
#include "scull/executor/executor.h"
#include "scull/io/data/preprocessing.h"
#include "scull/io/formats/import/imported_net.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/formats/onnx_export.h"
#include "scull/operators/standard_ops.h"

namespace scull {
namespace {

constexpr char kFreedSymbol[] = "batch";

// The preprocessing and class names that Scull's own export stores; other metadata may not be the
// text that ModelInfo takes.
ModelInfo InfoOf(const std::map<std::string, std::string>& metadata) {
  ModelInfo info;
  for (const char* key : {kPreprocessingKey, kSavedAsKey, kOutputLabelsKey}) {
    if (const auto stored = metadata.find(key); stored != metadata.end())
      info.metadata.insert(*stored);
  }
  const auto found = metadata.find(kOnnxClassNamesKey);
  if (found == metadata.end()) return info;
  for (const nlohmann::json& name : nlohmann::json::parse(found->second, nullptr, false)) {
    if (name.is_string()) info.class_names.push_back(name);
  }
  return info;
}

// A program on symbolic sizes assumes that they differ from 1 where operands broadcast, that slices
// are not empty, and the like. Binding the example's sizes tests those assumptions.
absl::Status CheckRunsOn(const TensorMap& example, const Program& program,
                         const Signature& signature) {
  TensorMap feeds;
  for (const VarDesc& input : program.VarsOfKind(VarKind::kInput)) {
    const auto given = example.find(input.name);
    // An example with no rows only shows the shape of a row.
    if (given == example.end() || given->second.size() == 0) return {};
    // Whoever runs the model converts the element type.
    SCULL_ASSIGN_OR_RETURN(feeds[input.name], given->second.Cast(input.type.dtype));
  }
  Strings fetches;
  for (const auto& [output, var] : signature.outputs) fetches.push_back(var);
  return NeededOps(program, feeds, fetches).status();
}

}  // namespace

absl::Status ImportedNet::CheckHasWeights() const {
  Strings missing;
  for (const std::string& name : NeedsOf(model.net, model.net.outputs).outside) {
    const auto found = model.net.weights.find(name);
    if (found == model.net.weights.end()) continue;
    if (found->second.initializer && !found->second.initializer_is_final) missing.push_back(name);
  }
  if (missing.empty() || allow_untrained) return {};
  return absl::FailedPreconditionError(
      Text(path, ": no trained values are stored for '", missing[0], "'",
           missing.size() > 1 ? Text(" and ", missing.size() - 1, " more weights") : "",
           ", so the net's results would mean nothing; give the file that has them (--weights), or "
           "train the net first"));
}

absl::StatusOr<InferenceModel> ImportedNet::ForInference(const TypeMap& types,
                                                         const TensorMap& example) const {
  Builder builder(StandardOps());
  const auto at = builder.At(path);
  VarMap inputs;
  Strings input_names;
  for (const NetInput& input : model.net.inputs) {
    const Type& type = types.at(input_names.emplace_back(input.name));
    inputs[input.name] = Conformed(builder.Input(input.name, type.dtype, type.shape), input);
  }
  SCULL_RETURN_IF_ERROR(builder.status());
  SCULL_ASSIGN_OR_RETURN(
      const VarMap outputs,
      Translate(builder, inputs, model.net.outputs, {.example = example, .is_whole_model = true}));
  Signature signature{kDefaultSignature};
  for (const auto& [name, value] : outputs) signature.outputs.emplace_back(name, value.name());
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
  SCULL_RETURN_IF_ERROR(WithContext(CheckRunsOn(example, programs.main, signature), path));
  SCULL_ASSIGN_OR_RETURN(const Scope state, FirstState(model, programs));
  InferenceModel whole{.info = InfoOf(model.net.metadata)};
  SCULL_ASSIGN_OR_RETURN(whole.program, WithSignatures(programs.main, {signature}));
  SCULL_ASSIGN_OR_RETURN(whole.weights, state.GetAll());
  whole.info.metadata[kImportedInputsKey] = PortLines(input_names);
  whole.info.metadata[kImportedOutputsKey] = PortLines(model.net.outputs);
  return PrepareForInference(whole);
}

absl::StatusOr<InferenceModel> ImportedNet::FittedTo(const TypeMap& types,
                                                     const TensorMap& example) const {
  TypeMap any_rows = types;
  const Shape first = types.at(model.net.inputs[0].name).shape;
  for (auto& [name, type] : any_rows) {
    if (!first.empty() && !type.shape.empty() && type.shape[0] == first[0])
      type.shape[0] = kFreedSymbol;
  }
  absl::StatusOr<InferenceModel> general = ForInference(any_rows, example);
  return general.ok() || first.empty() || first[0] == 0 ? general : ForInference(types, example);
}

ModelInfo ImportedNet::StoredInfo() const { return InfoOf(model.net.metadata); }

absl::StatusOr<InferenceModel> ImportedNet::ToInferenceModel(const TensorMap& example) const {
  SCULL_RETURN_IF_ERROR(CheckHasWeights());
  for (const auto& [name, tensor] : example) SCULL_RETURN_IF_ERROR(CheckIsNoDefault(name));
  // The inputs' types, from the most general to the most specific: with the batch size freed, as
  // the file declares them, and as the example has them.
  TypeMap freed, declared, fitted;
  std::optional<Dim> file_batch;
  bool fits_file_batch = !example.empty();
  bool fits_declared = true;  // Whether the example has the declared shapes, its batch size aside.
  SymbolValues symbols;
  for (const NetInput& input : model.net.inputs) {
    const auto given = example.find(input.name);
    if (given == example.end() && !input.shape)
      return InvalidArgument(path, " gives no shape for its input '", input.name,
                             "', so it needs an example of that");
    const Shape shown = given == example.end() ? *input.shape : ToShape(given->second.dims());
    fitted[input.name] = {input.dtype, shown};
    Type& type = declared[input.name];
    type = {input.dtype, input.shape.value_or(shown)};
    if (!input.shape && !shown.empty()) type.shape[0] = kFreedSymbol;
    fits_declared &= shown.size() == type.shape.size();
    for (size_t axis = 0; fits_declared && axis < shown.size(); ++axis) {
      const std::string symbol = type.shape[axis].symbol();
      fits_declared = symbol.empty()
                          ? axis == 0 || type.shape[axis] == shown[axis]
                          : symbols.emplace(symbol, shown[axis]).first->second == shown[axis];
    }
    freed[input.name] = type;
    const std::optional<Dim> rows = FixedBatchOf(input.name);
    if (!file_batch) file_batch = rows;
    if (!rows || rows != file_batch) continue;
    freed[input.name].shape[0] = kFreedSymbol;
    fits_file_batch &= !shown.empty() && shown[0] == *rows;
  }
  if (!fits_declared) return FittedTo(fitted, example);
  if (file_batch && !fits_file_batch) {
    absl::StatusOr<InferenceModel> model = ForInference(freed, example);
    if (model.ok()) return model;
    if (!example.empty()) {
      const absl::StatusOr<InferenceModel> exact = FittedTo(fitted, example);
      return exact.ok() ? exact : model;
    }
    const std::lock_guard lock(mutex);
    notes.insert(Text(model.status().message()));
  }
  absl::StatusOr<InferenceModel> model = ForInference(declared, example);
  return model.ok() || declared == fitted ? model : FittedTo(fitted, example);
}

}  // namespace scull

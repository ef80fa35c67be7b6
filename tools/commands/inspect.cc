// `scull inspect` works out what kind of thing a path holds, and describes it.
#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "scull/executor/devices.h"
#include "scull/io/checkpoint.h"
#include "scull/io/program_file.h"
#include "scull/io/tensor_file.h"
#include "scull/io/weight_references.h"
#include "scull/tools/support/drawing.h"
#include "scull/tools/support/loading.h"
#include "scull/tools/support/plan_report.h"
#include "scull/tools/support/report.h"

DEFINE_bool(dot, false, "Draw the program instead, for Graphviz.");

namespace scull {
namespace {

Report ReportOn(const std::string& kind) {
  Report report;
  report.Add("kind", kind);
  return report;
}

int64_t CountOf(const VarDesc& state) { return ElementCount(ToInts(state.type.shape)); }

// Nothing trains int8 weights, but they are what parameters became.
bool IsParameter(const VarDesc& var) {
  return var.trainable || (var.kind == VarKind::kState && var.type.dtype == DType::kInt8);
}

// One row for each name scope of the forward pass, with the last value computed in it.
Report::Table LayerTable(const Program& program) {
  struct Layer {
    std::string name;
    Type output;
    int64_t parameters = 0;
  };
  std::vector<Layer> layers;
  std::set<std::string> counted;
  for (const OpDesc& op : program.ops()) {
    if (op.role != Role::kForward || op.scope.empty()) continue;
    auto layer = std::ranges::find(layers, op.scope, &Layer::name);
    if (layer == layers.end()) layer = layers.insert(layer, {op.scope});
    layer->output = program.FindVar(op.outputs[0])->type;
    for (const std::string& name : op.inputs) {
      const VarDesc& input = *program.FindVar(name);
      if (IsParameter(input) && counted.insert(name).second) layer->parameters += CountOf(input);
    }
  }
  Report::Table table{{"name", "output", "parameters"}};
  for (const Layer& layer : layers) {
    table.rows.push_back({layer.name, Text(layer.output), layer.parameters});
  }
  return table;
}

void AddProgram(const Program& program, Report& report) {
  Report::Table inputs{{"name", "type"}}, outputs{{"name", "type", "signature"}};
  Report::Table state{{"name", "type", "trainable"}};
  int64_t parameters = 0;
  for (const VarDesc& var : program.VarsOfKind(VarKind::kInput)) {
    inputs.rows.push_back({var.name, Text(var.type)});
  }
  for (const VarDesc& var : program.VarsOfKind(VarKind::kState)) {
    state.rows.push_back({var.name, Text(var.type), var.trainable ? "yes" : "no"});
    if (IsParameter(var)) parameters += CountOf(var);
  }
  for (const Signature& signature : program.desc().signatures) {
    for (const auto& [name, var] : signature.outputs) {
      outputs.rows.push_back({name, Text(program.FindVar(var)->type), signature.name});
    }
  }
  report.Add("parameters", parameters);
  report.Add("ops", std::ssize(program.ops()));
  report.AddTable("inputs", std::move(inputs));
  report.AddTable("outputs", std::move(outputs));
  report.AddTable("layers", LayerTable(program));
  report.AddTable("state", std::move(state));
}

void AddCost(const std::string& prefix, const PlanSummary& plan, Report& report) {
  report.Add(prefix + "flops", FlopsOf(plan));
  report.Add(prefix + "kernels", std::ssize(plan.steps));
  report.Add(prefix + "working_bytes", static_cast<int64_t>(plan.arena_bytes));
}

// Compiles every result of the program, with 1 for each symbol in its inputs' shapes.
absl::StatusOr<PlanSummary> CompileOneRow(const Program& program) {
  TensorMap feeds;
  for (const VarDesc& input : program.VarsOfKind(VarKind::kInput)) {
    SymbolValues ones;
    for (const Dim& dim : input.type.shape) {
      for (const std::string& symbol : dim.Symbols()) ones[symbol] = 1;
    }
    SCULL_ASSIGN_OR_RETURN(
        feeds[input.name],
        Tensor::Allocate(input.type.dtype, ToInts(Substitute(input.type.shape, ones))));
  }
  std::set<std::string> results;
  for (const VarDesc& var : program.VarsOfKind(VarKind::kValue)) results.insert(var.name);
  for (const OpDesc& op : program.ops()) {
    for (const std::string& name : op.inputs) results.erase(name);
  }
  for (const Signature& signature : program.desc().signatures) {
    for (const auto& [name, var] : signature.outputs) results.insert(var);
  }
  return Executor({.threads = 1, .device = FLAGS_device})
      .Compile(program, feeds, {results.begin(), results.end()});
}

Report InspectProgram(Report report, const Program& program) {
  AddProgram(program, report);
  if (const auto plan = CompileOneRow(program); plan.ok()) {
    report.Add("batch_size", int64_t{1});
    AddCost("", *plan, report);
    if (FLAGS_device != "cpu") AddPlacement(*plan, report);
  } else {
    Log(
        Text("warning: cannot compile it for one row, with 1 for each open size (--inputs gives "
             "others): ",
             plan.status().message()));
  }
  return report;
}

absl::StatusOr<Report> InspectModel(const std::string& path) {
  SCULL_ASSIGN_OR_RETURN(const InferenceModel model, LoadInferenceModel(path));
  Report report = ReportOn("model");
  if (model.info.step) report.Add("step", *model.info.step);
  if (const auto& score = model.info.score) report.Add(Text("best_", score->metric), score->value);
  return InspectProgram(std::move(report), model.program);
}

void AddImport(const ImportReport& imported, Report& report) {
  Report::Table weights{{"name", "alias", "type", "use", "tied", "copy_of"}}, notes{{"note"}};
  for (const ImportedWeight& weight : imported.weights) {
    if (weight.use == ImportedWeight::Use::kConstant && weight.type && weight.type->shape.empty())
      continue;
    weights.rows.push_back({weight.name, weight.alias == weight.name ? "" : weight.alias,
                            weight.type ? Text(*weight.type) : "", Text(weight.use),
                            absl::StrJoin(weight.tied, " "), weight.copy_of});
  }
  for (const std::string& line : Summary(imported)) notes.rows.push_back({line});
  report.AddTable("weights", std::move(weights));
  report.AddTable("import", std::move(notes));
}

absl::StatusOr<Report> InspectImport(const std::string& path) {
  SCULL_ASSIGN_OR_RETURN(const ImportedModel imported, OpenImport(path, ModelUse::kStructure));
  absl::StatusOr<InferenceModel> model;
  if (IsGiven("inputs")) {
    SCULL_ASSIGN_OR_RETURN(const ModelAndInputs opened,
                           OpenWithInputs(path, ParseFileList(FLAGS_inputs), ModelUse::kStructure));
    model = opened.predictor.model();
  } else {
    model = imported.ToInferenceModel();
  }
  // With open sizes, the fault may be only that they are not known.
  const auto has_row_shape = [&](const std::string& input) {
    const std::optional<Type> type = imported.InputType(input);
    return type &&
           (type->shape.empty() || IsConstant({type->shape.begin() + 1, type->shape.end()}));
  };
  if (!model.ok() && std::ranges::all_of(imported.inputs(), has_row_shape)) return model.status();
  if (!model.ok()) Log(Text("warning: ", model.status().message(), "; give --inputs=FILE"));
  Report report = ReportOn(Text(imported.report().format, " model"));
  if (model.ok()) report = InspectProgram(std::move(report), model->program);
  AddImport(imported.report(), report);
  return report;
}

absl::StatusOr<Report> InspectConfig(const Arguments& arguments) {
  SCULL_ASSIGN_OR_RETURN(const Job job, OpenJob(arguments));
  SCULL_ASSIGN_OR_RETURN(const Trainer trainer, Trainer::Create(job.model, job.train->fields(),
                                                                TrainerOptionsOf(job.run)));
  SCULL_ASSIGN_OR_RETURN(const InferenceModel model, trainer.ToInferenceModel());
  SCULL_ASSIGN_OR_RETURN(const std::vector<TensorMap> batches, FirstBatches(job, 1));
  // A language model predicts with a mask, which its training rows do not have.
  const bool can_predict =
      std::ranges::all_of(model.program.VarsOfKind(VarKind::kInput),
                          [&](const VarDesc& input) { return batches[0].contains(input.name); });
  SCULL_ASSIGN_OR_RETURN(const PlanSummary forward,
                         trainer.Compile(batches[0], can_predict ? Mode::kPredict : Mode::kEval));
  SCULL_ASSIGN_OR_RETURN(const PlanSummary step, trainer.Compile(batches[0]));
  Report report = ReportOn("config");
  AddProgram(model.program, report);
  report.Add("batch_size", batches[0].begin()->second.dims()[0]);
  AddCost("", forward, report);
  AddCost("train_", step, report);
  if (job.run.device != "cpu") AddPlacement(step, report);
  if (job.import_report) AddImport(*job.import_report, report);
  return report;
}

Report InspectTensors(Report report, const TensorMap& tensors) {
  Report::Table table{{"name", "type"}};
  size_t bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    table.rows.push_back({name, Text(tensor)});
    bytes += tensor.byte_size();
  }
  report.Add("bytes", static_cast<int64_t>(bytes));
  report.AddTable("tensors", std::move(table));
  return report;
}

// It works without the imported files that the checkpoint refers to, and warns if they would not
// do.
absl::StatusOr<Report> InspectCheckpoint(const Checkpoint& stored, const std::string& path) {
  Report report = ReportOn("checkpoint");
  report.Add("step", stored.step);
  report = InspectTensors(std::move(report), stored.tensors);
  SCULL_ASSIGN_OR_RETURN(const WeightReferences references, ReadReferences(path));
  if (references.empty()) return report;
  Report::Table table{{"name", "type", "file"}};
  for (const auto& [name, reference] : references)
    table.rows.push_back({name, Text(reference.dtype, reference.dims), reference.source.path});
  report.AddTable("imported", std::move(table));
  if (const absl::Status found = FollowReferences(path, references).status(); !found.ok())
    Log(Text("warning: ", found.message()));
  return report;
}

absl::StatusOr<Report> InspectFolder(const std::string& path) {
  if (HoldsProgramPair(path)) {
    SCULL_ASSIGN_OR_RETURN(const ProgramPair pair, LoadProgramPair(path));
    return InspectProgram(ReportOn("program pair"), pair.main);
  }
  const std::string checkpoints = JoinPath(path, kCheckpointsFolder);
  const auto latest = LoadLatestCheckpoint(Exists(checkpoints) ? checkpoints : path,
                                           FileSystem::Default(), {.stored_only = true});
  if (absl::IsNotFound(latest.status())) return InspectModel(path);
  SCULL_RETURN_IF_ERROR(latest.status());
  for (const std::string& warning : latest->warnings) Log(Text("warning: ", warning));
  return InspectCheckpoint(latest->checkpoint, latest->path);
}

absl::StatusOr<Report> InspectPath(const Arguments& arguments) {
  const std::string& path = arguments.path;
  const std::string extension = ExtensionOf(path);
  if (NamesConfig(path)) return InspectConfig(arguments);
  SCULL_RETURN_IF_ERROR(AsUsageError(CheckDeviceOpens(FLAGS_device)));
  if (!arguments.assignments.empty()) {
    return UsageError("'", arguments.assignments[0], "' can only change a .yaml or .json config");
  }
  if (IsForeignModel(path)) return InspectImport(path);
  SCULL_ASSIGN_OR_RETURN(const FileInfo info, FileSystem::Default().Stat(path));
  if (info.kind == FileKind::kDirectory) return InspectFolder(path);
  if (extension == ".pb" || extension == ".pbtxt") {
    SCULL_ASSIGN_OR_RETURN(const Program program, LoadProgram(path));
    return InspectProgram(ReportOn("program"), program);
  }
  if (const auto checkpoint = ReadCheckpoint(path, FileSystem::Default(), {.stored_only = true});
      checkpoint.ok()) {
    return InspectCheckpoint(*checkpoint, path);
  }
  SCULL_ASSIGN_OR_RETURN(const TensorMap tensors, ReadTensors(path));
  return InspectTensors(ReportOn("tensors"), tensors);
}

absl::Status Inspect(const Arguments& arguments) {
  if (FLAGS_dot) return PrintDrawing(arguments);
  if (IsGiven("program") || IsGiven("depth")) return UsageError("--program and --depth need --dot");
  SCULL_ASSIGN_OR_RETURN(const Report report, InspectPath(arguments));
  report.Print();
  return {};
}

}  // namespace

Command InspectCommand() {
  return {
      .name = "inspect",
      .summary = "Describes a model, program, checkpoint, tensor file or config.",
      .usage = "PATH [key.path=value ...]",
      .details = R"(Shows the signature, layers, parameters, FLOPs and working memory. A config ends
in .yaml, .yml or .json, and a program in .pb or .pbtxt. For an ONNX, Caffe or Caffe2 model
it adds the import report. For a chip it adds where each kernel runs, why, and the bytes
moved; for a config, those of a training step.

  scull inspect out/export/best
  scull inspect resnet18.yaml --dot --program=train | dot -Tsvg > train.svg)",
      .flags = {"weights", "ignore-settings", "inputs", "device", "json", "dot", "program",
                "depth"},
      .run = Inspect};
}

}  // namespace scull

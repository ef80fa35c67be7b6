#include "scull/tools/support/drawing.h"

#include "scull/io/program_file.h"
#include "scull/io/viewing/dot.h"
#include "scull/tools/support/loading.h"

DEFINE_string(program, "inference",
              "Which of a config's programs to draw: forward, train or inference.");
DEFINE_validator(program, [](const char*, const std::string& name) {
  return name == "forward" || name == "train" || name == "inference";
});
DEFINE_int32(
    depth, 0,
    "The levels of name scope to show, or 0 for each op; by default, as many as stay readable.");
DEFINE_validator(depth, [](const char*, int32_t depth) { return depth >= 0; });

namespace scull {
namespace {

absl::StatusOr<Program> ProgramAt(const Arguments& arguments) {
  const std::string& path = arguments.path;
  if (NamesConfig(path)) {
    SCULL_ASSIGN_OR_RETURN(const Job job, OpenJob(arguments));
    SCULL_ASSIGN_OR_RETURN(const Trainer trainer, Trainer::Create(job.model, job.train->fields(),
                                                                  TrainerOptionsOf(job.run)));
    if (FLAGS_program == "forward") return trainer.forward_only_program();
    return trainer.program(FLAGS_program == "train" ? Mode::kTrain : Mode::kPredict);
  }
  if (FLAGS_program != "inference" || !arguments.assignments.empty())
    return UsageError("only a config has several programs, or takes overrides");
  if (HoldsProgramPair(path)) {
    SCULL_ASSIGN_OR_RETURN(const ProgramPair pair, LoadProgramPair(path));
    return pair.main;
  }
  if (ExtensionOf(path).starts_with(".pb") && !IsForeignModel(path)) return LoadProgram(path);
  if (IsGiven("inputs")) {
    SCULL_ASSIGN_OR_RETURN(const ModelAndInputs opened,
                           OpenWithInputs(path, ParseFileList(FLAGS_inputs), ModelUse::kStructure));
    return opened.predictor.model().program;
  }
  SCULL_ASSIGN_OR_RETURN(const InferenceModel model, OpenModel(path, ModelUse::kStructure));
  return model.program;
}

}  // namespace

absl::Status PrintDrawing(const Arguments& arguments) {
  if (FLAGS_json) return UsageError("give --dot or --json, not both");
  SCULL_ASSIGN_OR_RETURN(const Program program, ProgramAt(arguments));
  Print(ToDot(program, IsGiven("depth") ? std::optional(FLAGS_depth) : std::nullopt));
  return {};
}

}  // namespace scull

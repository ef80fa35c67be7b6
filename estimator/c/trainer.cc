// This file implements the scull_trainer functions of scull.h, on a Trainer whose model function
// comes from a config, or only appends the saved programs.
#include "scull/estimator/trainer.h"

#include "scull/estimator/c/boundary.h"
#include "scull/estimator/c/configured_trainer.h"
#include "scull/io/program_file.h"

struct ScullTrainer {
  scull::Trainer trainer;
  scull::ModelInfo info;
  // They are listed before the trainer's own.
  std::vector<std::string> config_warnings;
};

namespace scull {
namespace {

// The size that the struct had in the first release, and so the least that a caller may give.
constexpr size_t kFirstTrainerOptionsSize =
    offsetof(ScullTrainerOptions, output) + sizeof(const char*);

absl::Status CheckVariable(const char* option, const std::string& name, const Program& program) {
  if (program.FindVar(name) != nullptr) return {};
  return InvalidArgument(option, ": the program has no variable '", name, "'",
                         DidYouMean(name, NamesOf(program.vars())));
}

// The programs' inputs stay as they declare them, so the function needs no fields.
absl::StatusOr<ModelFunction> ToModelFunction(const ProgramPair& programs,
                                              const ScullTrainerOptions& options) {
  const std::string loss = options.loss != nullptr ? options.loss : programs.main.desc().loss;
  if (loss.empty()) return InvalidArgument("the program records no loss; set options.loss");
  SCULL_RETURN_IF_ERROR(CheckVariable("options.loss", loss, programs.main));
  std::vector<Signature> signatures = programs.main.desc().signatures;
  if (options.output != nullptr) {
    SCULL_RETURN_IF_ERROR(CheckVariable("options.output", options.output, programs.main));
    signatures = {Signature{kDefaultSignature, {{options.output, options.output}}}};
  }
  return [=](const Features& in, Mode mode) {
    ModelSpec spec;
    if (mode == Mode::kEval) return spec;
    std::map<std::string, Var> vars = in.builder().Append(programs);
    spec.loss = vars[loss];
    for (const Signature& signature : signatures) {
      for (const auto& [name, var] : signature.outputs)
        spec.signatures[signature.name][name] = vars[var];
    }
    return spec;
  };
}

absl::Status CheckHasOutputs(const Trainer& trainer) {
  if (!trainer.program(Mode::kPredict).desc().signatures.empty()) return {};
  return InvalidArgument("the program has no signature; load it with options.output");
}

}  // namespace
}  // namespace scull

using scull::Guard;
using scull::ListValues;
using scull::Made;

ScullStatus scull_trainer_load(const char* folder, const ScullTrainerOptions* options,
                               ScullTrainer** trainer) {
  return Guard(__func__, trainer, [&]() -> Made<ScullTrainer> {
    SCULL_REQUIRE_POINTER(folder);
    ScullTrainerOptions set{};
    SCULL_RETURN_IF_ERROR(
        scull::ReadOptions(options, scull::kFirstTrainerOptionsSize, &set, sizeof set));
    SCULL_ASSIGN_OR_RETURN(const auto executor,
                           scull::ToExecutorOptions(set.device, set.threads, set.precision));
    SCULL_ASSIGN_OR_RETURN(const auto programs, scull::LoadProgramPair(folder));
    SCULL_ASSIGN_OR_RETURN(const auto model, scull::ToModelFunction(programs, set));
    SCULL_ASSIGN_OR_RETURN(auto made, scull::Trainer::Create(model, std::vector<scull::Field>(),
                                                             {set.seed, executor}));
    return std::make_unique<ScullTrainer>(ScullTrainer{std::move(made)});
  });
}

void scull_trainer_free(ScullTrainer* trainer) { delete trainer; }

ScullStatus scull_trainer_inputs(const ScullTrainer* trainer, ScullTensors** inputs) {
  return Guard(__func__, inputs, [&]() -> Made<ScullTensors> {
    SCULL_REQUIRE_POINTER(trainer);
    const scull::Program& program = trainer->trainer.program(scull::Mode::kTrain);
    std::map<std::string, scull::Type> types;
    for (const auto& input : program.VarsOfKind(scull::VarKind::kInput))
      types[input.name] = input.type;
    return scull::ListTypes(types);
  });
}

ScullStatus scull_trainer_step(ScullTrainer* trainer, const ScullTensor* batch, size_t count,
                               double* loss) {
  return Guard(__func__, [&]() -> absl::Status {
    SCULL_REQUIRE_POINTER(trainer);
    SCULL_ASSIGN_OR_RETURN(const auto borrowed, scull::BorrowTensors(batch, count, "batch"));
    SCULL_ASSIGN_OR_RETURN(const double value, trainer->trainer.Step(borrowed));
    if (loss != nullptr) *loss = value;
    return {};
  });
}

int64_t scull_trainer_step_count(const ScullTrainer* trainer) {
  return trainer == nullptr ? -1 : trainer->trainer.step();
}

ScullStatus scull_trainer_predict(const ScullTrainer* trainer, const char* signature,
                                  const ScullTensor* inputs, size_t count, ScullTensors** outputs) {
  return Guard(__func__, outputs, [&]() -> Made<ScullTensors> {
    SCULL_REQUIRE_POINTER(trainer);
    SCULL_RETURN_IF_ERROR(scull::CheckHasOutputs(trainer->trainer));
    SCULL_ASSIGN_OR_RETURN(const auto borrowed, scull::BorrowTensors(inputs, count, "inputs"));
    return ListValues(trainer->trainer.Predict(borrowed, scull::OrEmpty(signature)));
  });
}

ScullStatus scull_trainer_get_weights(const ScullTrainer* trainer, const char* name,
                                      ScullTensors** weights) {
  return Guard(__func__, weights, [&]() -> Made<ScullTensors> {
    SCULL_REQUIRE_POINTER(trainer);
    if (name == nullptr) return ListValues(trainer->trainer.GetWeights());
    SCULL_ASSIGN_OR_RETURN(const auto weight, trainer->trainer.GetWeight(name));
    return ListValues(scull::TensorMap{{name, weight}});
  });
}

ScullStatus scull_trainer_set_weights(ScullTrainer* trainer, const ScullTensor* weights,
                                      size_t count) {
  return Guard(__func__, [&]() -> absl::Status {
    SCULL_REQUIRE_POINTER(trainer);
    SCULL_ASSIGN_OR_RETURN(const auto borrowed, scull::BorrowTensors(weights, count, "weights"));
    return trainer->trainer.SetWeights(borrowed);
  });
}

ScullStatus scull_trainer_save(const ScullTrainer* trainer, const char* folder, int32_t keep) {
  return Guard(__func__, [&]() -> absl::Status {
    SCULL_REQUIRE_POINTER(trainer);
    SCULL_REQUIRE_POINTER(folder);
    return trainer->trainer.Save(folder, {.keep = keep});
  });
}

ScullStatus scull_trainer_restore(ScullTrainer* trainer, const char* folder) {
  return Guard(__func__, [&]() -> absl::Status {
    SCULL_REQUIRE_POINTER(trainer);
    SCULL_REQUIRE_POINTER(folder);
    return trainer->trainer.Restore(folder);
  });
}

ScullStatus scull_trainer_export(const ScullTrainer* trainer, const char* folder) {
  return Guard(__func__, [&]() -> absl::Status {
    SCULL_REQUIRE_POINTER(trainer);
    SCULL_REQUIRE_POINTER(folder);
    SCULL_RETURN_IF_ERROR(scull::CheckHasOutputs(trainer->trainer));
    return trainer->trainer.Export(folder, trainer->info);
  });
}

const char* scull_trainer_warning(const ScullTrainer* trainer, size_t index) {
  if (trainer == nullptr) return nullptr;
  const std::vector<std::string>& first = trainer->config_warnings;
  if (index < first.size()) return first[index].c_str();
  return scull::TextAt(trainer->trainer.warnings(), index - first.size());
}

ScullStatus scull_trainer_configure(const char* path, const char* const* overrides,
                                    size_t override_count, const ScullTensor* example, size_t count,
                                    ScullTrainer** trainer) {
  return Guard(__func__, trainer, [&]() -> Made<ScullTrainer> {
    std::vector<std::string> assignments;
    for (size_t i = 0; i < override_count; ++i) {
      SCULL_REQUIRE_POINTER(overrides);
      if (overrides[i] == nullptr) return scull::InvalidArgument("overrides[", i, "] is NULL");
      assignments.emplace_back(overrides[i]);
    }
    SCULL_ASSIGN_OR_RETURN(const auto borrowed, scull::BorrowTensors(example, count, "example"));
    SCULL_ASSIGN_OR_RETURN(auto made,
                           scull::ConfigureTrainer(scull::OrEmpty(path), assignments, borrowed));
    return std::make_unique<ScullTrainer>(
        ScullTrainer{std::move(made.trainer), made.info, made.warnings});
  });
}

#include "scull/estimator/c/configured_trainer.h"

#include <algorithm>
#include <utility>

#include "scull/estimator/c/memory_files.h"
#include "scull/estimator/config/job.h"
#include "scull/estimator/config/syntax/schema.h"
#include "scull/io/safetensors.h"

namespace scull {
namespace {

// Errors may show these paths. Nothing is on disk there, so no earlier run is found.
constexpr char kExamplePath[] = "/(in memory)/example.safetensors";
constexpr char kModelDirectory[] = "/(in memory)/run";

bool HasSchedule(const ConfigNode& node) {
  return node["learning_rate"].is_map() || std::ranges::any_of(node.children, HasSchedule);
}

// A length in epochs would be counted on the example, and the rate would decay far too early.
absl::Status CheckLengthIsKnown(const ConfigNode& config) {
  if (!config["run"]["max_steps"].is_null()) return {};
  if (HasSchedule(config["optimizer"]))
    return InvalidArgument("the learning rate has a schedule, so set run.max_steps");
  if (!config["model"]["import"].is_null() && config["optimizer"].TypeName().empty() &&
      !config["optimizer"].is_list())
    return InvalidArgument("to train an imported model, name an optimizer or set run.max_steps");
  return {};
}

}  // namespace

absl::StatusOr<ConfiguredTrainer> ConfigureTrainer(const std::string& path,
                                                   const std::vector<std::string>& overrides,
                                                   const TensorMap& example) {
  if (example.empty()) return InvalidArgument("the example has no tensors");
  SCULL_RETURN_IF_ERROR(WithContext(FieldsOf(example).status(), "the example"));
  MemoryFiles files(&FileSystem::Default());
  SCULL_RETURN_IF_ERROR(WriteSafetensors(kExamplePath, example, {}, files));
  std::vector<std::string> all = overrides;
  all.insert(all.end(), {Text("data.train=", kExamplePath), "data.validation=0",
                         "data.eval=", "export=", Text("run.model_dir=", kModelDirectory)});
  SCULL_ASSIGN_OR_RETURN(const ConfigNode config, ReadConfig(path, all, files));
  SCULL_RETURN_IF_ERROR(CheckLengthIsKnown(config));
  SCULL_ASSIGN_OR_RETURN(Job job, LoadJob(path, {.overrides = all, .files = &files}));
  SCULL_ASSIGN_OR_RETURN(
      Trainer trainer, Trainer::Create(job.model, job.train->fields(), TrainerOptionsOf(job.run)));
  if (!job.run.warm_start.from.empty()) {
    SCULL_RETURN_IF_ERROR(
        WithContext(ApplyWarmStart(job.run.warm_start, trainer).status(), "warm start"));
  } else if (job.run.fit_first) {
    SCULL_RETURN_IF_ERROR(job.run.fit_first(trainer, job.run).status());
  }
  return ConfiguredTrainer{std::move(trainer), job.run.model_info, job.warnings};
}

}  // namespace scull

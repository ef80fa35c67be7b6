#include "scull/estimator/config/tasks/head_fit.h"

#include <algorithm>
#include <set>

#include "scull/estimator/config/tasks/linear_probe.h"
#include "scull/estimator/step/feeds.h"
#include "scull/framework/ir/editor.h"
#include "scull/framework/transforms.h"

namespace scull {
namespace {

// The layer is fitted to a random sample of the training data, which ends at the first of these
// limits. A text with a label for each word gives several rows of features.
constexpr int64_t kMostExamples = 2048, kMostRows = 8192;

// Computes what the layer reads, and the loss's target for each row of that.
struct FeatureProgram {
  Program program;
  std::string features, targets;
};

absl::StatusOr<std::optional<FeatureProgram>> BuildFeatures(const HeadFit& fit,
                                                            const RunConfig& config) {
  const Builder builder(config.ops);
  const Features raw(builder, fit.train->fields());
  Var features;
  Editor(builder).SetInterceptor([&](const std::string& type, const Attrs&, Vars& inputs) {
    if (type == "matmul" && inputs[1].name() == fit.layer + ".weight") features = inputs[0];
  });
  fit.model(raw, Mode::kPredict);
  Editor(builder).SetInterceptor({});
  const Features in = fit.preprocessing ? Preprocessed(raw, *fit.preprocessing) : raw;
  if (!features || !in.contains(fit.loss.target)) return std::nullopt;
  Var targets = in[fit.loss.target];
  if (targets.rank() > 1 && features.dim(0) == Product(targets.shape()))
    targets = Reshape(targets, {features.dim(0)});
  if (targets.dim(0) != features.dim(0)) return std::nullopt;
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
  SCULL_ASSIGN_OR_RETURN(const Program for_test, CloneForTest(programs.main));
  SCULL_ASSIGN_OR_RETURN(Program program, Prune(for_test, {features.name(), targets.name()}));
  return FeatureProgram{std::move(program), features.name(), targets.name()};
}

void AddRows(const Tensor& features, const Tensor& targets, int64_t ignored, ProbeData& data) {
  const int64_t rows = features.dims()[0], target_width = targets.size() / rows;
  data.width = features.dims()[1];
  data.target_dims.assign(targets.dims().begin() + 1, targets.dims().end());
  for (int64_t row = 0; row < rows; ++row) {
    if (!IsFloat(targets.dtype()) && targets.At(row * target_width) == static_cast<double>(ignored))
      continue;
    const std::span<const float> values =
        features.data<float>().subspan(row * data.width, data.width);
    data.features.insert(data.features.end(), values.begin(), values.end());
    for (int64_t i = 0; i < target_width; ++i)
      data.targets.push_back(static_cast<float>(targets.At(row * target_width + i)));
    ++data.rows;
  }
}

absl::StatusOr<ProbeData> ReadFeatures(const HeadFit& fit, const FeatureProgram& features,
                                       const Scope& weights, const ExecutorOptions& options,
                                       const RunConfig& config) {
  const Executor executor(ExecutorOptionsForTraining(options));
  // Under a memory limit, a step may have room for only a few rows at once.
  constexpr int64_t kRowsUnderLimit = 4;
  SCULL_ASSIGN_OR_RETURN(
      const auto batches,
      fit.train->Open(
          {.batch_size = config.memory_limit_mb > 0 ? kRowsUnderLimit : config.batch_size,
           .shuffle = true,
           .seed = static_cast<uint64_t>(config.seed)}));
  ProbeData data;
  for (int64_t examples = 0; examples < kMostExamples && data.rows < kMostRows;) {
    SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> batch, batches->Next());
    if (!batch) break;
    const auto values = RunOnBatch(executor, features.program, batch->tensors,
                                   {features.features, features.targets}, weights);
    SCULL_RETURN_IF_ERROR(WithSourceRow(values.status(), *batch, "the training data"));
    AddRows((*values)[0], (*values)[1], fit.loss.ignore_index, data);
    examples += batch->size();
  }
  data.targets_are_numbers =
      fit.loss.type == "mse" || fit.loss.type == "l1" || fit.loss.type == "huber";
  return data;
}

bool LacksAClass(const ProbeData& data, int64_t outputs) {
  return outputs > 1 && std::ssize(data.targets) == data.rows &&
         std::ssize(std::set(data.targets.begin(), data.targets.end())) < outputs;
}

}  // namespace

absl::StatusOr<std::string> HeadFit::operator()(Trainer& trainer, const RunConfig& config) const {
  const std::string skipped = Text("the layer '", layer, "' is not fitted first, as ");
  SCULL_ASSIGN_OR_RETURN(const std::optional<FeatureProgram> features,
                         BuildFeatures(*this, config));
  if (!features) return skipped + "it is no linear layer with a label for each of its rows";
  ExecutorOptions options = TrainerOptionsOf(config).executor;
  options.ranks = nullptr;  // Only rank 0 is here.
  SCULL_ASSIGN_OR_RETURN(const Checkpoint state, trainer.ToCheckpoint());
  SCULL_ASSIGN_OR_RETURN(ProbeData data,
                         ReadFeatures(*this, *features, Scope(state.tensors), options, config));
  if (data.rows < kFewestProbeRows) return skipped + "there are too few rows";
  const int64_t rows = data.rows;
  const int64_t outputs = state.tensors.at(layer + ".bias").size();
  std::optional<LinearProbe> own;
  if (is_pretrained) {
    if (LacksAClass(data, outputs)) return skipped + "it knows classes that the rows lack";
    own = {state.tensors.at(layer + ".weight"), state.tensors.at(layer + ".bias")};
  }
  const absl::StatusOr<std::optional<LinearProbe>> fitted =
      FitLinearProbe(std::move(data), outputs, loss.call,
                     {.executor = {.threads = options.threads}, .ops = config.ops}, own);
  SCULL_RETURN_IF_ERROR(WithContext(fitted.status(), "fitting the head"));
  const std::optional<LinearProbe>& probe = *fitted;
  if (!probe) return skipped + "its own weights suit the labels";
  SCULL_RETURN_IF_ERROR(
      trainer.SetWeights({{layer + ".weight", probe->weight}, {layer + ".bias", probe->bias}}));
  return Text("before the first step, fitted the last layer ('", layer, "') alone on ", rows,
              " examples", is_pretrained ? ", which its pretrained weights suit less well" : "");
}

}  // namespace scull

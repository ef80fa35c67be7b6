#include "scull/estimator/step/built_model.h"

#include <algorithm>

#include "scull/framework/ir/parameter_marks.h"
#include "scull/framework/transforms.h"
#include "scull/io/inference_model.h"
#include "scull/operators/ranks.h"
#include "scull/operators/training/finite_checks.h"

namespace scull {
namespace {

// Merges into the first axis all those up to the last whose size is not constant.
Var AsRowsOfOneShape(const Var& x) {
  const Shape& shape = x.shape();
  const auto rest =
      std::find_if_not(shape.rbegin(), shape.rend(), std::mem_fn(&Dim::is_constant)).base();
  if (rest - shape.begin() <= 1) return x;
  Shape merged = {Product({shape.begin(), rest})};
  merged.insert(merged.end(), rest, shape.end());
  return Reshape(x, merged);
}

// Collects what a ModelSpec asks for. Its faults go to the builder.
class SpecReader {
 public:
  explicit SpecReader(Builder builder) : builder_(std::move(builder)) {}

  void ReadTraining(const ModelSpec& spec) {
    if (!spec.loss) builder_.Fail("the model function gives no loss in train mode");
    CheckLoss(spec.loss);
    const Var whole = builder_.Find(kWholeLossName);
    if (!whole && builder_.options().ranks > 1)
      builder_.Fail(
          "on several ranks, the model must update its state by Minimize or CombineAcrossRanks");
    const std::vector<std::string> optimizers = OptimizersOf(builder_);
    if (std::ranges::all_of(optimizers, &std::string::empty)) {
      const Var loss = whole ? whole : spec.loss;
      Fetch(loss, "the loss");
      // Minimize makes these checks. A program with an update of its own gets them here.
      if (loss && !builder_.Find(kFiniteGradientsName))
        Fetch(CheckedFinite(loss, loss, RecordedGradients(builder_)), "the checked loss");
    } else if (spec.loss) {
      // The loss that a step reports need not be that of any optimizer.
      const Var loss = whole ? AllReduce(PartOfLoss(spec.loss)) : spec.loss;
      Fetch(loss, "the loss");
      Fetch(CheckedFinite(loss, loss, {}), "the checked loss");
    }

    CheckNames(spec.scalars, "summary");
    for (const auto& [name, value] : spec.scalars) {
      if (Product(value.shape()) != 1)
        builder_.Fail(Text("the scalar summary '", name, "' is ", value.type()));
      built_.scalars[name] = NameOf(value, Text("summary '", name, "'"));
    }
    for (const auto& [name, value] : spec.histograms)
      built_.histograms[name] = NameOf(value, Text("summary '", name, "'"));
  }

  void ReadEvaluation(const ModelSpec& spec) {
    std::map<std::string, Metric> metrics = spec.metrics;
    CheckNames(metrics, "metric");
    if (spec.loss) {
      CheckLoss(spec.loss);
      metrics[kLossMetric] = MeanOf(spec.loss);
    }
    for (const auto& [name, metric] : metrics) {
      const std::string subject = Text("metric '", name, "'");
      if (!metric.finish && !metric.table) builder_.Fail(subject + " has no finish function");
      for (const Var& statistic : metric.statistics) {
        if (!IsConstant(statistic.shape())) {
          builder_.Fail(Text(subject, " has a statistic of shape ", statistic.shape(),
                             ", expected a sum over the batch"));
        }
        Fetch(statistic, subject);
      }
      for (const Var& rows : metric.gathered) {
        if (rows.rank() == 0)
          builder_.Fail(
              Text(subject, " gathers ", rows.shape(), ", expected a first axis of rows"));
        Fetch(AsRowsOfOneShape(rows), subject);
      }
      for (const Var& rows : metric.reread) Fetch(rows, subject);
      built_.metrics[name] = {metric.statistics.size(), metric.finish,  metric.direction,
                              metric.gathered.size(),   metric.table,   metric.table_size,
                              metric.reread.size(),     metric.recount, metric.merge};
    }
  }

  void ReadPrediction(const ModelSpec& spec) {
    auto signatures = spec.signatures;
    if (!spec.predictions.empty() &&
        !signatures.try_emplace(kDefaultSignature, spec.predictions).second) {
      builder_.Fail(Text("signature '", kDefaultSignature, "' is taken by the predictions"));
    }
    for (const auto& [name, outputs] : signatures) {
      if (outputs.empty()) builder_.Fail(Text("signature '", name, "' has no output"));
      Signature& signature = signatures_.emplace_back(Signature{name});
      for (const auto& [output, var] : outputs) {
        signature.outputs.emplace_back(output, Fetch(var, Text("prediction '", output, "'")));
      }
    }
  }

  absl::StatusOr<BuiltModel> Finish(Mode mode) && {
    SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder_.Build());
    built_.startup = programs.startup;
    built_.warnings = builder_.warnings();
    SCULL_ASSIGN_OR_RETURN(
        built_.main, mode == Mode::kTrain ? ForTraining(programs.main) : ForTest(programs.main));
    return std::move(built_);
  }

 private:
  void CheckLoss(const Var& loss) {
    if (IsFloat(loss.dtype()) && Product(loss.shape()) == 1) return;
    builder_.Fail(Text("the loss is ", loss.type(), ", expected a float scalar"));
  }

  // Refuses the names that a line of the log already uses.
  void CheckNames(const auto& named, const char* kind) {
    for (const char* reserved : {"", kLossMetric, "split", "step", "examples"}) {
      if (named.contains(reserved))
        builder_.Fail(Text("no ", kind, " may be named '", reserved, "'"));
    }
  }

  // The name of the value, taken through an op so that the builder checks that the value is its
  // own.
  std::string NameOf(const Var& value, const std::string& subject) {
    if (!value) builder_.Fail(subject + " is an absent Var");
    return builder_.Op("identity", {value}).name();
  }

  std::string Fetch(const Var& value, const std::string& subject) {
    subjects_.push_back(subject);
    return built_.fetches.emplace_back(NameOf(value, subject));
  }

  static absl::StatusOr<Program> ForTraining(const Program& program) {
    const std::vector<std::string> optimizers = OptimizersOf(program);
    for (const std::string& name : OptimizersWithTurns(program)) {
      if (std::ranges::count(optimizers, name) > 0) continue;
      return InvalidArgument("TakeTurns gives a turn to '", name, "', but no optimizer has that ",
                             "name; set it in MinimizeOptions::name", DidYouMean(name, optimizers));
    }
    const auto updates = [&](const OpDesc& op) {
      return program.registry().Find(op.type)->writes_state() && op.outputs[0] != kRandomStepName;
    };
    if (std::ranges::any_of(program.ops(), updates)) return program;
    return InvalidArgument(
        "the model function updates no state in train mode, so it would learn nothing; "
        "call Minimize when the mode is Mode::kTrain");
  }

  absl::StatusOr<Program> ForTest(const Program& program) const {
    SCULL_ASSIGN_OR_RETURN(const Program clone, CloneForTest(program));
    for (size_t i = 0; i < subjects_.size(); ++i) {
      if (clone.FindVar(built_.fetches[i]) != nullptr) continue;
      return InvalidArgument(subjects_[i], " needs a value that exists only in training");
    }
    SCULL_ASSIGN_OR_RETURN(const Program pruned, Prune(clone, built_.fetches));
    return WithSignatures(pruned, signatures_);
  }

  Builder builder_;
  BuiltModel built_;
  std::vector<std::string> subjects_;  // What each fetch is for.
  std::vector<Signature> signatures_;
};

}  // namespace

absl::StatusOr<BuiltModel> BuildModel(const ModelFunction& model, const std::vector<Field>& fields,
                                      Mode mode, const TrainerOptions& options) {
  if (!model) return InvalidArgument("the model function is empty");
  BuilderOptions building{.seed = options.seed, .batch_parts = options.batch_parts};
  if (mode == Mode::kTrain && options.executor.ranks != nullptr)
    building.ranks = options.executor.ranks->size();
  if (building.ranks > 1 && options.sync_batch_norm)
    building.replacements["batch_norm"] = "sync_batch_norm";
  std::vector<Field> all_fields = fields;
  for (const Field& field : options.eval_fields) {
    if (mode == Mode::kEval && std::ranges::count(all_fields, field.name, &Field::name) == 0)
      all_fields.push_back(field);
  }
  Builder builder(options.ops, building);
  const ModelSpec spec = model(Features(builder, all_fields), mode);
  SCULL_RETURN_IF_ERROR(builder.status());
  if (mode != Mode::kTrain) AllowUnmatchedFreezes(builder);
  const auto at = builder.At("the ModelSpec");
  SpecReader reader(builder);
  if (mode == Mode::kTrain) reader.ReadTraining(spec);
  if (mode == Mode::kEval) reader.ReadEvaluation(spec);
  if (mode == Mode::kPredict) reader.ReadPrediction(spec);
  return std::move(reader).Finish(mode);
}

absl::StatusOr<std::optional<BuiltModel>> BuildEvaluationIfPossible(
    const ModelFunction& model, const std::vector<Field>& fields, const TrainerOptions& options) {
  absl::StatusOr<BuiltModel> built = BuildModel(model, fields, Mode::kEval, options);
  if (built.ok()) return std::optional(*std::move(built));
  if (IsMissingField(built.status()) && options.eval_fields.empty())
    return std::optional<BuiltModel>();
  return built.status();
}

}  // namespace scull

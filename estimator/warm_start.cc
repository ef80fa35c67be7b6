#include "scull/estimator/warm_start.h"

#include <algorithm>
#include <set>

#include "scull/estimator/loop/model_layout.h"
#include "scull/estimator/step/averages.h"
#include "scull/io/bytes/running_checksum.h"
#include "scull/io/tensor_file.h"
#include "scull/io/weight_references.h"

namespace scull {
namespace {

// What a warm start's source holds. The weights that a checkpoint only refers to are not read yet,
// since their file need not be there unless they are wanted.
struct SourceWeights {
  TensorMap stored;
  std::string path;
  WeightReferences references;
};

absl::StatusOr<SourceWeights> WeightsIn(const Checkpoint& checkpoint, const std::string& path,
                                        FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(WeightReferences references, ReadReferences(path, files));
  return SourceWeights{WeightsForEvaluation(checkpoint), path, std::move(references)};
}

absl::StatusOr<SourceWeights> ReadWeights(const std::string& path, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const FileInfo info, files.Stat(path));
  if (info.kind != FileKind::kDirectory) {
    const absl::StatusOr<Checkpoint> checkpoint =
        ReadCheckpoint(path, files, {.stored_only = true});
    if (checkpoint.ok()) return WeightsIn(*checkpoint, path, files);
    SCULL_ASSIGN_OR_RETURN(TensorMap tensors, ReadTensors(path, files));
    return SourceWeights{std::move(tensors)};
  }
  for (const char* name : {kCheckpointsFolder, "weights.safetensors", "model.safetensors"}) {
    if (files.Stat(JoinPath(path, name)).ok()) return ReadWeights(JoinPath(path, name), files);
  }
  SCULL_ASSIGN_OR_RETURN(const LatestCheckpoint latest,
                         LoadLatestCheckpoint(path, files, {.stored_only = true}));
  return WeightsIn(latest.checkpoint, latest.path, files);
}

// What the forward pass reads, without Scull's own counters.
std::vector<VarDesc> WeightsOf(const Program& train) {
  std::set<std::string> read;
  for (const OpDesc& op : train.ops()) {
    if (op.role == Role::kForward) read.insert(op.inputs.begin(), op.inputs.end());
  }
  std::vector<VarDesc> weights = train.VarsOfKind(VarKind::kState);
  std::erase_if(weights, [&](const VarDesc& var) {
    return !read.contains(var.name) || var.name.starts_with("scull.");
  });
  return weights;
}

bool IsSkipped(const std::string& name, const WarmStart& options) {
  return MatchesAnyPattern(name, options.skip) ||
         (!options.match.empty() && !MatchesAnyPattern(name, options.match));
}

absl::Status CheckPatterns(const WarmStart& options, const std::vector<VarDesc>& weights) {
  const std::vector<std::string> names = NamesOf(weights);
  for (const auto* patterns : {&options.match, &options.skip}) {
    for (const std::string& pattern : *patterns) {
      if (std::ranges::none_of(names,
                               [&](const auto& name) { return MatchesPattern(name, pattern); }))
        return InvalidArgument("the pattern '", pattern, "' matches no weight",
                               DidYouMean(pattern, names));
    }
  }
  return {};
}

// The name that a weight has in the file. The longest prefix wins, since the map sorts it last.
std::string StoredName(const std::string& name, const std::map<std::string, std::string>& rename) {
  std::string stored = name;
  for (const auto& [prefix, replacement] : rename) {
    if (name.starts_with(prefix)) stored = replacement + name.substr(prefix.size());
  }
  return stored;
}

// The source's own tensors, and those that it refers to and that the model would take.
absl::StatusOr<TensorMap> StoredAndWanted(const WarmStart& options,
                                          const std::vector<VarDesc>& weights,
                                          const Trainer& trainer, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(SourceWeights source, ReadWeights(options.from, files));
  WeightReferences wanted;
  for (const VarDesc& weight : weights) {
    const auto found = source.references.find(StoredName(weight.name, options.rename));
    if (found != source.references.end() && !IsSkipped(weight.name, options)) wanted.insert(*found);
  }
  const std::vector<Tensor> imported = ImportedWeightsOf(trainer.startup_program());
  SCULL_ASSIGN_OR_RETURN(TensorMap tensors, FollowReferences(source.path, wanted, imported, files));
  tensors.merge(source.stored);
  return WithoutOtherSources(std::move(tensors), imported);
}

// Both counts are needed: a wrong file may fit in all its biases, or in just one large table.
absl::Status CheckEnoughIsLoaded(const WarmStart& options, const std::vector<VarDesc>& weights,
                                 const WarmStartReport& report) {
  const std::set<std::string> skipped(report.skipped.begin(), report.skipped.end());
  const std::set<std::string> loaded(report.loaded.begin(), report.loaded.end());
  const size_t wanted = weights.size() - skipped.size();
  int64_t wanted_elements = 0, loaded_elements = 0;
  for (const VarDesc& weight : weights) {
    const int64_t elements = ElementCount(ToInts(weight.type.shape));
    if (!skipped.contains(weight.name)) wanted_elements += elements;
    if (loaded.contains(weight.name)) loaded_elements += elements;
  }
  if (!loaded.empty() && 2 * loaded.size() >= wanted && 2 * loaded_elements >= wanted_elements)
    return {};
  std::string message =
      loaded.empty()
          ? Text("no weight in ", options.from, " fits the model")
          : Text("less than half of the model fits ", options.from, ": ", loaded.size(), " of ",
                 wanted, " weights, with ", loaded_elements, " of ", wanted_elements,
                 " elements; if the others are meant to start afresh, list them in 'skip'");
  for (const std::string& line : Summary(report)) message += Text("\n  ", line);
  return InvalidArgument(message);
}

}  // namespace

std::vector<std::string> Summary(const WarmStartReport& report) {
  std::vector<std::string> lines;
  for (const auto& [what, names] :
       {std::pair{"loaded", &report.loaded}, std::pair{"skipped", &report.skipped},
        std::pair{"not in the file", &report.missing},
        std::pair{"of another shape", &report.misshapen},
        std::pair{"unused in the file", &report.unused}}) {
    if (!names->empty()) lines.push_back(Text(names->size(), " ", what, ": ", NameList(*names)));
  }
  return lines;
}

absl::StatusOr<std::string> WarmStartChecksum(const WarmStart& options, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const SourceWeights source, ReadWeights(options.from, files));
  RunningChecksum sum;
  for (const auto& [name, tensor] : source.stored) {
    sum.Add(name);
    // A file of 16-bit floats has the checksum of their float32 values, as stored runs expect.
    SCULL_ASSIGN_OR_RETURN(const Tensor widened, WidenHalves(tensor));
    sum.AddElements(widened);
    tensor.Evict();
  }
  for (const auto& [name, reference] : source.references)
    sum.Add(Text(name, " ", reference.source.checksum));
  for (const std::string& pattern : options.match) sum.Add(Text("match ", pattern));
  for (const std::string& pattern : options.skip) sum.Add(Text("skip ", pattern));
  for (const auto& [prefix, replacement] : options.rename) sum.Add(Text(prefix, " ", replacement));
  return sum.ToText();
}

absl::StatusOr<WarmStartReport> ApplyWarmStart(const WarmStart& options, Trainer& trainer,
                                               FileSystem& files) {
  const std::vector<VarDesc> weights = WeightsOf(trainer.program(Mode::kTrain));
  SCULL_RETURN_IF_ERROR(CheckPatterns(options, weights));
  SCULL_ASSIGN_OR_RETURN(const TensorMap stored, StoredAndWanted(options, weights, trainer, files));
  WarmStartReport report;
  TensorMap taken, unused = stored;
  for (const VarDesc& weight : weights) {
    const auto found = stored.find(StoredName(weight.name, options.rename));
    if (found != stored.end()) unused.erase(found->first);
    if (IsSkipped(weight.name, options)) {
      report.skipped.push_back(weight.name);
    } else if (found == stored.end()) {
      report.missing.push_back(weight.name);
    } else if (found->second.dims() != ToInts(weight.type.shape) ||
               IsFloat(found->second.dtype()) != IsFloat(weight.type.dtype)) {
      report.misshapen.push_back(
          Text(weight.name, " (", found->second, ", not ", weight.type, ")"));
    } else {
      report.loaded.push_back(weight.name);
      SCULL_ASSIGN_OR_RETURN(taken[weight.name], found->second.Cast(weight.type.dtype));
    }
  }
  for (const auto& [name, tensor] : unused) {
    // A slot is named after its parameter, with one more part.
    const bool is_optimizer_slot =
        stored.contains(name.substr(0, name.rfind('.'))) && name.find('.') != std::string::npos;
    if (!is_optimizer_slot && !name.starts_with("scull.")) report.unused.push_back(name);
  }
  SCULL_RETURN_IF_ERROR(CheckEnoughIsLoaded(options, weights, report));
  SCULL_RETURN_IF_ERROR(WithContext(trainer.SetWeights(taken), options.from));
  return report;
}

}  // namespace scull

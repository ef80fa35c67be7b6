#include "scull/io/inference_model.h"

#include <algorithm>
#include <charconv>

#include "scull/framework/transforms.h"
#include "scull/io/bytes/errors.h"
#include "scull/io/bytes/running_checksum.h"
#include "scull/io/program_file.h"
#include "scull/io/safetensors.h"
#include "scull/io/tensors/state_checks.h"

namespace scull {
namespace {

constexpr char kProgramFile[] = "program.pb";
constexpr char kWeightsFile[] = "weights.safetensors";

constexpr char kChecksumKey[] = "program_checksum";
constexpr char kModelStepKey[] = "model.step";
constexpr char kMetricKey[] = "model.score_metric";
constexpr char kScoreKey[] = "model.score";
constexpr std::string_view kClassPrefix = "model.class.";
constexpr std::string_view kMetadataPrefix = "model.metadata.";

Metadata EncodeInfo(const ModelInfo& info) {
  Metadata metadata;
  if (info.step) metadata[kModelStepKey] = Text(*info.step);
  if (info.score) {
    metadata[kMetricKey] = info.score->metric;
    metadata[kScoreKey] = Text(info.score->value);
  }
  for (size_t i = 0; i < info.class_names.size(); ++i) {
    metadata[Text(kClassPrefix, i)] = info.class_names[i];
  }
  for (const auto& [key, value] : info.metadata) metadata[Text(kMetadataPrefix, key)] = value;
  return metadata;
}

template <typename T>
std::optional<T> NumberAt(const Metadata& metadata, const char* key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return std::nullopt;
  const std::string& text = found->second;
  T number = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  return parsed.ec == std::errc() ? std::optional(number) : std::nullopt;
}

ModelInfo DecodeInfo(Metadata metadata) {
  ModelInfo info{.step = NumberAt<int64_t>(metadata, kModelStepKey)};
  if (const auto value = NumberAt<double>(metadata, kScoreKey)) {
    info.score = Score{metadata[kMetricKey], *value};
  }
  while (const auto entry = metadata.extract(Text(kClassPrefix, info.class_names.size()))) {
    info.class_names.push_back(entry.mapped());
  }
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(kMetadataPrefix)) info.metadata[key.substr(kMetadataPrefix.size())] = value;
  }
  return info;
}

struct ModelFiles {
  std::string program;
  Safetensors weights;
};

// Reads both files and checks that they belong together. NotFound and Aborted may only mean that a
// writer is replacing the folder just now.
absl::StatusOr<ModelFiles> ReadOnce(const std::string& folder, FileSystem& files) {
  const std::string weights_path = JoinPath(folder, kWeightsFile);
  ModelFiles read;
  SCULL_ASSIGN_OR_RETURN(read.program,
                         ReadFile(JoinPath(folder, kProgramFile), kMaxProgramBytes, files));
  const auto check_pair = [&](const Metadata& metadata) {
    const auto stored = metadata.find(kChecksumKey);
    if (stored != metadata.end() && stored->second == Checksum(read.program)) {
      return absl::OkStatus();
    }
    return absl::AbortedError(
        Text(kProgramFile, " is damaged, or was not saved together with ", kWeightsFile));
  };
  // The header first, so that trying again costs little however large the weights are.
  SCULL_ASSIGN_OR_RETURN(const SafetensorsListing listing, ListSafetensors(weights_path, files));
  SCULL_RETURN_IF_ERROR(check_pair(listing.metadata));
  SCULL_ASSIGN_OR_RETURN(
      read.weights, ReadSafetensors(weights_path, Checksums::kRequired, files, Holding::kMapped));
  SCULL_RETURN_IF_ERROR(check_pair(read.weights.metadata));
  return read;
}

absl::StatusOr<ModelFiles> ReadModelFiles(const std::string& folder, FileSystem& files) {
  // An attempt fails only if a whole replacement falls between two of its opens, so few are needed.
  constexpr int kAttempts = 64;
  absl::StatusOr<ModelFiles> read;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    read = ReadOnce(CommittedDirectory(folder, files), files);
    if (!absl::IsNotFound(read.status()) && !absl::IsAborted(read.status())) return read;
  }
  const absl::StatusOr<FileInfo> info = files.Stat(CommittedDirectory(folder, files));
  if (!info.ok()) return WithContext(info.status(), "there is no model");
  return Damaged(folder, " is not a whole model: ", read.status().message());
}

}  // namespace

absl::StatusOr<Program> WithSignatures(const Program& program, std::vector<Signature> signatures) {
  ProgramDesc desc = program.desc();
  desc.signatures = std::move(signatures);
  return Verify(std::move(desc), program.registry());
}

absl::StatusOr<Signature> ChooseSignature(const Program& program, const std::string& name) {
  const std::vector<Signature>& all = program.desc().signatures;
  if (name.empty() && all.size() == 1) return all[0];
  const std::string wanted = name.empty() ? kDefaultSignature : name;
  const auto found = std::ranges::find(all, wanted, &Signature::name);
  if (found != all.end()) return *found;
  return InvalidArgument("the model has no signature '", wanted, "'",
                         DidYouMean(wanted, NamesOf(all)));
}

absl::StatusOr<InferenceModel> PrepareForInference(const InferenceModel& model) {
  SCULL_ASSIGN_OR_RETURN(const Program clone, CloneForTest(model.program));
  std::vector<std::string> targets;
  for (const Signature& signature : model.program.desc().signatures) {
    for (const auto& [name, var] : signature.outputs) {
      if (clone.FindVar(var) == nullptr) {
        return InvalidArgument("output '", name, "' of signature '", signature.name,
                               "' exists only in training");
      }
      targets.push_back(var);
    }
  }
  if (targets.empty()) return InvalidArgument("the model has no signature with an output");
  InferenceModel prepared{.info = model.info};
  SCULL_ASSIGN_OR_RETURN(prepared.program, Prune(clone, targets));
  SCULL_ASSIGN_OR_RETURN(prepared.weights, SelectState(prepared.program, model.weights));
  for (const auto& [name, weight] : prepared.weights) {
    SCULL_RETURN_IF_ERROR(CheckFinite(name, weight));
  }
  return prepared;
}

absl::Status CheckModelDestination(const std::string& folder, FileSystem& files) {
  const absl::StatusOr<std::vector<std::string>> names =
      files.List(CommittedDirectory(folder, files));
  if (absl::IsNotFound(names.status())) return absl::OkStatus();
  if (!names.ok()) return names.status();
  if (names->empty() || *names == std::vector<std::string>{kProgramFile, kWeightsFile}) {
    return absl::OkStatus();
  }
  const auto foreign = std::ranges::find_if(
      *names, [](const std::string& name) { return name != kProgramFile && name != kWeightsFile; });
  return absl::FailedPreconditionError(
      Text("will not replace ", folder, ", which is not just a model: it holds ",
           foreign == names->end() ? "only " + names->front() : *foreign));
}

absl::Status SaveInferenceModel(const std::string& folder, const InferenceModel& model,
                                FileSystem& files) {
  const absl::StatusOr<InferenceModel> prepared = PrepareForInference(model);
  if (!prepared.ok()) return WithContext(prepared.status(), Text("cannot save ", folder));
  SCULL_RETURN_IF_ERROR(CheckModelDestination(folder, files));
  const std::string program = SerializeProgram(prepared->program, ProgramFormat::kBinary);
  Metadata metadata = EncodeInfo(prepared->info);
  metadata[kChecksumKey] = Checksum(program);
  const auto fill = [&](const std::string& staging) {
    SCULL_RETURN_IF_ERROR(WriteFileAtomically(JoinPath(staging, kProgramFile), program, files));
    return WriteSafetensors(JoinPath(staging, kWeightsFile), prepared->weights, metadata, files);
  };
  return ReplaceDirectoryAtomically(folder, fill, files);
}

absl::StatusOr<InferenceModel> LoadInferenceModel(const std::string& folder, const OpRegistry& ops,
                                                  FileSystem& files) {
  if (const auto info = files.Stat(folder); info.ok() && info->kind != FileKind::kDirectory) {
    return InvalidArgument(folder, " is not a model: expected a folder with ", kProgramFile,
                           " and ", kWeightsFile);
  }
  SCULL_ASSIGN_OR_RETURN(ModelFiles read, ReadModelFiles(folder, files));
  SCULL_ASSIGN_OR_RETURN(const Program program, WithContext(ParseProgram(read.program, ops),
                                                            JoinPath(folder, kProgramFile)));
  SCULL_RETURN_IF_ERROR(WithContext(CheckIsExactState(program, read.weights.tensors),
                                    JoinPath(folder, kWeightsFile)));
  return InferenceModel{program, std::move(read.weights.tensors),
                        DecodeInfo(std::move(read.weights.metadata))};
}

}  // namespace scull

// These functions open the configs, models and tensors that a command line names. They read the
// shared flags, such as --threads and --weights, themselves.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/config/job.h"
#include "scull/estimator/predictor.h"
#include "scull/estimator/preprocessed.h"
#include "scull/tools/commands/command.h"
#include "scull/tools/support/paths.h"

// 8 or 4, or 0 if it is not given.
DECLARE_int32(weight_bits);

namespace scull {

// The ranks that a launcher started, if any. All but the first then print only errors.
absl::StatusOr<std::shared_ptr<Communicator>> JoinRanks();
// Which of a job's notes a command shows. Those about training would bury any other result.
enum class JobNotes : uint8_t { kNone, kOfEvaluation, kAll };
// Loads the config with its overrides, --threads, --device and --precision, and logs those notes
// and any warnings.
absl::StatusOr<Job> OpenJob(const Arguments& arguments, JobOptions options = {},
                            JobNotes shown = JobNotes::kNone);

// What a command wants of a model. A net that came without weights has a structure to show or time,
// but no results. A Hugging Face model that is wanted for its weights keeps their stored types.
enum class ModelUse : uint8_t { kResults, kStructure, kWeights };

// For a model directory, its best export or else its final one, which is logged. Any other path
// stays as it is.
std::string ChosenExport(const std::string& path);

// Whether the model has to be imported, and is not one of Scull's exports.
bool NeedsImport(const std::string& path);

// An export's folder, a model directory, a Hugging Face model, or with --weights any file that can
// be imported.
absl::StatusOr<InferenceModel> OpenModel(const std::string& path,
                                         ModelUse use = ModelUse::kResults);

// Whether a file that might also be Scull's own is an ONNX, Caffe, Caffe2 or Hugging Face model.
bool IsForeignModel(const std::string& path);
bool NamesConfig(const std::string& path);
// Whether the path is a model, for a command that takes either a config or a model with --inputs.
bool NamesModel(const std::string& path);
// Loads such a model, with --weights and --ignore-settings. `fed` is as in ImportOptions.
absl::StatusOr<ImportedModel> OpenImport(const std::string& path, ModelUse use,
                                         std::vector<std::string> fed = {});

// Whether the files are just "-".
bool IsStandardInput(const std::vector<NamedFile>& files);
// Tables or images for a model with that preprocessing; null is an error. Takes "csv.KEY=VALUE",
// which overrides how the model's training data was saved.
absl::StatusOr<RawData> OpenRawData(const std::vector<NamedFile>& files, const ModelInfo& model,
                                    const Preprocessing* preprocessing,
                                    const std::vector<std::string>& assignments);

// From --threads, --device, --precision and --allow-changed-columns. A command meets few shapes, so
// each runs as it is.
absl::StatusOr<PredictorOptions> PredictorOptionsOfFlags();

struct ModelAndInputs {
  Predictor predictor;
  RunPrecision precision;
  TensorMap inputs;
};

// Opens a model as OpenModel does, with --threads, --device and --precision, and reads no inputs.
// It reads its text from `text_columns`, if any are given.
absl::StatusOr<ModelAndInputs> OpenPredictor(const std::string& path,
                                             const std::vector<std::string>& text_columns = {});
// Takes "text.column=NAME" or "text.column=FIRST,SECOND" out of the assignments, and gives the
// names.
std::vector<std::string> TakeTextColumns(std::vector<std::string>& assignments);
// Makes the model's preprocessing read its text from these columns, unless there are none.
absl::Status SetTextColumns(const std::vector<std::string>& columns, ModelInfo& model);
// Tells the user if the model does not compute in float32.
void LogPrecision(const ModelAndInputs& opened);

// Whether the inputs will run at once, or as batches of rows.
enum class Feeding : uint8_t { kWhole, kByRows };

// Opens a model with those flags, and reads the tensors that the signature needs; a lone
// array feeds the only input, whatever its name. An imported model is fitted to them where it must
// be.
absl::StatusOr<ModelAndInputs> OpenWithInputs(const std::string& path,
                                              const std::vector<NamedFile>& files, ModelUse use,
                                              const std::string& signature = "",
                                              Feeding feeding = Feeding::kWhole);

// The first `count` training batches, in the order of the job's run.
absl::StatusOr<std::vector<TensorMap>> FirstBatches(const Job& job, int count);

}  // namespace scull

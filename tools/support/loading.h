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

namespace scull {

// The ranks that a launcher started, if any. All but the first then print only errors.
absl::StatusOr<std::shared_ptr<Communicator>> JoinRanks();
// Loads the config with its overrides, --threads, --device and --precision, and logs what was
// inferred.
absl::StatusOr<Job> OpenJob(const Arguments& arguments, JobOptions options = {});

// What a command wants of a model. A net that came without weights has a structure to show or time,
// but no results.
enum class ModelUse : uint8_t { kResults, kStructure };

// An export's folder, or with --weights any file that can be imported.
absl::StatusOr<InferenceModel> OpenModel(const std::string& path,
                                         ModelUse use = ModelUse::kResults);

// Whether a file that might also be Scull's own is an ONNX, Caffe or Caffe2 model.
bool IsForeignModel(const std::string& path);
bool NamesConfig(const std::string& path);
// Whether the path is a model, for a command that takes either a config or a model with --inputs.
bool NamesModel(const std::string& path);
// Loads an ONNX, Caffe or Caffe2 model, with --weights. `fed` is as in ImportOptions.
absl::StatusOr<ImportedModel> OpenImport(const std::string& path, ModelUse use,
                                         std::vector<std::string> fed = {});

// Whether the files are just "-".
bool IsStandardInput(const std::vector<NamedFile>& files);
// Tables or images for a model with that preprocessing; null is an error. Takes "csv.KEY=VALUE",
// which overrides how the model's training data was saved.
absl::StatusOr<RawData> OpenRawData(const std::vector<NamedFile>& files, const ModelInfo& model,
                                    const Preprocessing* preprocessing,
                                    const std::vector<std::string>& assignments);

struct ModelAndInputs {
  Predictor predictor;
  RunPrecision precision;
  TensorMap inputs;
};

// Opens a model as OpenModel does, with --threads, --device and --precision, and reads no inputs.
absl::StatusOr<ModelAndInputs> OpenPredictor(const std::string& path);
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

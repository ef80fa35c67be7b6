// ReadData opens the files of a config's `data` section as datasets. The defaults that depend on
// the data are declared here too, and defined in model/defaults.cc.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/estimator/config/job_options.h"
#include "scull/estimator/config/syntax/node.h"
#include "scull/estimator/run_config.h"
#include "scull/io/data/language/token_rows.h"
#include "scull/io/data/preprocessing.h"
#include "scull/io/formats/imported_model.h"

namespace scull {

struct JobData {
  std::shared_ptr<const Dataset> train;
  std::shared_ptr<const Dataset> held_out;  // May be null.
  // A lone data.eval has no name.
  std::vector<NamedDataset> evals;
  // Only for tables and images.
  std::optional<Preprocessing> preprocessing;
  std::map<std::string, Ints> class_counts;
  std::vector<std::string> columns;  // All that data.train has, used or not.
  CsvOptions saved_as;               // How data.train is saved.
  std::vector<std::string> notes, warnings;
  std::vector<std::string> evaluation_notes;  // Those of `notes` that are about data.eval.
  // Only for a language model's rows of text. The second are those of Job::validation, or null.
  std::shared_ptr<const TokenRows> train_tokens, validation_tokens;
  std::optional<Tokenizer> tokenizer;
};

// Writes what it infers into the config. `imported` is that of model.import, or null. A job
// that `follows_recipe` holds rows of a table or of images out, unless it says otherwise.
absl::StatusOr<JobData> ReadData(ConfigNode& config, const ImportedModel* imported,
                                 const JobOptions& options, bool follows_recipe);

CsvOptions ReadCsvOptions(const ConfigNode& csv);
// Whether the section `data` names tables or images, and not tensors.
absl::StatusOr<bool> TrainsOnRawData(const ConfigNode& data, FileSystem& files);

struct EvalSource {
  std::string name;
  const ConfigNode* files;
};
// A list's items are files, or {name: NAME, path: FILES}.
absl::StatusOr<std::vector<EvalSource>> EvalSourcesOf(const ConfigNode& eval);

// Whether a new job leaves it to Scull how to train. One that names its optimizer, or brings a
// saved program, is trained as it is written.
bool FollowsRecipe(const ConfigNode& config);
// Fills in data.validation for data of that many rows.
void InferHeldOutShare(ConfigNode& config, int64_t rows);
// Fills in the network and the optimizer that a job on a table or images leaves out.
absl::Status InferTraining(ConfigNode& config, JobData& data, const ImportedModel* imported,
                           bool has_adapter);
// Makes this YAML the optimizer. Any options that the job gives, such as a learning rate, stay.
absl::Status SetDefaultOptimizer(const std::string& yaml, ConfigNode& config);
int64_t StepsInEpoch(const ConfigNode& config, const JobData& data);
// The rows that each evaluation during training reads.
int64_t EvaluatedRows(const JobData& data);
// Fills in the length of a run and its intervals, where any job leaves them out.
void InferLength(ConfigNode& config, JobData& data);
// Makes the model with the best `metric` the final one, if there is anything to evaluate on.
void InferBestAsFinal(ConfigNode& config, JobData& data, const std::string& metric);
// Does that for a table or images. Unless the user `gave_length`, the run also ends once it has
// stopped getting better. Call it after InferLength.
void InferStopping(ConfigNode& config, JobData& data, bool gave_length);

}  // namespace scull

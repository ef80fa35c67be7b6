// LoadJob turns a config file into what an Estimator takes: a model function, a RunConfig and
// datasets. docs/reference/config.md describes the file, and context.h how it is read.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/estimator/config/job_options.h"
#include "scull/estimator/run_config.h"
#include "scull/io/data/language/token_rows.h"
#include "scull/io/formats/imported_model.h"

namespace scull {

// To run it: Estimator(job.model, job.run).TrainAndEvaluate(*job.train, *job.validation).
struct Job {
  ModelFunction model;
  // Its description makes training write `resolved` to the model directory.
  RunConfig run;

  std::shared_ptr<const Dataset> train;
  // What training evaluates on: the held-out rows, or else data.eval. Null if there is neither.
  std::shared_ptr<const Dataset> validation;
  // What a finished model is evaluated on: data.eval, or else the held-out rows. Of a list of
  // sets both take the first, and run.eval_sets has them all.
  std::shared_ptr<const Dataset> eval;
  // Whether `eval` is the held-out rows.
  bool eval_is_held_out = false;

  // The config with its overrides, defaults and inferred values, as YAML for the model directory.
  std::string resolved;
  // What was inferred. Show them to the user.
  std::vector<std::string> notes;
  // Those of the notes that are about data.eval, for a caller that only evaluates.
  std::vector<std::string> evaluation_notes;
  // What the importer reports about model.import, if there is one.
  std::optional<ImportReport> import_report;
  // Doubts about the data. Show them too.
  std::vector<std::string> warnings;

  // If a language model trains on rows of text: those rows before packing, and their tokeniser.
  std::shared_ptr<const TokenRows> train_tokens;
  std::optional<Tokenizer> tokenizer;
};

// Reads the config and its data, checks that the model builds, and writes nothing. An error names
// the config's line; it is DataLoss for a damaged file. With no path, the overrides are the whole
// config. If the model directory holds a checkpoint of this job, whatever the config leaves out is
// taken from there, and is not inferred or fitted again.
absl::StatusOr<Job> LoadJob(const std::string& path, const JobOptions& options = {});

// Call this before a model of the job's own run is evaluated on `job.eval`. A validation split is
// drawn from the data as it is now. If that has changed since the newest checkpoint, the split may
// hold rows that the run trained on, and it is refused. Returns a note for the user, or "".
absl::StatusOr<std::string> CheckRowsWereHeldOut(const Job& job);

// Reads the options from overrides of data.csv alone, such as "csv.decimal=,".
absl::StatusOr<CsvOptions> ParseCsvOptions(const std::vector<std::string>& assignments);

}  // namespace scull

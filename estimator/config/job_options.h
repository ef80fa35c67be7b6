// The options of LoadJob are apart from job.h, so that the readers of the sections can use them
// without depending on LoadJob.
#pragma once

#include "scull/estimator/metrics.h"
#include "scull/executor/communicator.h"
#include "scull/framework/file_system.h"
#include "scull/io/data/preprocessing.h"
#include "scull/io/formats/import/import_options.h"
#include "scull/io/inference_model.h"

namespace scull {

struct JobOptions {
  // Each is "key.path=value".
  std::vector<std::string> overrides = {};
  // What the config can name. To add your own, extend these copies.
  Catalogue catalogue = StandardCatalogue();
  MetricTable metrics = StandardMetrics();
  // Not owned; must outlive the job.
  FileSystem* files = &FileSystem::Default();
  // For tables and images, in place of what is fitted to the data: an exported model's.
  std::optional<Preprocessing> preprocessing = {};
  // How that model's training data was saved; see RawDataOptions::trained.
  std::optional<CsvOptions> trained_csv = {};
  // The export that the job is to evaluate, if any. What the config leaves out then follows the
  // defaults that it was trained with. Not owned; needed only while the job is loaded.
  const InferenceModel* evaluated_export = nullptr;
  // LoadJob sets this itself; see RawDataOptions::continues_old_run.
  bool continues_old_run = false;
  // Makes Job::resolved a config to edit, with comments. No checkpoint is consulted.
  bool writes_template = false;
  // If set, all of these ranks must call LoadJob, and only rank 0 reads the model directory.
  std::shared_ptr<Communicator> ranks = {};
  // These two are as in ImportOptions.
  Architectures architectures = {};
  std::function<void(const HubProgress&)> on_download = {};
};

}  // namespace scull

// Each checkpoint of a job holds a record of that job, and these functions write it and resume from
// it.
//
// A job leaves much to be inferred, and a later release may infer it differently. So the record
// keeps the result. If a job's explicit settings equal those in the record, it takes every inferred
// value from the record too.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scull/estimator/config/record/fixed_part.h"
#include "scull/io/data/preprocessing.h"

namespace scull {

struct StoredRun {
  // The settings that the user gave explicitly, as ExplicitPart gives them.
  Settings explicit_settings;
  // The FixedPart of the config with all that was inferred.
  ConfigNode resolved;
  // The values that were inferred for changeable keys, such as the number of epochs.
  ConfigNode inferred_changeable;
  std::optional<Preprocessing> preprocessing;
  // The checksums of the files that it named, and of the names of its table's columns.
  Settings files;
  // The above as the checkpoint holds it. Empty if it was migrated from a config.yaml.
  std::map<std::string, std::string> record;
  // What a migration has found to differ from the present job, outside the settings.
  std::vector<std::string> other_changes;
  // False if nothing but the checkpoint was left to migrate. The settings are then the present
  // job's, and only the checkpoint's fingerprint can show that the model is the same.
  bool knows_settings = true;
};

// False for the record of a run that was described in C++.
bool IsRecordOfJob(const std::map<std::string, std::string>& record);
absl::StatusOr<StoredRun> ParseRecord(std::map<std::string, std::string> record);

// The settings in which `config` departs from the stored run: those to which it gives another value
// than the run had, and those that it leaves out although the run gave them explicitly.
struct Edits {
  Settings before, now;
};
Edits EditsSince(const StoredRun& run, const ConfigNode& config);

// `config` with all that it leaves out taken from the stored run. No value if an edit changes the
// model or the meaning of the data, since nothing that was inferred from them holds then.
absl::StatusOr<std::optional<ConfigNode>> Continued(const StoredRun& run, const ConfigNode& config);

// The record of a job. `config` is as the user gave it, and `resolved` as it will run. If the job
// continues a stored run with no edit, `unedited` is that run, and its explicit settings are kept.
std::map<std::string, std::string> RecordOf(const ConfigNode& config, const ConfigNode& resolved,
                                            const std::optional<Preprocessing>& preprocessing,
                                            const Settings& files, const StoredRun* unedited);
// What a resumed run must share with such a record.
absl::StatusOr<Settings> SettingsOfRecord(const std::map<std::string, std::string>& record);

}  // namespace scull

// A run's identity is what makes it the run that it is: its settings and the content of its data.
// Each checkpoint stores the identity. A run continues from a checkpoint only if the two are the
// same, or if its config allows a change. docs/reference/runs.md lists what counts.
//
// The identity is a map from the name of a setting, as a user sees it in an error, to a text. Its
// entries come from three places:
//
//   the model     RunDescription::settings or, if that is empty, checksums of what the programs
//                 compute (program_description.h)
//   the settings  those that run_config.h declares with `is_identity`, and the warm start
//   the data      its fingerprint, and its first rows where that covers too little (first_rows.h)
//
// Stored checkpoints hold these names and texts, so changing one would keep their runs from
// resuming.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "scull/estimator/identity/first_rows.h"
#include "scull/estimator/run_config.h"

namespace scull {

// The text that a checkpoint holds beside its tensors.
using CheckpointState = std::map<std::string, std::string>;

// The arguments of Of must outlive it.
class RunIdentity {
 public:
  // `trainer` must still be at step 0. `data` is the fingerprint of `train`.
  static absl::StatusOr<RunIdentity> Of(const ModelFunction& model, const Trainer& trainer,
                                        const RunConfig& config, const Dataset& train,
                                        const DataFingerprint& data);

  // Makes this the continuation of a checkpoint's run, and returns a phrase for each difference.
  absl::StatusOr<std::vector<std::string>> Continue(const CheckpointState& stored);
  // Call it for each batch that was trained on, with the position that the batch started at.
  void Trained(const Batch& batch, int64_t start);
  void AddTo(CheckpointState& state) const;

  // Names the run from step 0 on, through any change that was allowed. It is empty if the run was
  // begun by a Trainer, or by a release that stored no identity.
  const std::string& id() const { return id_; }

 private:
  RunIdentity(const Trainer& trainer, const RunConfig& config, const Dataset& train)
      : trainer_(&trainer), config_(&config), train_(&train) {}

  absl::Status DescribeModel(const ModelFunction& model);
  std::vector<std::string> ChangesSinceUnidentified(const CheckpointState& stored) const;
  absl::StatusOr<bool> HasOtherFirstRows(const CheckpointState& stored);

  const Trainer* trainer_;
  const RunConfig* config_;
  const Dataset* train_;
  std::map<std::string, std::string> settings_;
  std::string id_;
  std::optional<FirstRows> first_rows_;  // Only where the data's fingerprint is not complete.
};

// How the model of `predict` differs from the one that a checkpoint's weights belong to. How it
// was trained, and on what, does not count.
std::vector<std::string> ModelChanges(const CheckpointState& stored, const RunConfig& config,
                                      const Program& predict);

// Empty if the checkpoint has no such setting.
std::string SettingIn(const CheckpointState& stored, const std::string& name);
// False if the checkpoint shows that its run had other training rows.
absl::StatusOr<bool> WasTrainedOn(const CheckpointState& stored, const Dataset& train);

// The RunDescription::record that a checkpoint holds; empty if it has none.
std::map<std::string, std::string> RecordIn(const CheckpointState& stored);
// False for a checkpoint of a Trainer, or of a release that stored no identity.
bool HasIdentity(const CheckpointState& stored);

// "name: before, now after" for each setting that differs, or just its name if it is a checksum.
std::vector<std::string> ChangedSettings(const std::map<std::string, std::string>& before,
                                         const std::map<std::string, std::string>& now);
// The value of a setting that is compared but not shown.
std::string AsChecksum(const std::string& checksum);
// The changes in a few lines, each of which starts with a line break.
std::string ListOfChanges(const std::vector<std::string>& changes);

// A checksum of the model's preprocessing; "" if it has none.
std::string PreprocessingOf(const ModelInfo& info);

// How the run reads its training data.
BatchOptions TrainingBatches(const RunConfig& config);

}  // namespace scull

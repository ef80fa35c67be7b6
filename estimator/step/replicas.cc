#include "scull/estimator/step/replicas.h"

#include <algorithm>

#include "scull/estimator/identity/run_identity.h"
#include "scull/estimator/loop/model_directory.h"
#include "scull/estimator/settings/declared_settings.h"
#include "scull/framework/op_def.h"

namespace scull {
namespace {

// The first rank whose value is not rank 0's, or 0.
absl::StatusOr<int64_t> FirstToDiffer(const Team& team, size_t hash) {
  SCULL_ASSIGN_OR_RETURN(const Ints all, team.Gather(static_cast<int64_t>(hash)));
  const auto other = std::ranges::find_if(all, [&](int64_t value) { return value != all[0]; });
  return other == all.end() ? 0 : other - all.begin();
}

}  // namespace

absl::Status CheckSame(const Team& team, const char* aspect, const std::string& text) {
  SCULL_ASSIGN_OR_RETURN(const int64_t rank, FirstToDiffer(team, std::hash<std::string>()(text)));
  return rank == 0 ? absl::OkStatus()
                   : InvalidArgument("rank ", rank, " differs from rank 0 in its ", aspect);
}

absl::Status CheckSameJob(const Team& team, const Trainer& trainer, const RunConfig& config,
                          const std::string& data) {
  if (team.size() == 1) return {};
  const std::pair<const char*, std::string> aspects[] = {
      {"data", Text(data, PreprocessingOf(config.model_info))},
      {"settings", SettingsThatRanksShare(config)},
      {"model", Text(trainer.program(Mode::kTrain).fingerprint(), " ",
                     trainer.program(Mode::kEval).fingerprint())}};
  for (const auto& [aspect, text] : aspects) SCULL_RETURN_IF_ERROR(CheckSame(team, aspect, text));
  return {};
}

absl::Status FollowLeader(const Team& team, const RunConfig& config, Trainer& trainer) {
  if (team.size() == 1) return {};
  absl::StatusOr<Checkpoint> state = trainer.ToCheckpoint();
  SCULL_RETURN_IF_ERROR(team.Together(state.status()));
  const Program& train = trainer.program(Mode::kTrain);
  TensorMap statistics;
  for (const OpDesc& op : train.ops()) {
    if (op.role == Role::kForward && train.registry().Find(op.type)->writes_state())
      statistics[op.outputs[0]] = state->tensors.at(op.outputs[0]);
  }
  size_t hash = 0;
  for (const auto& [name, tensor] : state->tensors) {
    const std::string_view bytes(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
    if (train.FindVar(name)->trainable) hash = 31 * hash + std::hash<std::string_view>()(bytes);
  }
  SCULL_ASSIGN_OR_RETURN(const int64_t rank, FirstToDiffer(team, hash));
  if (rank > 0) {
    Warn(config,
         Text("the weights of rank ", rank, " had drifted from rank 0's, and are set to them"));
    statistics = state->tensors;
  }
  SCULL_RETURN_IF_ERROR(team.Share(statistics));
  for (const auto& [name, value] : statistics) state->tensors[name] = value;
  return team.Together(team.is_leader() ? absl::OkStatus() : trainer.Restore(*state));
}

}  // namespace scull

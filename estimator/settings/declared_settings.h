// These functions list the settings that run_config.h declares with SCULL_SETTING, and do all that
// follows from those declarations outside a config. estimator/config makes its keys from the same
// list.
//
// A RunSetting can write to its config, so the functions that only read one take a copy.
#pragma once

#include "scull/estimator/run_config.h"

namespace scull {

// The settings of `config` and then of `config.best`, in the order of their declarations.
std::vector<RunSetting> DeclaredSettings(RunConfig& config);
// The same list, for a RunConfig that has all its defaults.
const std::vector<RunSetting>& DefaultSettings();

// The value as a config and a checkpoint spell it; "" for an optional one that is not set.
std::string ValueText(const RunSetting& setting);

// Refuses a value outside its range, and settings that contradict each other, before anything is
// built for training. `evaluates` says whether the run has evaluation data.
absl::Status CheckRunConfig(RunConfig config, bool evaluates);

// Adds the settings that are part of a run's identity. Each goes under its config key if `identity`
// already has that, so that a change is listed only once, and otherwise under its name.
void AddIdentitySettings(RunConfig config, std::map<std::string, std::string>& identity);
// Whether the setting with this config key is part of a run's identity.
bool IsIdentityKey(const std::string& key);

// The values that all ranks must have in common, as one text to compare.
std::string SettingsThatRanksShare(RunConfig config);

}  // namespace scull

// Finds plug-ins by name, loads them and checks their tables. devices.h says what a name may be.
// All of these functions are thread-safe.
#pragma once

#include <string>
#include <vector>

#include "scull/executor/chip/scull_chip.h"
#include "scull/framework/status.h"

namespace scull {

// Whether `plugin` is the path of a shared library, as opposed to a name.
bool IsPluginPath(const std::string& plugin);
// One plug-in always gives the same pointer, and is never unloaded.
absl::StatusOr<const ScullChip*> FindPlugin(const std::string& plugin);
// Registers a copy of `table` under a name that is not yet taken.
absl::Status AddPlugin(const std::string& name, const ScullChip* table);
// The plug-ins that are registered or lie in the folders, in alphabetical order.
std::vector<std::string> PluginNames();

}  // namespace scull

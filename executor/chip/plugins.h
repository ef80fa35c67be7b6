// Finds plug-ins, loads them and checks their tables. Thread-safe.
#pragma once

#include <string>
#include <vector>

#include "scull/executor/chip/scull_chip.h"
#include "scull/framework/status.h"

namespace scull {

// devices.h says what `plugin` may be.
bool IsPluginPath(const std::string& plugin);
// One plug-in always gives the same pointer, and is never unloaded.
absl::StatusOr<const ScullChip*> FindPlugin(const std::string& plugin);
absl::Status AddPlugin(const std::string& name, const ScullChip* table);
// Those that are registered or lie in the folders, in alphabetical order.
std::vector<std::string> PluginNames();

}  // namespace scull

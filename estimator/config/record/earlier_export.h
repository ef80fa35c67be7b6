// A job that leaves out its network can evaluate an export whose model directory is gone. It must
// then build the network that was the default when the export was made. The exports of release
// 0.1.0, such as that of tests/tools/stored/stopped_table, hold a different default network.
#pragma once

#include "scull/estimator/config/syntax/node.h"
#include "scull/io/inference_model.h"

namespace scull {

// Writes release 0.1.0's default table network into `config`, if that is what `model` holds and the
// config names no model.
absl::Status SpellOutEarlierNetwork(const InferenceModel& model, ConfigNode& config);

}  // namespace scull

// Some losses and metrics need the data in a particular form: rows in groups, or texts apart.
#pragma once

#include <string>

#include "scull/estimator/config/syntax/node.h"

namespace scull {

// Each takes a type from the catalogue, in lower case.
bool IsRankingLoss(const std::string& type);
// It reads the embeddings of a row's texts, as [batch, texts, width].
bool IsEmbeddingLoss(const std::string& type);
// A loss or a metric that compares its output with itself.
bool NeedsNoTarget(const std::string& type);

// Whether the job's loss, or any in its list, is of such a type.
bool HasLoss(const ConfigNode& config, bool (*is_wanted)(const std::string& type));
// Whether a loss or a metric compares the rows of each group.
bool RanksRows(const ConfigNode& config);

}  // namespace scull

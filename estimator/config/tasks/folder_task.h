// A job on a Hugging Face model need not say what its task is, nor whether the folder's head stays.
// These functions work that out from the data, and write it into the config. Call them in order.
#pragma once

#include "scull/estimator/config/context.h"
#include "scull/estimator/config/data/column_context.h"

namespace scull {

// Whether the section `model` leaves the head to the architecture. It may still give the number of
// classes and the dropout, but it builds no head of its own.
bool UsesOwnHead(const ConfigNode& model);

// Before a table is fitted: which columns are the texts, whether their words have labels, and
// whether the job ranks or embeds them. The labels of words are found for any import of text.
absl::Status InferTextTask(ColumnContext& context);

// After the fit: model.task, and either model.keep_head or model.head.classes.
absl::Status SettleFolderHead(ColumnContext& context, const Preprocessing& preprocessing);

// The section `model`, with the head that was settled. For tensors, it settles that first.
absl::StatusOr<Network> ReadFolderImport(ConfigNode& section, ConfigContext& context);

}  // namespace scull

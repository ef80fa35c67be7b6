// The keys model.lora and model.weight_bits, with which a job trains a little beside a model that
// stays as it is.
#pragma once

#include <optional>

#include "scull/estimator/config/syntax/node.h"
#include "scull/io/formats/imported_model.h"

namespace scull {

// Adds what the two keys mean for the import. `section` is `model`, here and below.
absl::Status AddFrozenBase(const ConfigNode& section, ImportOptions& options);

// The adapter that the job trains, if any: that of model.lora, or else the one that an imported
// PEFT folder brings. Fills in the defaults of model.lora. `imported` may be null.
absl::StatusOr<std::optional<LoraOptions>> ReadLora(ConfigNode& section,
                                                    const ImportedModel* imported);

// As Lora, but with no options it does nothing.
Builder::Guard LoraIfAny(const Builder& builder, const std::optional<LoraOptions>& options);

}  // namespace scull

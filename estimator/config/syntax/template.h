// `scull init` prints a template: a resolved config for people to edit, with its defaults spelled
// out and comments on its keys.
#pragma once

#include <optional>
#include <string>

#include "scull/estimator/config/syntax/node.h"
#include "scull/io/data/preprocessing.h"

namespace scull {

// `preprocessing` has no value for a job on tensors.
std::string ToTemplate(ConfigNode config, const std::optional<Preprocessing>& preprocessing);

}  // namespace scull

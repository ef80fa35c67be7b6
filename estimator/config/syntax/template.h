// A resolved config as a file for people to edit.
#pragma once

#include <string>

#include "scull/estimator/config/syntax/node.h"
#include "scull/io/data/preprocessing.h"

namespace scull {

// With a comment on each key. `preprocessing` may be null.
std::string ToTemplate(ConfigNode config, const Preprocessing* preprocessing);

}  // namespace scull

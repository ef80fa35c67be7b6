// PEFT names a weight after its module in transformers. That is the name under which a model's
// folder stores the weight, except in the families whose modules transformers 5 has renamed.
#pragma once

#include <string>

namespace scull {

// `model_type` is config.json's, and the names are of weights.
std::string ModuleName(const std::string& model_type, const std::string& stored_name);
// It also takes a name that is the stored one already, as those of transformers 4 are.
std::string StoredName(const std::string& model_type, const std::string& module_name);

}  // namespace scull

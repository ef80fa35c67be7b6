// Lists the keys that a config may have, for a tool that completes or explains them.
#pragma once

#include <string>
#include <vector>

namespace scull {

// The keys of a section, such as "data.image", or the sections if `section` is "". Each is a whole
// path, which ends in "." if it has keys of its own and otherwise in "=". The result is empty for a
// section that the schema does not know. It is defined with the schema, in syntax/schema.cc.
std::vector<std::string> ConfigKeysIn(const std::string& section);

// The whole paths of the sections' keys that have this name, such as "run.epochs" for "epochs".
std::vector<std::string> ConfigKeysNamed(const std::string& name);

}  // namespace scull

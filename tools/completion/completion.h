// What the Tab key offers on a command line of `scull`. The scripts in this folder ask the command
// for it, as `scull --complete WORD...`, so they know no names that could go out of date.
#pragma once

#include <string>
#include <vector>

#include "scull/tools/commands/command.h"

namespace scull {

// `words` are those after "scull", up to the one that is being typed, which may be empty. Returns
// the commands, flags or config keys that begin with that word. One that ends in "=" or "." is to
// be continued, with no space after it. If there are none, the shell offers files.
std::vector<std::string> Completions(const std::vector<Command>& commands,
                                     const std::vector<std::string>& words);

}  // namespace scull

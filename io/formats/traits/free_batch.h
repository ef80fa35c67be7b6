// Checks that a net which was written for one batch size means the same for any. The rules have to
// guess which sizes in the file stand for the batch, and this catches a wrong guess.
#pragma once

#include <map>
#include <string>

#include "scull/io/formats/import/translation.h"

namespace scull {

// Runs the net on made-up rows, once as a whole with the symbol in `file_batch` free and once in
// pieces of the file's size, and compares `wanted`. The error names the first node that differs.
absl::Status CheckBatchIsFree(const SettledNet& model, const std::map<std::string, Type>& inputs,
                              const SymbolValues& file_batch, const Strings& wanted);

}  // namespace scull

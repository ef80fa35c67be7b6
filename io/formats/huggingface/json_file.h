// Reads the small JSON files of a Hugging Face folder.
#pragma once

#include <string>

#include "nlohmann/json.hpp"
#include "scull/framework/status.h"

namespace scull {

// DataLoss, with the file's `name` and the place of the fault, unless the text is JSON. The NaN and
// Infinity that Python writes are not.
absl::StatusOr<nlohmann::json> ParseJsonFile(const std::string& text, const std::string& name);

// The text has the layout that transformers gives its JSON files.
inline std::string FileText(const nlohmann::json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace scull

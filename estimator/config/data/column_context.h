// What each step in settling the columns of a job reads and writes.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/config/job_options.h"
#include "scull/estimator/config/syntax/node.h"
#include "scull/io/data/fit.h"
#include "scull/io/formats/imported_model.h"

namespace scull {

// A job whose preprocessing is being fitted.
struct ColumnContext {
  // Writes an inferred value into the config, and tells the user.
  void Infer(ConfigNode& node, const std::string& value, const std::string& reason) {
    node.Set(value);
    notes.push_back(Text(node.path, ": ", value, " (", reason, ")"));
  }

  // Whether the job starts from weights that were learned on data of some particular form.
  bool is_pretrained() const { return imported != nullptr && imported->IsPretrained(); }
  bool has_stem() const { return !config["model"]["stem"].is_null(); }

  ConfigNode& config;
  const RawData& rows;
  const ImportedModel* imported;  // Null without model.import.
  const JobOptions& options;
  std::vector<std::string> notes;
};

}  // namespace scull

// The default network for a table, and how it is trained. Each value was chosen with
// `./dev bench tables`, and depends only on the table's sizes and on the kind of its label.
#pragma once

#include <cstdint>
#include <string>

namespace scull {

struct TableTask {
  int64_t rows = 0;            // For training.
  int64_t ranked_numbers = 0;  // The width of kRanksField; 0 if there is no such field.
  int64_t outputs = 0;
  // Classes carry more noise than numbers do, and so get more regularisation.
  bool predicts_classes = false;
};

// These two give a config's YAML. The layers need model.average_members.
std::string TableLayers(const TableTask& task);
std::string TableOptimizer(const TableTask& task, int64_t steps_in_epoch);

int64_t TableBatchSize(const TableTask& task);
// The longest that a run lasts; it may stop sooner.
int64_t TableEpochs(const TableTask& task);

}  // namespace scull

// An ImportReport says what the importer made of a file: how each weight is used, and what was
// rewritten. `scull inspect` and the training log show it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/framework/types/type.h"

namespace scull {

struct ImportedWeight {
  enum class Use : uint8_t { kTrainable, kFrozen, kStatistic, kConstant, kQuantized };

  std::string name;
  // A second name, made from that of its first reader, such as "layer1.0.conv1.weight". Exporters
  // often lose the real one.
  std::string alias;
  // No value until the model is built, in a net that comes without weights.
  std::optional<Type> type;
  Use use = Use::kConstant;
  // The nodes that share it, if it is learned and there are several.
  std::vector<std::string> tied;
  // The weight that the file stores in its place, if it is a copy of one.
  std::string copy_of;
};

// "trainable", "frozen", "statistic", "constant" or "quantised".
std::string ToString(ImportedWeight::Use use);

struct ImportReport {
  std::string format;  // "ONNX", "Caffe", "Caffe2" or "Hugging Face".
  // The floats and the quantised weights, in the order that they are read.
  std::vector<ImportedWeight> weights;
  // What was rewritten or left out.
  std::vector<std::string> notes;
  // The trainable and frozen weights, statistics apart, as ImportOptions::parameters takes them.
  std::vector<std::string> parameters;
  // Whether the file stores most of the weights' elements as bfloat16.
  bool is_stored_in_bfloat16 = false;
};

// The report as a few lines of text: the counts, the ties and the notes.
std::vector<std::string> Summary(const ImportReport& report);

// How many names a line of the report lists before "and N more".
inline constexpr size_t kNamesInReport = 3;

}  // namespace scull

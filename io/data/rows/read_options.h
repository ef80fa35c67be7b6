// These options say how RawData::Open (raw_data.h) reads its files. docs/reference/formats.md
// describes them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scull/framework/file_system.h"

namespace scull {

// What is left empty is worked out from each file.
struct CsvOptions {
  std::string delimiter = {};       // One character.
  std::string decimal = {};         // "." or ",".
  std::string encoding = {};        // A name that iconv knows. A byte-order mark overrules it.
  int64_t header_line = 0;          // From 1.
  std::optional<bool> quotes = {};  // If false, a quotation mark is an ordinary character.
  // The columns' names, for a file that has no header. With `header_line`, they replace that
  // line's.
  std::vector<std::string> header = {};
  std::string sheet = {};  // The name of a workbook's sheet.
};

struct RawDataOptions {
  CsvOptions csv = {};
  // A column that the data should have, which tells its header from any title above it.
  std::string known_column = {};
  // Not owned; must outlive the data and all that is made from it.
  FileSystem* files = &FileSystem::Default();
  // How the model's training data was saved, if the data is for a model that exists. It fills in
  // what `csv` leaves empty, except where a file is plainly saved in another way.
  std::optional<CsvOptions> trained = {};
  // The columns among `trained->header` that a file may lack, which are the labels.
  std::vector<std::string> optional_columns = {};
  // Gives the rows, and the blocks that decide their shuffled order, that release 0.1.0 gave. This
  // is only for resuming from that release's checkpoints, which hold no CsvOptions.
  // tests/tools/stored/stopped_long_table is such a checkpoint.
  bool continues_old_run = false;
  // In JSON Lines, a list or an object is one cell of JSON, and is not spread over columns. Its
  // column's name ends in kNestedSuffix, which tells it from a string that looks the same.
  bool keeps_nested_values = false;
};

inline constexpr char kNestedSuffix[] = "[]";

// An export's metadata and a run's record hold the training data's CsvOptions under this key.
inline constexpr char kSavedAsKey[] = "scull.csv";

std::string ToJson(const CsvOptions& options);
// The options under kSavedAsKey. The exports and checkpoints of release 0.1.0 have none. That
// release read each file that was not Unicode as Windows-1252, so they get that encoding.
absl::StatusOr<CsvOptions> StoredCsvOptions(const std::map<std::string, std::string>& entries);

}  // namespace scull

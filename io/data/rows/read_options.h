// These options say how RawData::Open (raw_data.h) reads its files.
#pragma once

#include <string>

#include "scull/framework/file_system.h"

namespace scull {

// What is left empty is worked out from each file.
struct CsvOptions {
  std::string delimiter;    // One character.
  std::string decimal;      // "." or ",".
  std::string encoding;     // A name that iconv knows. A byte-order mark overrules it.
  int64_t header_line = 0;  // From 1.
  bool quotes = true;       // If false, a quotation mark is an ordinary character.
};

struct RawDataOptions {
  CsvOptions csv;
  // A column that the data should have, which tells its header from any title above it.
  std::string known_column;
  // Not owned; must outlive the data and all that is made from it.
  FileSystem* files = &FileSystem::Default();
};

}  // namespace scull

// The rows of a forecast's table as numbers. Each row is encoded once, and windows are copied from
// the result, so memory does not grow with the length of a window.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "scull/io/data/preprocessing.h"

namespace scull {

// The most memory that the encoded rows of one dataset may take.
inline constexpr int64_t kMaxForecastBytes = int64_t{4} << 30;

// The preprocessing that encodes single rows for this forecast. Its features are those of
// `preprocessing`, the known columns, and the label, which fills kHistoryField.
Preprocessing PreprocessingOfRows(const Preprocessing& preprocessing);

class EncodedRows {
 public:
  struct Values {
    size_t row_bytes() const;
    const std::byte* Row(int64_t row) const { return bytes.data() + row * row_bytes(); }
    // For a float32 field.
    float At(int64_t row, size_t place) const;

    Field field;
    std::vector<std::byte> bytes;
  };

  // Adds the rows of a dataset from an Encoder of PreprocessingOfRows.
  absl::Status Append(const Dataset& rows);

  int64_t size() const { return size_; }
  const std::map<std::string, Values>& by_field() const { return by_field_; }
  const Values& labels() const { return by_field_.at(kHistoryField); }

 private:
  std::map<std::string, Values> by_field_;
  int64_t size_ = 0;
};

// The place in kNumbersField of each of these features, which are among `features`.
std::vector<size_t> PlacesAmongNumbers(const std::vector<const Column*>& columns,
                                       const std::vector<Column>& features);

}  // namespace scull

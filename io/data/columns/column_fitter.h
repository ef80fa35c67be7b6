// What a ColumnKind is given, and what it gives back, when one column is inferred and fitted.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/io/data/columns/column_kind.h"
#include "scull/io/data/columns/column_profile.h"
#include "scull/io/data/rows/column_reader.h"

namespace scull {

// What all columns of one fit share.
struct TableSetup {
  RawData data;
  size_t column_count = 0;  // Of features and labels.
  // These are as in FitOptions.
  bool is_plain = false;
  std::optional<ColumnType> label_type;
  ImageOptions image;
};

struct ColumnSetup {
  bool is_label() const { return role == ColumnRole::kLabel; }
  // The config's key for this column, for messages.
  std::string Key() const { return Text("data.columns.", name); }
  // Column::known_share for a type to which no cell is unknown.
  double FilledShare() const {
    if (table->is_plain) return 0;
    return static_cast<double>(profile.filled) / static_cast<double>(table->data.row_count());
  }

  const TableSetup* table = nullptr;
  std::string name;
  ColumnRole role = ColumnRole::kFeature;
  ColumnOptions options;
  bool is_listed = false;  // Whether the user gave `options`.
  // Of all rows, held out or not.
  ColumnProfile profile;
};

// Sees a column's cell in each training row, and gathers what its type needs. This base class is
// the fitter of a type that needs nothing.
class ColumnFitter {
 public:
  virtual ~ColumnFitter() = default;

  virtual absl::Status Add(const RowView&, size_t /*cell*/) { return {}; }
  // Completes the column. A note says what was guessed, and completes "using ...".
  virtual absl::Status Finish(std::vector<std::string>& /*notes*/) { return {}; }
};

}  // namespace scull

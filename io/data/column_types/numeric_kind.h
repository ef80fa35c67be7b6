// Numbers and dates both become places of kNumbersField. These classes hold what the two types
// share, which is all but how a cell is read.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/columns/column_fitter.h"
#include "scull/io/data/numbers/number_sample.h"

namespace scull {

class NumericKind : public ColumnKind {
 public:
  std::string CommonField(size_t, bool) const override { return kNumbersField; }
  bool LacksLabel(const Column& label, std::string_view cell) const override;
  std::unique_ptr<ColumnFitter> NewFitter(const ColumnSetup& setup, Column& column) const override;
  std::vector<StoredMember> Members(Column& column) const override;
  void Migrate(Column& column) const override;
  absl::StatusOr<std::unique_ptr<ColumnEncoder>> NewEncoder(const Column& column,
                                                            ColumnRole role) const override;
  Var Prepared(const Var& raw, const FieldColumns& columns, ColumnRole role) const override;
  int64_t Width(const Column& column) const override;
  Vars FeatureParts(const Var& raw, const Var& prepared,
                    const FieldColumns& columns) const override;
  Var Restored(const Var& prediction, const FieldColumns& columns) const override;

  // The names of the values that a cell has. Every column uses the first.
  virtual std::vector<std::string> Parts() const = 0;
  // Fills `parts` with those values, or with NaN if the cell is empty.
  virtual absl::Status Read(const Column& column, const RowView& row, size_t cell,
                            std::span<double> parts) const = 0;
  // Whether a feature also uses this later part. `samples` has one for each part.
  virtual bool Uses(size_t /*part*/, std::span<const NumberSample> /*samples*/) const {
    return false;
  }

 protected:
  // Adds the column's repeated words to those that count as empty.
  static void AddMissingWords(const ColumnSetup& setup, Column& column);
  // Whether a cell that could not be read says that it has no value.
  static bool SaysEmpty(std::string_view cell);
  // The end of Describe's phrase, about empty cells.
  static std::string DescribeEmptyCells(const Column& column);
};

}  // namespace scull

#include "scull/io/data/column_types/numeric_kind.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "scull/io/data/columns/spellings.h"
#include "scull/io/data/numbers/transforms.h"
#include "scull/io/data/rows/summary_rows.h"
#include "scull/operators/tensor/indexing.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

class NumericFitter final : public ColumnFitter {
 public:
  NumericFitter(const NumericKind& kind, const ColumnSetup& setup, Column& column)
      : kind_(kind),
        setup_(setup),
        column_(column),
        parts_(kind.Parts().size()),
        samples_(parts_.size(), NumberSample(setup.table->column_count)) {}

  absl::Status Add(const RowView& row, size_t cell) override {
    SCULL_RETURN_IF_ERROR(kind_.Read(column_, row, cell, parts_));
    ++rows_;
    if (std::isnan(parts_[0])) {
      if (!IsMissing(row.cells[cell])) words_.Add(Quoted(Trimmed(row.cells[cell])));
      return {};
    }
    for (size_t part = 0; part < parts_.size(); ++part) samples_[part].Add(parts_[part]);
    return {};
  }

  absl::Status Finish(std::vector<std::string>& notes) override {
    const NumberSample& first = samples_[0];
    column_.mean = first.mean();
    column_.deviation = first.Deviation();
    column_.was_missing = first.count() < rows_;
    if (!words_.counts.empty()) {
      notes.push_back(Text(NameList(NamesOf(words_.counts)), " as empty in the column ",
                           Quoted(column_.name), " (", TotalOf(words_.counts), " of ", rows_,
                           " training rows)"));
    }
    if (setup_.table->is_plain) {
      kind_.Migrate(column_);
    } else if (setup_.is_label()) {
      column_.values = {first.Standardised()};
    } else {
      column_.known_share = static_cast<double>(first.count()) / static_cast<double>(rows_);
      const std::vector<std::string> names = kind_.Parts();
      for (size_t part = 0; part < names.size(); ++part) {
        if (part > 0 && !kind_.Uses(part, samples_)) continue;
        column_.values.push_back(samples_[part].Robust());
        column_.values.back().part = names[part];
      }
    }
    return {};
  }

 private:
  const NumericKind& kind_;
  const ColumnSetup& setup_;
  Column& column_;
  std::vector<double> parts_;  // Of the latest cell.
  std::vector<NumberSample> samples_;
  int64_t rows_ = 0;
  Tally words_;  // The cells that were taken as empty, although they are not the usual NA.
};

class NumericEncoder final : public ColumnEncoder {
 public:
  // `parts` has the place in kind.Parts() of each of the column's values.
  NumericEncoder(const NumericKind& kind, const Column& column, ColumnRole role, Ints parts)
      : ColumnEncoder(column),
        kind_(kind),
        part_count_(kind.Parts().size()),
        parts_(std::move(parts)),
        row_dims_(role == ColumnRole::kLabel ? Ints() : Ints{std::ssize(parts_)}) {}

  std::vector<Field> Fields() const override {
    return {{column().field, DType::kFloat32, row_dims_}};
  }

  absl::StatusOr<std::vector<Tensor>> Encode(const EncodingJob& job, size_t cell) const override {
    constexpr double kLargest = std::numeric_limits<float>::max();
    std::vector<double> read(part_count_);
    std::vector<float> numbers;
    for (const RowView& row : job.rows) {
      SCULL_RETURN_IF_ERROR(kind_.Read(column(), row, cell, read));
      for (size_t i = 0; i < parts_.size(); ++i) {
        const double centred = read[parts_[i]] - column().values[i].origin;
        numbers.push_back(static_cast<float>(std::clamp(centred, -kLargest, kLargest)));
      }
    }
    Ints dims = row_dims_;
    dims.insert(dims.begin(), std::ssize(job.rows));
    return OneTensor(dims, numbers);
  }

  absl::StatusOr<CellState> Check(const RowView& row, size_t cell) const override {
    std::vector<double> read(part_count_);
    SCULL_RETURN_IF_ERROR(kind_.Read(column(), row, cell, read));
    return std::isnan(read[0]) ? CellState::kEmpty : CellState::kKnown;
  }

 private:
  const NumericKind& kind_;
  size_t part_count_;
  Ints parts_;
  Ints row_dims_;
};

std::vector<const NumberValue*> ValuesOf(const FieldColumns& columns) {
  std::vector<const NumberValue*> values;
  for (const Column* column : columns) {
    for (const NumberValue& value : column->values) values.push_back(&value);
  }
  return values;
}

// For each place, what fills an empty cell of a feature that keeps its units. That is the mean,
// and for the calendar parts of a date 0.
Var FillsFor(const Var& like, const FieldColumns& columns) {
  std::vector<float> fills;
  for (const Column* column : columns) {
    fills.push_back(static_cast<float>(column->mean - column->values[0].origin));
    fills.resize(fills.size() + column->values.size() - 1);
  }
  return ListConstant(like.builder(), fills, like.dtype());
}

}  // namespace

void NumericKind::AddMissingWords(const ColumnSetup& setup, Column& column) {
  for (const auto& [word, count] : setup.profile.MissingWords()) {
    if (!SaysNoValue(word)) column.missing.push_back(word);
  }
}

// A summary row is predicted like any other, and its name may stand in a column of years or dates.
bool NumericKind::SaysEmpty(std::string_view cell) {
  return IsMissing(cell) || SaysNoValue(SpellingOf(cell)) || NamesSummary(cell);
}

std::string NumericKind::DescribeEmptyCells(const Column& column) {
  return Text(column.was_missing ? ", sometimes empty" : "",
              column.missing.empty() ? "" : Text(" (", NameList(column.missing), " means empty)"));
}

bool NumericKind::LacksLabel(const Column& label, std::string_view cell) const {
  return IsAmong(label.missing, cell) ||
         (!ParseNumber(cell, DecimalMark::kPoint) && SaysEmpty(cell));
}

std::unique_ptr<ColumnFitter> NumericKind::NewFitter(const ColumnSetup& setup,
                                                     Column& column) const {
  return std::make_unique<NumericFitter>(*this, setup, column);
}

std::vector<StoredMember> NumericKind::Members(Column& column) const {
  return {{"mean", &column.mean},
          {"deviation", &column.deviation},
          {"was_missing", &column.was_missing},
          {"standardised", &column.standardised, 2},
          {"values", &column.values, 3}};
}

void NumericKind::Migrate(Column& column) const {
  column.values = {{.part = Parts()[0]}};
  if (column.standardised)
    column.values[0].transforms = {{kStandardiseTransform, column.mean, column.deviation}};
}

absl::StatusOr<std::unique_ptr<ColumnEncoder>> NumericKind::NewEncoder(const Column& column,
                                                                       ColumnRole role) const {
  const std::vector<std::string> names = Parts();
  SCULL_RETURN_IF_ERROR(
      CheckRange("the number of values", std::ssize(column.values), 1, std::ssize(names)));
  Ints parts;
  for (const NumberValue& value : column.values) {
    const auto name = std::ranges::find(names, value.part);
    if (name == names.end()) return InvalidArgument("it has no part ", Quoted(value.part));
    parts.push_back(name - names.begin());
    SCULL_RETURN_IF_ERROR(CheckTransforms(value.transforms));
    for (const Transform& transform : value.transforms) {
      if (role == ColumnRole::kLabel && transform.name != kStandardiseTransform)
        return InvalidArgument("a label cannot have the transform ", Quoted(transform.name));
    }
  }
  return std::make_unique<NumericEncoder>(*this, column, role, std::move(parts));
}

// Standardised features are 0 where a cell is empty. The others are as they stand, NaN included.
Var NumericKind::Prepared(const Var& raw, const FieldColumns& columns, ColumnRole role) const {
  if (role == ColumnRole::kLabel) return Transformed(raw, ValuesOf(columns));
  if (!columns[0]->standardised) return raw;
  return Where(IsNan(raw), 0, Transformed(raw, ValuesOf(columns)));
}

// A column that was ever empty has a flag too.
int64_t NumericKind::Width(const Column& column) const {
  return std::ssize(column.values) + (column.was_missing ? 1 : 0);
}

Vars NumericKind::FeatureParts(const Var& raw, const Var& prepared,
                               const FieldColumns& columns) const {
  Vars parts = {columns[0]->standardised
                    ? prepared
                    : Where(IsNan(prepared), FillsFor(prepared, columns), prepared)};
  Ints flagged;
  int64_t place = 0;
  for (const Column* column : columns) {
    if (column->was_missing) flagged.push_back(place);
    place += std::ssize(column->values);
  }
  if (flagged.empty()) return parts;
  const Var is_missing = Cast(IsNan(raw), DType::kFloat32);
  parts.push_back(
      Gather(is_missing, ListConstant(raw.builder(), flagged, DType::kInt64), {.axis = 1}));
  return parts;
}

Var NumericKind::Restored(const Var& prediction, const FieldColumns& columns) const {
  return Unstandardised(prediction, ValuesOf(columns));
}

}  // namespace scull

// A ColumnKind is all that one type of column does. It infers the type, fits a Column, says what is
// stored, encodes cells, describes the column and builds its part of the model.
//
// To add a type, derive a class in a new file of column_types/, and add a line to
// SCULL_COLUMN_TYPES (column.h). The methods below are in the order in which they are used.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "scull/framework/var.h"
#include "scull/io/data/columns/column.h"
#include "scull/io/dataset.h"

namespace scull {

// Only the types themselves need these; see column_fitter.h and column_encoder.h.
struct ColumnSetup;
class ColumnFitter;
class ColumnEncoder;

enum class ColumnRole : uint8_t { kFeature, kLabel };

// A member of a Column, and its key in the stored preprocessing.
struct StoredMember {
  const char* key;
  std::variant<bool*, int64_t*, double*, std::string*, std::vector<double>*,
               std::vector<std::string>*, std::vector<NumberValue>*>
      value;
  // The version that added it. After the first, it is stored only if it is not the default.
  int version = 1;
};

// The columns that fill one field, in their order. Most fields have one.
using FieldColumns = std::vector<const Column*>;

// Has no state.
class ColumnKind {
 public:
  virtual ~ColumnKind() = default;

  virtual std::string name() const = 0;
  virtual bool can_be_label() const { return false; }

  // Whether to infer this type. An error says that only the user can tell, and names the key.
  virtual absl::StatusOr<bool> Suits(const ColumnSetup&) const { return false; }
  // Whether a feature that was inferred to have this type only tells the rows apart.
  virtual bool IsId(const ColumnSetup&) const { return false; }
  // Settles how the cells are read, such as their unit, before any row is held out.
  virtual absl::Status Start(const ColumnSetup&, Column&) const { return {}; }
  // The field that `count` features of this type fill. Empty if each has one of its own name.
  virtual std::string CommonField(size_t /*count*/, bool /*is_plain*/) const { return ""; }
  // Whether a row with this cell has no label.
  virtual bool LacksLabel(const Column& label, std::string_view cell) const;
  // The fitter completes `column`. Both arguments must outlive it.
  virtual std::unique_ptr<ColumnFitter> NewFitter(const ColumnSetup& setup,
                                                  Column& column) const = 0;

  // The members that this type uses, besides those that every column has.
  virtual std::vector<StoredMember> Members(Column& column) const = 0;
  // Fills in what a column that was stored before version 3 meant.
  virtual void Migrate(Column&) const {}

  // Makes a label agree with the feature that it labels, as a mask must with its image. An Encoder
  // calls this on its own copy of the columns, so what it sets is not stored.
  virtual absl::Status Follow(Column& /*label*/, std::vector<Column>& /*features*/) const {
    return {};
  }
  // Refuses settings that are out of range. `column` must outlive the encoder.
  virtual absl::StatusOr<std::unique_ptr<ColumnEncoder>> NewEncoder(const Column& column,
                                                                    ColumnRole role) const = 0;
  virtual std::string Describe(const Column& column) const = 0;

  // The field as a model sees it, and its value. By default both are as the Encoder gives them.
  virtual Field PreparedField(Field raw, const FieldColumns&) const { return raw; }
  virtual Var Prepared(const Var& raw, const FieldColumns&, ColumnRole) const { return raw; }
  // How many values the feature adds to the vector of all features.
  virtual int64_t Width(const Column& column) const = 0;
  // Those values for a field whose width is not 0, as float32[batch, some] parts.
  virtual Vars FeatureParts(const Var& raw, const Var& prepared,
                            const FieldColumns& columns) const = 0;
  // Undoes Prepared for a prediction of these labels.
  virtual Var Restored(const Var& prediction, const FieldColumns&) const { return prediction; }
};

#define SCULL_DECLARE_KIND(type, kind) const ColumnKind& kind();
SCULL_COLUMN_TYPES(SCULL_DECLARE_KIND)
#undef SCULL_DECLARE_KIND

const ColumnKind& KindOf(ColumnType type);
// In the order in which inference tries them.
std::vector<ColumnType> AllColumnTypes();
// Refuses a type that no label can have.
absl::Status CheckLabelType(const Column& label);

}  // namespace scull

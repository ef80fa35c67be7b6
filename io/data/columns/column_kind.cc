#include "scull/io/data/columns/column_kind.h"

#include <array>

#include "absl/strings/str_join.h"
#include "scull/io/data/columns/cells.h"
#include "scull/io/data/columns/spellings.h"

namespace scull {
namespace {

#define SCULL_KIND_FUNCTION(type, kind) kind,
constexpr std::array kKinds = {SCULL_COLUMN_TYPES(SCULL_KIND_FUNCTION)};
#undef SCULL_KIND_FUNCTION

}  // namespace

bool ColumnKind::LacksLabel(const Column& label, std::string_view cell) const {
  return Trimmed(cell).empty() || IsAmong(label.missing, cell);
}

const ColumnKind& KindOf(ColumnType type) { return kKinds[static_cast<size_t>(type)](); }

std::vector<ColumnType> AllColumnTypes() {
  std::vector<ColumnType> types(kKinds.size());
  for (size_t i = 0; i < types.size(); ++i) types[i] = static_cast<ColumnType>(i);
  return types;
}

absl::Status CheckLabelType(const Column& label) {
  if (KindOf(label.type).can_be_label()) return {};
  std::vector<std::string> names;
  for (const ColumnType type : AllColumnTypes()) {
    if (KindOf(type).can_be_label()) names.push_back(ToString(type));
  }
  return InvalidArgument("the label ", Quoted(label.name), " is given the type ", label.type,
                         ", but that of a label is one of ", absl::StrJoin(names, ", "));
}

std::string ToString(ColumnType type) { return KindOf(type).name(); }

absl::StatusOr<ColumnType> ParseColumnType(const std::string& name) {
  std::vector<std::string> names;
  for (const ColumnType type : AllColumnTypes()) {
    if (ToString(type) == name) return type;
    names.push_back(ToString(type));
  }
  return InvalidArgument("unknown column type ", Quoted(name), DidYouMean(name, names));
}

std::string FieldOfText(const std::string& name, size_t text) {
  return text == 0 ? name : Text(name, "_", text + 1);
}

std::string Describe(const Column& column) { return KindOf(column.type).Describe(column); }

}  // namespace scull

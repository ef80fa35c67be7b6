#include "scull/io/formats/import/import_report.h"

#include <map>

#include "absl/strings/str_join.h"

namespace scull {

std::string ToString(ImportedWeight::Use use) {
  constexpr const char* kNames[] = {"trainable", "frozen", "statistic", "constant", "quantised"};
  return kNames[static_cast<int>(use)];
}

std::vector<std::string> Summary(const ImportReport& report) {
  std::map<ImportedWeight::Use, std::pair<int64_t, int64_t>> totals = {
      {ImportedWeight::Use::kTrainable, {}}};
  std::vector<std::string> counts, tied, copies;
  for (const ImportedWeight& weight : report.weights) {
    auto& [tensors, elements] = totals[weight.use];
    ++tensors;
    if (weight.type) elements += Product(weight.type->shape).value();
    if (!weight.tied.empty())
      tied.push_back(Text("'", weight.name, "' (", NameList(weight.tied, kNamesInReport), ")"));
    if (!weight.copy_of.empty() && weight.use != ImportedWeight::Use::kConstant)
      copies.push_back(Text("'", weight.name, "'"));
  }
  for (const auto& [use, total] : totals)
    counts.push_back(
        Text(total.first, " ", use, total.second == 0 ? "" : Text(" (", total.second, " values)")));
  std::vector<std::string> lines = {Text(report.format, " weights: ", absl::StrJoin(counts, ", "))};
  if (!copies.empty())
    lines.push_back(Text("stored as one with an equal weight, but kept separate: ",
                         NameList(copies, kNamesInReport)));
  if (!tied.empty())
    lines.push_back(
        Text("shared by several layers, and so trained as one: ", NameList(tied, kNamesInReport)));
  lines.insert(lines.end(), report.notes.begin(), report.notes.end());
  return lines;
}

}  // namespace scull

#include "scull/tools/support/report.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "scull/tools/commands/command.h"

namespace scull {
namespace {

using Json = nlohmann::ordered_json;
using Row = std::vector<Report::Value>;

std::string TextOf(const auto& value) { return absl::StrCat(value); }
std::string TextOf(const std::vector<double>& values) { return absl::StrJoin(values, " "); }

std::string Spell(const Report::Value& value) {
  return std::visit([](const auto& held) { return TextOf(held); }, value);
}

std::string Aligned(const std::vector<Row>& rows) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(row.size());
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Spell(row[i]).size());
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Spell(row[i]);
      line += cell + std::string(widths[i] - cell.size() + 2, ' ');
    }
    text += Text(absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

Json JsonOf(const Report::Value& value) {
  return std::visit([](const auto& held) { return Json(held); }, value);
}

}  // namespace

void Report::Add(std::string key, Value value) {
  values_.emplace_back(std::move(key), std::move(value));
}

void Report::Remark(const std::string& key, std::string remark) {
  remarks_[key] = std::move(remark);
}

void Report::AddTable(std::string key, Table table) {
  tables_.emplace_back(std::move(key), std::move(table));
}

std::string Report::ToText() const {
  std::vector<Row> rows;
  for (const auto& [key, value] : values_) {
    rows.push_back({key, value});
    if (remarks_.contains(key)) rows.back()[1] = Text(Spell(value), "  (", remarks_.at(key), ")");
  }
  std::string text = Aligned(rows);
  for (const auto& [key, table] : tables_) {
    if (table.rows.empty()) continue;
    rows = table.rows;
    rows.emplace(rows.begin(), table.columns.begin(), table.columns.end());
    text += Text(text.empty() ? "" : "\n", key, ":\n", Aligned(rows));
  }
  return text;
}

std::string Report::ToJson() const {
  Json object = Json::object();
  for (const auto& [key, value] : values_) object[key] = JsonOf(value);
  for (const auto& [key, table] : tables_) {
    Json& list = object[key] = Json::array();
    for (const Row& row : table.rows) {
      Json& item = list.emplace_back();
      for (size_t i = 0; i < row.size(); ++i) item[table.columns[i]] = JsonOf(row[i]);
    }
  }
  return object.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

void Report::Print() const { scull::Print(FLAGS_json ? ToJson() : ToText()); }

}  // namespace scull

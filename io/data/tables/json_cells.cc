#include "scull/io/data/tables/json_cells.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "scull/io/data/rows/row_source.h"

namespace scull {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxDepth = 32;
constexpr size_t kMaxNameBytes = 1024;

std::string DescribeFault(size_t at, const Json::exception& error) {
  const std::string what = error.what();
  const size_t dash = what.find(" - ");
  const std::string cause = what.substr(dash == std::string::npos ? 0 : dash + 3);
  return Text("bad JSON at byte ", at, " (", cause.substr(0, cause.find("; last read")), ")");
}

// Turns the parser's events for one object into its cells.
class Flattener final : public nlohmann::json_sax<Json> {
 public:
  // See RawDataOptions::keeps_nested_values.
  explicit Flattener(bool keeps_nested) : keeps_nested_(keeps_nested) {}

  bool null() override { return is_in_kept() ? Keep("null") : Add(""); }
  bool boolean(bool value) override { return Add(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return Add(Text(value)); }
  bool number_unsigned(number_unsigned_t value) override { return Add(Text(value)); }
  bool number_float(number_float_t, const string_t& digits) override {
    std::string text = digits;
    std::ranges::replace(text, ',', '.');  // The parser writes the locale's mark.
    return Add(std::move(text));
  }
  bool string(string_t& value) override {
    return is_in_kept() ? Keep(Json(value).dump()) : Add(std::move(value));
  }
  bool binary(binary_t&) override { return Fail("it is not JSON"); }
  bool start_object(size_t) override { return Enter(-1); }
  bool start_array(size_t) override { return levels_.empty() ? Add("") : Enter(0); }
  bool end_object() override { return Leave('}'); }
  bool end_array() override { return Leave(']'); }
  bool key(string_t& name) override {
    if (is_in_kept()) return Keep(Json(name).dump() + ":");
    name_ = levels_.back().prefix + CategoryOf(name);
    return name_.size() <= kMaxNameBytes || Fail(Text("a key is over ", kMaxNameBytes, " bytes"));
  }
  bool parse_error(size_t at, const std::string&, const Json::exception& error) override {
    return Fail(DescribeFault(at, error) + "; each line must be one whole object");
  }

  JsonCells cells;
  std::string fault;

 private:
  struct Level {
    std::string prefix;
    int64_t next_index;  // -1 in an object.
  };

  bool Fail(std::string message) {
    fault = std::move(message);
    return false;
  }
  bool is_in_kept() const { return keeps_nested_ && levels_.size() > 1; }
  // Appends to the JSON in the last cell, with a comma where one is due.
  bool Keep(const std::string& json) {
    std::string& cell = cells.back().second;
    if (!cell.empty() && cell.back() != '[' && cell.back() != '{' && cell.back() != ':')
      cell += ',';
    cell += json;
    return true;
  }
  std::string NextName() {
    Level& level = levels_.back();
    return level.next_index < 0 ? name_ : Text(level.prefix, level.next_index++);
  }
  bool Add(std::string value) {
    if (levels_.empty())
      return Fail(
          "expected JSON Lines, with one object on each line; jq -c '.[]' makes that of a list");
    if (is_in_kept()) return Keep(value);
    if (cells.size() == kMaxColumns) return Fail(Text("it has over ", kMaxColumns, " values"));
    cells.emplace_back(NextName(), std::move(value));
    return true;
  }
  bool Enter(int64_t first_index) {
    if (levels_.size() == kMaxDepth) return Fail(Text("it nests deeper than ", kMaxDepth));
    if (keeps_nested_ && levels_.size() == 1) cells.emplace_back(name_ + kNestedSuffix, "");
    levels_.push_back({levels_.empty() ? "" : NextName() + ".", first_index});
    return !is_in_kept() || Keep(first_index < 0 ? "{" : "[");
  }
  bool Leave(char bracket) {
    if (is_in_kept()) cells.back().second += bracket;
    levels_.pop_back();
    return true;
  }

  bool keeps_nested_;
  std::vector<Level> levels_;
  std::string name_;
};

// Finds the list of rows in {"KEY": [row, ...]}, and passes each row's events to a Flattener.
class RowListReader final : public nlohmann::json_sax<Json> {
 public:
  RowListReader(std::string key, int64_t most_rows) : key_(std::move(key)), most_rows_(most_rows) {}

  bool null() override {
    return Value([&] { return row_.null(); });
  }
  bool boolean(bool value) override {
    return Value([&] { return row_.boolean(value); });
  }
  bool number_integer(number_integer_t value) override {
    return Value([&] { return row_.number_integer(value); });
  }
  bool number_unsigned(number_unsigned_t value) override {
    return Value([&] { return row_.number_unsigned(value); });
  }
  bool number_float(number_float_t value, const string_t& digits) override {
    return Value([&] { return row_.number_float(value, digits); });
  }
  bool string(string_t& value) override {
    return Value([&] { return row_.string(value); });
  }
  bool binary(binary_t&) override { return FailForm(); }

  bool start_object(size_t size) override {
    if (depth_ == kOutside) return Descend();
    if (depth_ == kInTop) return FailForm();
    if (depth_++ == kInList) return StartRow();
    return Passed(row_.start_object(size));
  }
  bool end_object() override {
    if (--depth_ == kOutside) return has_list_ || FailForm();
    return depth_ == kInList ? EndRow() : row_.end_object();
  }
  bool start_array(size_t size) override {
    if (depth_ == kInTop && !std::exchange(has_list_, true)) return Descend();
    if (depth_ == kInList)
      return Fail(Text("row ", rows.size() + 1, " is a list; expected an object of its columns"));
    if (depth_ < kInList) return FailForm();
    ++depth_;
    return Passed(row_.start_array(size));
  }
  bool end_array() override { return --depth_ == kInTop || row_.end_array(); }
  bool key(string_t& name) override {
    if (depth_ > kInTop) return Passed(row_.key(name));
    return name == key_ || Fail(Text("the key ", Quoted(name), " is unknown; ", Form()));
  }
  bool parse_error(size_t at, const std::string&, const Json::exception& error) override {
    return Fail(DescribeFault(at, error));
  }

  std::vector<JsonCells> rows;
  absl::Status fault;

 private:
  // The values of `depth_` outside the rows.
  static constexpr int kOutside = 0, kInTop = 1, kInList = 2;

  bool Fail(const std::string& message) {
    fault = InvalidArgument(message);
    return false;
  }
  std::string Form() const {
    return Text(R"(expected {")", key_, R"(": [{"column": value, ...}, ...]})");
  }
  bool FailForm() { return Fail(Form()); }
  bool Passed(bool is_ok) { return is_ok || Fail(Text("row ", rows.size() + 1, ": ", row_.fault)); }

  bool Descend() {
    ++depth_;
    return true;
  }
  bool StartRow() {
    if (std::ssize(rows) < most_rows_) return row_.start_object(0);
    fault = absl::ResourceExhaustedError(Text("there are over ", most_rows_, " rows"));
    return false;
  }
  bool EndRow() {
    // The items of a list each repeat its key, so a short text can hold many long names.
    constexpr size_t kMostNameBytes = size_t{64} << 20;
    for (const auto& [name, cell] : row_.cells) name_bytes_ += name.size();
    if (name_bytes_ > kMostNameBytes)
      return Fail(Text("the rows' keys take over ", kMostNameBytes, " bytes"));
    rows.push_back(std::exchange(row_.cells, {}));
    return row_.end_object();
  }
  bool Value(const auto& pass) {
    if (depth_ < kInList) return FailForm();
    if (depth_ > kInList) return Passed(pass());
    std::string no_name;
    return StartRow() && row_.key(no_name) && Passed(pass()) && EndRow();
  }

  const std::string key_;
  const int64_t most_rows_;
  Flattener row_{/*keeps_nested=*/false};
  int depth_ = kOutside;
  size_t name_bytes_ = 0;
  bool has_list_ = false;
};

// Python writes NaN and Infinity as bare words, which JSON does not have. This makes them an empty
// value and a text of the same length, so that the place of any other fault stays right.
std::string WithoutBareWords(std::string_view record) {
  constexpr std::pair<std::string_view, std::string_view> kWords[] = {
      {"NaN", R"("" )"}, {"Infinity", R"("inf"   )"}, {"-Infinity", R"("-inf"   )"}};
  std::string json(record);
  bool is_in_text = false;
  for (size_t at = 0; at < record.size(); ++at) {
    if (record[at] == '"') is_in_text = !is_in_text;
    if (is_in_text) {
      if (record[at] == '\\') ++at;
      continue;
    }
    for (const auto& [word, value] : kWords) {
      if (!record.substr(at).starts_with(word)) continue;
      json.replace(at, word.size(), value);
      at += word.size() - 1;
      break;
    }
  }
  return json;
}

bool MayHaveBareWords(std::string_view record) {
  return record.find("NaN") != std::string_view::npos ||
         record.find("Infinity") != std::string_view::npos;
}

bool Parse(std::string_view json, nlohmann::json_sax<Json>& reader) {
  const std::string mended = MayHaveBareWords(json) ? WithoutBareWords(json) : "";
  return Json::sax_parse(mended.empty() ? json : std::string_view(mended), &reader);
}

}  // namespace

absl::StatusOr<JsonCells> CellsOfJsonLine(std::string_view line, bool keeps_nested) {
  Flattener row(keeps_nested);
  if (!Parse(line, row)) return InvalidArgument(row.fault);
  return std::move(row.cells);
}

absl::StatusOr<std::vector<JsonCells>> CellsOfJsonRows(std::string_view json,
                                                       const std::string& key, int64_t most_rows) {
  RowListReader reader(key, most_rows);
  if (!Parse(json, reader)) return reader.fault;
  return std::move(reader.rows);
}

}  // namespace scull

// A Report is a command's result: named values and tables, which print for people or, with --json,
// as one JSON object.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace scull {

class Report {
 public:
  using Value = std::variant<int64_t, double, std::string, std::vector<double>>;

  // In JSON, a list with one object for each row.
  struct Table {
    std::vector<std::string> columns;
    std::vector<std::vector<Value>> rows;
  };

  void Add(std::string key, Value value);
  // Explains the value that has this key, in the text only.
  void Remark(const std::string& key, std::string remark);
  void AddTable(std::string key, Table table);

  std::string ToText() const;
  // One line. A number that is not finite is null.
  std::string ToJson() const;
  // To standard output, as --json chooses.
  void Print() const;

 private:
  std::vector<std::pair<std::string, Value>> values_;
  std::map<std::string, std::string> remarks_;
  std::vector<std::pair<std::string, Table>> tables_;
};

}  // namespace scull

#include "scull/io/data/rows/read_options.h"

#include <nlohmann/json.hpp>

#include "scull/io/bytes/errors.h"

namespace scull {

using Json = nlohmann::json;

std::string ToJson(const CsvOptions& options) {
  Json json = Json::object();
  if (!options.delimiter.empty()) json["delimiter"] = options.delimiter;
  if (!options.decimal.empty()) json["decimal"] = options.decimal;
  if (!options.encoding.empty()) json["encoding"] = options.encoding;
  if (options.header_line > 0) json["header_line"] = options.header_line;
  if (options.quotes.has_value()) json["quotes"] = *options.quotes;
  if (!options.header.empty()) json["header"] = options.header;
  if (!options.sheet.empty()) json["sheet"] = options.sheet;
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

absl::StatusOr<CsvOptions> StoredCsvOptions(const std::map<std::string, std::string>& entries) {
  const auto stored = entries.find(kSavedAsKey);
  if (stored == entries.end()) return CsvOptions{.encoding = "WINDOWS-1252"};
  try {
    const Json json = Json::parse(stored->second);
    CsvOptions options{.delimiter = json.value("delimiter", ""),
                       .decimal = json.value("decimal", ""),
                       .encoding = json.value("encoding", ""),
                       .header_line = json.value("header_line", int64_t{0}),
                       .header = json.value("header", std::vector<std::string>()),
                       .sheet = json.value("sheet", "")};
    if (json.contains("quotes")) options.quotes = json["quotes"].get<bool>();
    return options;
  } catch (const Json::exception&) {
    return Damaged("the stored '", kSavedAsKey, "' is not an object of csv keys");
  }
}

}  // namespace scull

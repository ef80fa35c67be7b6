// Writes tables in each format, without the code under test.
#pragma once

#include <zlib.h>

#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "scull/framework/status.h"

namespace scull {

using TextRow = std::vector<std::string>;
using TextRows = std::vector<TextRow>;

// `window_bits` chooses the wrapper, as it does in zlib.
inline std::string Deflated(std::string bytes, int window_bits) {
  z_stream stream = {};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

inline std::string Gzip(const std::string& bytes) { return Deflated(bytes, MAX_WBITS + 16); }

// Each member claims `extra_size` more bytes than it has.
inline std::string Zip(const std::map<std::string, std::string>& members, uint32_t extra_size = 0) {
  const auto little_endian = [](uint64_t value, int bytes) {
    std::string text;
    for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
    return text;
  };
  std::string contents, directory;
  for (const auto& [name, bytes] : members) {
    const std::string packed = Deflated(bytes, -MAX_WBITS);
    const uLong checksum = crc32(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    // The version, flags, method, time, checksum, both sizes, and the lengths of the name and
    // extras.
    const std::string fields =
        Text(little_endian(20, 4), little_endian(Z_DEFLATED, 2), little_endian(0, 4),
             little_endian(checksum, 4), little_endian(packed.size(), 4),
             little_endian(bytes.size() + extra_size, 4), little_endian(name.size(), 4));
    directory += Text("PK\1\2", little_endian(20, 2), fields, std::string(10, '\0'),
                      little_endian(contents.size(), 4), name);
    contents += Text("PK\3\4", fields, name, packed);
  }
  return Text(contents, directory, "PK\5\6", little_endian(0, 4), little_endian(members.size(), 2),
              little_endian(members.size(), 2), little_endian(directory.size(), 4),
              little_endian(contents.size(), 4), little_endian(0, 2));
}

// The XML inside the main tags of a workbook's parts.
struct WorkbookXml {
  struct Sheet {
    std::string rows;
    std::string attributes = "name='Sheet1'";
  };

  std::vector<Sheet> sheets;
  std::string strings;
  std::string styles;
  std::string properties;  // The attributes of workbookPr.
};

inline std::map<std::string, std::string> PartsOf(const WorkbookXml& workbook) {
  const auto relation = [](const std::string& id, const char* type, const std::string& target) {
    return Text("<Relationship Id='", id, "' Type='relationships/", type, "' Target='", target,
                "'/>");
  };
  std::map<std::string, std::string> parts = {
      {"[Content_Types].xml", "<Types/>"},
      {"_rels/.rels", Text("<Relationships>", relation("w", "officeDocument", "xl/workbook.xml"),
                           "</Relationships>")},
      {"xl/sharedStrings.xml", Text("<sst count='4000000000'>", workbook.strings, "</sst>")},
      {"xl/styles.xml", Text("<styleSheet>", workbook.styles, "</styleSheet>")}};
  std::string list, relations = relation("t", "sharedStrings", "/xl/sharedStrings.xml") +
                                relation("y", "styles", "styles.xml");
  for (size_t i = 0; i < workbook.sheets.size(); ++i) {
    list += Text("<sheet r:id='s", i, "' ", workbook.sheets[i].attributes, "/>");
    relations += relation(Text("s", i), "worksheet", Text("worksheets/", i, ".xml"));
    parts[Text("xl/worksheets/", i, ".xml")] =
        Text("<worksheet><dimension ref='A1:XFD1048576'/><sheetData>", workbook.sheets[i].rows,
             "</sheetData></worksheet>");
  }
  parts["xl/workbook.xml"] = Text("<workbook><workbookPr ", workbook.properties, "/><sheets>", list,
                                  "</sheets></workbook>");
  parts["xl/_rels/workbook.xml.rels"] = Text("<Relationships>", relations, "</Relationships>");
  return parts;
}

inline std::string Xlsx(const WorkbookXml& workbook) { return Zip(PartsOf(workbook)); }

inline bool IsPlainNumber(const std::string& cell) {
  return !cell.empty() && cell.find_first_not_of("0123456789.") == std::string::npos;
}

// The next three take a header and its rows, whose cells hold nothing that needs an escape.

inline std::string AsSheetRows(const TextRows& rows) {
  std::string xml;
  for (const TextRow& row : rows) {
    xml += "<row>";
    for (const std::string& cell : row) {
      xml += IsPlainNumber(cell) ? Text("<c><v>", cell, "</v></c>")
                                 : Text("<c t='inlineStr'><is><t>", cell, "</t></is></c>");
    }
    xml += "</row>";
  }
  return xml;
}

inline std::string AsCsv(const TextRows& rows, const std::string& delimiter = ",") {
  std::string text;
  for (TextRow row : rows) {
    for (std::string& cell : row) {
      if (cell.find(delimiter) != std::string::npos) cell = Text("\"", cell, "\"");
    }
    text += absl::StrJoin(row, delimiter) + "\n";
  }
  return text;
}

// An empty cell's key is left out.
inline std::string AsJsonLines(const TextRows& rows) {
  std::string text;
  for (size_t row = 1; row < rows.size(); ++row) {
    TextRow pairs;
    for (size_t i = 0; i < rows[row].size(); ++i) {
      const std::string& cell = rows[row][i];
      const char* quote = IsPlainNumber(cell) ? "" : "\"";
      if (!cell.empty()) pairs.push_back(Text("\"", rows[0][i], "\": ", quote, cell, quote));
    }
    text += Text("{", absl::StrJoin(pairs, ", "), "}\n");
  }
  return text;
}

// A header and the rows of saved/sales.parquet, which make three blocks.
inline TextRows SalesRows() {
  const char* cities[] = {"Z\u00FCrich", "Rome, old", "Oslo", "Lima"};
  TextRows rows = {{"price", "count", "day", "city", "y"}};
  for (int i = 0; i < 4000; ++i) {
    rows.push_back({i % 10 == 3 ? "" : Text(i % 20 / 10, ".", i % 10), Text(100'000 * (i % 8)),
                    Text("2024-01-", 10 + i % 5), cities[i % 4], i % 20 > 11 ? "high" : "low"});
  }
  return rows;
}

}  // namespace scull

// The program scull-parquet turns a Parquet file into CSV, as ../protocol.h describes. Nested
// values become columns with the names that they would have in JSON Lines, such as size.width and
// scores.0.
#include <arrow/extension_type.h>
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>

#include "scull/io/data/parquet/program/value_text.h"
#include "scull/io/data/parquet/protocol.h"
#include "scull/io/data/tables/csv_writer.h"

namespace scull {
namespace {

constexpr size_t kMaxColumns = 100'000;
constexpr int kMaxDepth = 32;
constexpr int64_t kBatchRows = 1024;
constexpr rlim_t kMaxMemory = rlim_t{4} << 30;

// A place in the nested values of a row, which is a column if a plain value has stood there.
struct Place {
  // The part at that position in a struct or a list.
  Place& Part(size_t position, const std::function<std::string()>& suffix) {
    while (parts.size() <= position) parts.emplace_back();
    if (parts[position] == nullptr)
      parts[position] = std::make_unique<Place>(Place{name + "." + suffix()});
    return *parts[position];
  }
  Place& Entry(const std::string& key) {
    const size_t position = positions_of_keys.try_emplace(key, parts.size()).first->second;
    return Part(position, [&] { return key; });
  }

  std::string name;
  std::optional<size_t> column;
  std::vector<std::unique_ptr<Place>> parts;
  std::map<std::string, size_t> positions_of_keys;  // For a map.
};

// pandas stores a table's index as columns at the end, and lists them in the file's metadata.
std::vector<std::string> PandasIndex(const arrow::Schema& schema) {
  std::vector<std::string> names;
  if (schema.metadata() == nullptr) return names;
  const auto json =
      nlohmann::json::parse(schema.metadata()->Get("pandas").ValueOr(""), nullptr, false);
  if (!json.is_object() || !json.contains("index_columns")) return names;
  for (const nlohmann::json& name : json["index_columns"]) {
    if (name.is_string()) names.push_back(name);
  }
  return names;
}

// Spreads the values of each row over columns, and adds a column for each place that is new.
class Flattener {
 public:
  // As in the CSV file that pandas would write, its index comes first, and has no name unless the
  // user gave it one.
  explicit Flattener(const arrow::Schema& schema) : field_order_(schema.num_fields()) {
    const std::vector<std::string> index = PandasIndex(schema);
    std::iota(field_order_.begin(), field_order_.end(), 0);
    std::ranges::stable_partition(field_order_, [&](int field) {
      return std::ranges::count(index, schema.field(field)->name()) > 0;
    });
    for (const auto& field : schema.fields())
      fields_.push_back({field->name().starts_with("__index_level_") ? "" : field->name()});
  }

  const std::vector<std::string>& names() const { return names_; }
  const std::vector<std::string>& cells() const { return cells_; }

  arrow::Status TakeRow(const arrow::ArrayVector& fields, int64_t row) {
    for (std::string& cell : cells_) cell.clear();
    for (const int field : field_order_)
      ARROW_RETURN_NOT_OK(Take(*fields[field], row, fields_[field], 0));
    return arrow::Status::OK();
  }

 private:
  arrow::Status Take(const arrow::Array& array, int64_t row, Place& place, int depth) {
    using arrow::Type;
    if (depth > kMaxDepth) return arrow::Status::Invalid("it nests deeper than ", kMaxDepth);
    if (array.type_id() == Type::EXTENSION)
      return Take(*static_cast<const arrow::ExtensionArray&>(array).storage(), row, place, depth);
    if (array.IsNull(row))
      return arrow::is_nested(array.type_id()) ? arrow::Status::OK() : Set(place, "");
    switch (array.type_id()) {
      case Type::DICTIONARY: {
        const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
        return Take(*coded.dictionary(), coded.GetValueIndex(row), place, depth);
      }
      case Type::STRUCT:
        return TakeFields(static_cast<const arrow::StructArray&>(array), row, place, depth);
      case Type::MAP:
        return TakeEntries(static_cast<const arrow::MapArray&>(array), row, place, depth);
      case Type::LIST:
        return TakeItems(static_cast<const arrow::ListArray&>(array), row, place, depth);
      case Type::LARGE_LIST:
        return TakeItems(static_cast<const arrow::LargeListArray&>(array), row, place, depth);
      case Type::FIXED_SIZE_LIST:
        return TakeItems(static_cast<const arrow::FixedSizeListArray&>(array), row, place, depth);
      default:
        return Set(place, ValueText(array, row));
    }
  }

  arrow::Status TakeFields(const arrow::StructArray& array, int64_t row, Place& place, int depth) {
    for (int i = 0; i < array.num_fields(); ++i) {
      Place& part = place.Part(i, [&] { return array.type()->field(i)->name(); });
      ARROW_RETURN_NOT_OK(Take(*array.field(i), row, part, depth + 1));
    }
    return arrow::Status::OK();
  }

  arrow::Status TakeEntries(const arrow::MapArray& array, int64_t row, Place& place, int depth) {
    for (int64_t at = array.value_offset(row); at < array.value_offset(row + 1); ++at)
      ARROW_RETURN_NOT_OK(
          Take(*array.items(), at, place.Entry(ValueText(*array.keys(), at)), depth + 1));
    return arrow::Status::OK();
  }

  template <typename ListArray>
  arrow::Status TakeItems(const ListArray& array, int64_t row, Place& place, int depth) {
    if (static_cast<size_t>(array.value_length(row)) > kMaxColumns) return TooManyColumns();
    for (int64_t i = 0; i < array.value_length(row); ++i) {
      Place& part = place.Part(i, [i] { return std::to_string(i); });
      ARROW_RETURN_NOT_OK(Take(*array.values(), array.value_offset(row) + i, part, depth + 1));
    }
    return arrow::Status::OK();
  }

  arrow::Status Set(Place& place, std::string text) {
    if (!place.column) {
      if (names_.size() == kMaxColumns) return TooManyColumns();
      place.column = names_.size();
      names_.push_back(place.name);
      cells_.emplace_back();
    }
    cells_[*place.column] = std::move(text);
    return arrow::Status::OK();
  }

  static arrow::Status TooManyColumns() {
    return arrow::Status::Invalid("it has over ", kMaxColumns, " columns");
  }

  std::vector<int> field_order_;
  std::vector<Place> fields_;
  std::vector<std::string> names_;
  std::vector<std::string> cells_;
};

arrow::Result<std::unique_ptr<parquet::arrow::FileReader>> OpenStandardInput() {
  arrow::MemoryPool* pool = arrow::system_memory_pool();
  ARROW_ASSIGN_OR_RAISE(const auto input, arrow::io::ReadableFile::Open(STDIN_FILENO, pool));
  // These settings hold a page of each column in memory, and not a whole group of rows.
  parquet::ReaderProperties file_settings(pool);
  file_settings.enable_buffered_stream();
  file_settings.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties settings(/*use_threads=*/false);
  settings.set_pre_buffer(false);
  settings.set_batch_size(kBatchRows);
  parquet::arrow::FileReaderBuilder builder;
  ARROW_RETURN_NOT_OK(builder.Open(input, file_settings));
  return builder.memory_pool(pool)->properties(settings)->Build();
}

// Gives the flattener each of the first `rows` rows, and calls `visit` after each.
arrow::Status ReadRows(parquet::arrow::FileReader& file, int64_t rows, Flattener& flattener,
                       const std::function<void()>& visit) {
  ARROW_ASSIGN_OR_RAISE(const auto batches, file.GetRecordBatchReader());
  while (rows > 0) {
    ARROW_ASSIGN_OR_RAISE(const auto batch, batches->Next());
    if (batch == nullptr) return arrow::Status::Invalid("it has fewer rows than it claims");
    for (const auto& column : batch->columns()) {
      // Text that is not UTF-8 would fail a full check, and is dealt with as it is written.
      const bool is_text = arrow::is_base_binary_like(column->type_id());
      ARROW_RETURN_NOT_OK(is_text ? column->Validate() : column->ValidateFull());
    }
    for (int64_t row = 0; row < batch->num_rows() && rows > 0; ++row, --rows) {
      ARROW_RETURN_NOT_OK(flattener.TakeRow(batch->columns(), row));
      visit();
    }
  }
  return arrow::Status::OK();
}

void WriteRecord(const std::vector<std::string>& cells) {
  std::string line;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (i > 0) line += ',';
    AppendCsvCell(cells[i], line);
  }
  line += '\n';
  std::fwrite(line.data(), 1, line.size(), stdout);
}

// Returns the line that tells Scull the outcome.
arrow::Result<std::string> WriteTable(uint64_t most_bytes) {
  ARROW_ASSIGN_OR_RAISE(const auto file, OpenStandardInput());
  const std::shared_ptr<parquet::FileMetaData> metadata = file->parquet_reader()->metadata();
  // Each value takes a byte or more, so a file that claims too many is refused before it is read.
  double values = 0;
  int64_t rows = 0;
  for (int i = 0; i < metadata->num_row_groups(); ++i) {
    const auto group = metadata->RowGroup(i);
    for (int column = 0; column < group->num_columns(); ++column)
      values += static_cast<double>(
          std::max({group->ColumnChunk(column)->num_values(), group->num_rows(), int64_t{0}}));
    if (values > static_cast<double>(most_bytes)) return kParquetTooLarge;
    if (group->num_columns() > 0) rows += std::max<int64_t>(group->num_rows(), 0);
  }
  if (rows == 0) return arrow::Status::Invalid("it has no rows");

  std::shared_ptr<arrow::Schema> schema;
  ARROW_RETURN_NOT_OK(file->GetSchema(&schema));
  Flattener flattener(*schema);
  // The header needs all columns. Only with nested values can a later row add one.
  const bool nests = std::ranges::any_of(schema->fields(), [](const auto& field) {
    return arrow::is_nested(field->type()->storage_id());
  });
  ARROW_RETURN_NOT_OK(ReadRows(*file, nests ? rows : 1, flattener, [] {}));
  WriteRecord(flattener.names());
  ARROW_RETURN_NOT_OK(ReadRows(*file, rows, flattener, [&] { WriteRecord(flattener.cells()); }));
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    return arrow::Status::IOError("cannot write the table");
  return kParquetDone;
}

}  // namespace
}  // namespace scull

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("Scull runs this program to read a Parquet file.\n", stderr);
    return 2;
  }
  // A damaged file may claim a page of any size. This fails if the limit is lower already.
  const rlimit memory = {scull::kMaxMemory, scull::kMaxMemory};
  setrlimit(RLIMIT_DATA, &memory);
  std::string outcome;
  try {
    const arrow::Result<std::string> result =
        scull::WriteTable(std::strtoull(argv[1], nullptr, 10));
    outcome = result.ok() ? *result : result.status().message() + "\n";
  } catch (const std::exception& error) {
    outcome = std::string(error.what()) + "\n";
  }
  std::fputs(outcome.c_str(), stderr);
  return outcome == scull::kParquetDone ? 0 : 1;
}

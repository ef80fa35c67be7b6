// The type `hash`, for a category with too many values to list. A cell becomes an int64: its XXH3
// modulo the number of buckets. It is never inferred.
#include <xxhash.h>

#include "scull/io/data/column_types/id_vectors.h"
#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/columns/column_fitter.h"
#include "scull/io/data/columns/spellings.h"

namespace scull {
namespace {

constexpr int64_t kDefaultBuckets = 1000, kMostBuckets = int64_t{1} << 32;

class HashEncoder final : public ColumnEncoder {
 public:
  using ColumnEncoder::ColumnEncoder;

  std::vector<Field> Fields() const override { return {{column().field, DType::kInt64}}; }

  absl::StatusOr<std::vector<Tensor>> Encode(const EncodingJob& job, size_t cell) const override {
    Ints ids;
    for (const RowView& row : job.rows) {
      const std::string name =
          IsAmong(column().missing, row.cells[cell]) ? "" : CategoryOf(row.cells[cell]);
      ids.push_back(static_cast<int64_t>(XXH3_64bits(name.data(), name.size()) % column().buckets));
    }
    return OneTensor({std::ssize(ids)}, ids);
  }

  absl::StatusOr<CellState> Check(const RowView& row, size_t cell) const override {
    return Trimmed(row.cells[cell]).empty() ? CellState::kEmpty : CellState::kKnown;
  }
};

class HashColumn final : public ColumnKind {
 public:
  std::string name() const override { return "hash"; }

  std::unique_ptr<ColumnFitter> NewFitter(const ColumnSetup& setup, Column& column) const override {
    column.buckets = setup.options.size.value_or(kDefaultBuckets);
    column.known_share = setup.FilledShare();
    return std::make_unique<ColumnFitter>();
  }

  std::vector<StoredMember> Members(Column& column) const override {
    return {{"buckets", &column.buckets}};
  }

  absl::StatusOr<std::unique_ptr<ColumnEncoder>> NewEncoder(const Column& column,
                                                            ColumnRole) const override {
    SCULL_RETURN_IF_ERROR(CheckRange("buckets", column.buckets, 1, kMostBuckets));
    return std::make_unique<HashEncoder>(column);
  }

  std::string Describe(const Column& column) const override {
    return Text("a category, hashed into ", column.buckets, " buckets");
  }

  int64_t Width(const Column& column) const override { return WidthOfIds(column.buckets); }

  Vars FeatureParts(const Var& raw, const Var&, const FieldColumns& columns) const override {
    return {VectorOfId(columns[0]->field, raw, columns[0]->buckets, /*has_unknown=*/false)};
  }
};

}  // namespace

const ColumnKind& HashKind() {
  static const HashColumn kind;
  return kind;
}

}  // namespace scull

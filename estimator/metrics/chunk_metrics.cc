// The program finds the chunks itself and gives three counts, because the length of a row differs
// from batch to batch, and so the tags cannot be gathered.
#include "scull/estimator/metrics/chunk_metrics.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "scull/estimator/metrics/judged.h"
#include "scull/operators/tensor/indexing.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

constexpr std::string_view kOutside = "O";

struct ChunkTag {
  char letter = 0;
  std::string type;

  bool must_start() const { return letter == 'B' || letter == 'S' || letter == 'U'; }
  bool must_end() const { return letter == 'E' || letter == 'L' || letter == 'S' || letter == 'U'; }
};

// No value for O, or for a name that is no tag.
std::optional<ChunkTag> ParseChunkTag(std::string_view name) {
  if (name.find_first_of("BIESLUM") != 0) return std::nullopt;
  if (name.size() == 1) return ChunkTag{name[0], ""};
  if (name.size() == 2 || (name[1] != '-' && name[1] != '_')) return std::nullopt;
  return ChunkTag{name[0], std::string(name.substr(2))};
}

bool IsTag(const std::string& name) { return name == kOutside || ParseChunkTag(name); }

// For each token, the value of the one before it in its row, or 0 for the first.
Var Previous(const Var& rows) { return GatherAlong(rows, PositionsAlong(rows, 1) - 1, 1); }

// Moves the tokens that count to the front of their rows, so that they become neighbours. A token's
// code is its class plus 1, and the rest of the row is 0.
Var PackedCodes(const Var& classes, const Var& is_counted) {
  const Var counted_so_far = CumSum(Cast(is_counted, DType::kInt64), 1);
  const Var places = Where(is_counted, counted_so_far - 1, -1);
  return ScatterAlong(classes + 1, places, 1, classes.dim(1));
}

// What each code means. Types are numbered from 1, and 0 is outside any chunk.
struct CodeTables {
  Ints type = {0}, must_start = {0}, must_end = {0};
};

CodeTables TablesOf(const std::vector<std::string>& class_names) {
  CodeTables tables;
  std::map<std::string, int64_t> types;
  for (const std::string& name : class_names) {
    const std::optional<ChunkTag> tag = ParseChunkTag(name);
    if (tag) types.try_emplace(tag->type, std::ssize(types) + 1);
    tables.type.push_back(tag ? types[tag->type] : 0);
    tables.must_start.push_back(tag && tag->must_start());
    tables.must_end.push_back(tag && tag->must_end());
  }
  return tables;
}

// Each is [batch, length]. The type and the size matter only where a chunk starts.
struct Chunks {
  Var starts;  // bool
  Var type;
  Var size;
};

Chunks ChunksOf(const Var& codes, const CodeTables& tables) {
  const auto look_up = [&](const Ints& table) {
    return Gather(ListConstant(codes.builder(), table, DType::kInt64), codes);
  };
  const Var type = look_up(tables.type);
  const Var must_start = look_up(tables.must_start);
  const Var must_end = look_up(tables.must_end);

  const Var is_inside = type > 0;
  const Var is_cut_off = (must_start + Previous(must_end)) > 0;
  const Var changes_type = NotEqual(type, Previous(type));
  const Var starts = is_inside & (is_cut_off | changes_type);

  // The chunks of a row are numbered from 0, and each token inside one adds 1 to its size.
  const Var number = CumSum(Cast(starts, DType::kInt64), 1) - 1;
  const Var sizes = ScatterAlong(Cast(is_inside, DType::kInt64), number, 1, codes.dim(1));
  return {starts, type, GatherAlong(sizes, number, 1)};
}

Var CountOf(const Var& condition) { return ReduceSum(Cast(condition, DType::kInt64)); }

// Fails the builder unless the scores are for tokens, and the names are tags, one for each class.
bool CheckTagged(const Var& scores, const std::vector<std::string>& class_names, int64_t axis) {
  Builder builder = scores.builder();
  if (class_names.empty()) {
    builder.Fail("chunks are told by the names of the classes, such as B-PER, but there are none");
  } else if (!AreChunkTags(class_names)) {
    const auto odd = std::ranges::find_if_not(class_names, IsTag);
    builder.Fail(Text(
        "chunks need classes with names such as O, B-PER and I-PER, but ",
        odd == class_names.end() ? "no class begins a chunk" : Text("one is named '", *odd, "'"),
        "; use accuracy or f1 to judge single tokens"));
  } else if (scores.rank() != 3 || scores.dim(axis) != std::ssize(class_names)) {
    builder.Fail(Text("the scores are ", scores.shape(), ", expected a batch, a length, and the ",
                      class_names.size(), " classes along axis ", axis));
  }
  return builder.status().ok();
}

Metric FromChunkCounts(const Var& scores, const Var& labels,
                       const std::vector<std::string>& class_names, const AccuracyOptions& options,
                       CountFormula formula) {
  if (!CheckTagged(scores, class_names, options.axis)) return {};
  const Judged tokens = Judge(scores, labels, options.axis, options.ignore_index);
  if (!scores.builder().status().ok()) return {};
  const Shape& shape = tokens.shape;
  const Var is_counted = Reshape(tokens.is_counted, shape);
  const CodeTables tables = TablesOf(class_names);
  const Chunks actual = ChunksOf(PackedCodes(Reshape(tokens.wanted, shape), is_counted), tables);
  const Chunks predicted =
      ChunksOf(PackedCodes(Reshape(tokens.Predicted(), shape), is_counted), tables);

  const Var both_start = actual.starts & predicted.starts;
  const Var same_type = Equal(actual.type, predicted.type);
  const Var same_size = Equal(actual.size, predicted.size);
  const auto finish = [formula](const std::vector<Tensor>& totals) {
    const double right = totals[0].At(0);
    return right == 0 ? 0 : formula(right, totals[1].At(0), totals[2].At(0));
  };
  return {{CountOf(both_start & same_type & same_size), CountOf(predicted.starts),
           CountOf(actual.starts)},
          finish,
          Direction::kHigherIsBetter};
}

}  // namespace

bool AreChunkTags(const std::vector<std::string>& names) {
  // Other bare letters could be anything, such as the sizes S, M and L.
  const auto shows_scheme = [](const std::string& name) {
    return name.size() > 1 || name == "B" || name == "I";
  };
  return std::ranges::all_of(names, IsTag) && std::ranges::any_of(names, shows_scheme);
}

Metric ChunkPrecision(const Arg& scores, const Arg& labels,
                      const std::vector<std::string>& class_names, const AccuracyOptions& options) {
  return FromChunkCounts(scores, labels, class_names, options, PrecisionOfCounts);
}

Metric ChunkRecall(const Arg& scores, const Arg& labels,
                   const std::vector<std::string>& class_names, const AccuracyOptions& options) {
  return FromChunkCounts(scores, labels, class_names, options, RecallOfCounts);
}

Metric ChunkF1Score(const Arg& scores, const Arg& labels,
                    const std::vector<std::string>& class_names, const AccuracyOptions& options) {
  return FromChunkCounts(scores, labels, class_names, options, F1OfCounts);
}

}  // namespace scull

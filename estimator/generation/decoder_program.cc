#include "scull/estimator/generation/decoder_program.h"

#include <map>

#include "scull/framework/transforms.h"
#include "scull/operators/nn/cached_attention.h"
#include "scull/operators/operators.h"

namespace scull {
namespace {

constexpr char kLogits[] = "next_logits";

// The name of the new rows for one of the cache's tables.
std::string NewRowsOf(const std::string& table) { return table + ".new"; }

// All but the writes to the cache. Its tables are inputs here, and are listed in `tables`, because
// the model would take any state that is declared within it for one of its weights.
absl::StatusOr<ProgramPair> BuildReading(const ImportedModel& model, const CacheSize& size,
                                         std::vector<std::string>& tables) {
  Builder builder(StandardOps());
  const Var ids = builder.Input(kNewIds, DType::kInt64, {"batch", "length"});
  const Var positions = builder.Input(kNewPositions, DType::kInt64, ids.shape());
  const Var starts = builder.Input(kCacheStarts, DType::kInt64, {"batch"});
  const Var past = builder.Input(kCachePast, DType::kInt64, {"batch"});
  const Var last = builder.Input(kLastToken, DType::kInt64, {"batch"});
  const Dim tokens = ids.dim(0) * ids.dim(1);

  const auto table_for = [&](const Var& fresh, const std::string& name) {
    const auto in_root = builder.InRootScope();
    const int64_t width = fresh.dim(2).value() * fresh.dim(3).value();
    tables.push_back(name);
    builder.Name(NewRowsOf(name), Reshape(fresh, {tokens, width}));
    return builder.Input(name, DType::kFloat32, {size.slots * size.capacity, width});
  };
  const Attend attend = [&](const CausalAttention& in) {
    if (!in.query.ok() || !in.key.ok() || !in.value.ok()) return in.query;
    const AttentionCache cache{.keys = table_for(in.key, Text("cache.", in.layer, ".keys")),
                               .values = table_for(in.value, Text("cache.", in.layer, ".values")),
                               .starts = starts,
                               .past = past,
                               .capacity = size.capacity};
    return AttentionWithCache(in.query, in.key, in.value, cache,
                              {.scale = in.scale, .window = in.window.value_or(0)});
  };
  const auto [hidden, head] =
      model.BuildDecoder({.input_ids = ids, .position_ids = positions, .attend = attend});
  SCULL_RETURN_IF_ERROR(builder.status());

  const Var of_last = GatherAlong(Reshape(hidden, {tokens, hidden.dim(2)}), Unsqueeze(last, 1), 0);
  builder.Name(kLogits, Matmul(of_last, head, {.transpose_b = true}));
  return builder.Build();
}

}  // namespace

// CloneForTest turns dropout off, but it would also drop the writes, so they are added after it.
absl::StatusOr<DecoderProgram> DecoderProgram::Build(const ImportedModel& model,
                                                     const CacheSize& size) {
  DecoderProgram result;
  SCULL_ASSIGN_OR_RETURN(ProgramPair reading, BuildReading(model, size, result.tables));
  SCULL_ASSIGN_OR_RETURN(reading.main, CloneForTest(reading.main));

  Builder builder(StandardOps());
  std::map<std::string, Var> cache;
  for (const std::string& table : result.tables)
    cache[table] =
        builder.State(table, ToInts(reading.main.FindVar(table)->type.shape), ConstantInit(0));
  std::map<std::string, Var> values = builder.Append(reading, cache);
  const Var rows = Reshape(builder.Input(kNewRows, DType::kInt64, {"batch", "length"}), {-1});
  SCULL_RETURN_IF_ERROR(builder.status());
  for (const std::string& table : result.tables)
    builder.AssignRows(cache[table], rows, values[NewRowsOf(table)]);
  result.logits = values[kLogits].name();
  SCULL_ASSIGN_OR_RETURN(result.programs, builder.Build());
  return result;
}

}  // namespace scull

#include "scull/estimator/memory/memory_need.h"

#include <algorithm>
#include <limits>
#include <set>

#include "scull/estimator/memory/process_memory.h"
#include "scull/estimator/step/split_step.h"
#include "scull/estimator/step/turn_programs.h"

namespace scull {
namespace {

// The margin, a fixed part and a share of the total. It is for code that has not run yet, the
// buffers of files, and gaps in the heap.
constexpr double kSpareBytes = 10 * kMegabyte, kSpareShare = 0.02;
// What each thread takes for its stack and its own heap.
constexpr double kThreadBytes = 0.5 * kMegabyte;

double TensorBytes(DType dtype, const Ints& dims) {
  return static_cast<double>(ElementCount(dims)) * static_cast<double>(SizeOf(dtype));
}

int64_t DividedUp(int64_t rows, int64_t parts) { return (rows + parts - 1) / parts; }

double StateBytes(const Program& program) {
  double bytes = 0;
  for (const VarDesc& var : program.VarsOfKind(VarKind::kState))
    bytes += TensorBytes(var.type.dtype, ToInts(var.type.shape));
  return bytes;
}

// The bytes of the frozen weights that were imported. Their state shares the startup program's
// constant, so starting a run takes no memory for them.
double ImportedFrozenBytes(const Program& startup, const Program& main) {
  std::set<std::string> constants, written;
  for (const OpDesc& op : main.ops()) written.insert(op.outputs.begin(), op.outputs.end());
  double bytes = 0;
  for (const OpDesc& op : startup.ops()) {
    // Every first value goes through a broadcast, which may leave it as it is.
    const bool is_same_constant =
        op.type == "broadcast" && constants.contains(op.inputs[0]) &&
        startup.FindVar(op.inputs[0])->type == startup.FindVar(op.outputs[0])->type;
    if (op.type == "constant" || is_same_constant) constants.insert(op.outputs[0]);
    if (op.type != "assign" || !constants.contains(op.inputs[0])) continue;
    const VarDesc* state = main.FindVar(op.outputs[0]);
    if (state != nullptr && !written.contains(state->name))
      bytes += TensorBytes(state->type.dtype, ToInts(state->type.shape));
  }
  return bytes;
}

// The numbers of rows that the executor sees in an epoch. The last batch may be short, and the
// pieces of a batch may differ by a row.
std::set<int64_t> PieceSizes(int64_t epoch_rows, int64_t batch_size, int64_t pieces) {
  std::set<int64_t> sizes;
  const int64_t whole = epoch_rows == 0 ? batch_size : std::min(epoch_rows, batch_size);
  for (const int64_t rows : {whole, epoch_rows % batch_size})
    sizes.insert({DividedUp(rows, pieces), rows / pieces});
  sizes.erase(0);
  return sizes;
}

// The bytes of all the batches of one reader that can exist at once.
double BatchesInFlight(double batch_bytes) {
  const double ahead = std::min(kPrefetchBatches * batch_bytes, kPrefetchBytes + batch_bytes);
  // Beside those that are read ahead, one each is being read, waiting, in use and converted.
  constexpr double kFewestAhead = 2, kOthers = 4;
  return std::max(kFewestAhead * batch_bytes, ahead) + kOthers * batch_bytes;
}

// An evaluation keeps its totals, and every row that a metric gathers, as doubles.
double TotalsBytes(const BuiltModel& eval, int64_t epoch_rows,
                   const std::map<std::string, Ints>& largest_row) {
  SymbolValues sizes = {{kBatchSymbol, epoch_rows}};
  for (const auto& [name, dims] : largest_row) {
    const VarDesc* input = eval.main.FindVar(name);
    if (input == nullptr || input->type.shape.size() != dims.size() + 1) continue;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const std::string symbol = input->type.shape[axis + 1].symbol();
      if (!symbol.empty()) sizes.emplace(symbol, dims[axis]);
    }
  }
  // A list that grows is copied. A table is also copied into the result, the log and the report.
  constexpr double kCopiesOfRows = 2, kCopiesOfTables = 8;
  // A metric that reads the data twice also makes thresholds and counts from its rows.
  constexpr double kCopiesToRecount = 8;
  double values = 0;
  auto fetch = eval.fetches.begin();
  for (const auto& [name, metric] : eval.metrics) {
    for (size_t i = 0; i < metric.statistic_count + metric.gathered_count; ++i) {
      const Shape& shape = eval.main.FindVar(*fetch++)->type.shape;
      const Dim count = Product(shape).Substitute(sizes);
      if (!count.is_constant()) continue;
      const double copies_of_rows = metric.recount ? kCopiesToRecount : kCopiesOfRows;
      values += static_cast<double>(count.value()) *
                (IsConstant(shape) ? kCopiesOfTables : copies_of_rows);
    }
    fetch += static_cast<int64_t>(metric.reread_count);
    values += static_cast<double>(metric.table_size) * kCopiesOfTables;
  }
  return values * sizeof(double);
}

// The bytes that a run of the plan works in.
double WorkingBytes(const PlanSummary& plan) {
  return static_cast<double>(std::max(plan.arena_bytes, plan.preparation_arena_bytes) +
                             plan.fetch_bytes);
}

// Describes the training plan in `need`, if it has the largest arena so far.
void NoteTrainingPlan(const PlanSummary& plan, MemoryNeed& need) {
  if (static_cast<double>(plan.arena_bytes) <= need.training_arena) return;
  need.training_arena = static_cast<double>(plan.arena_bytes);
  need.recomputed_steps = std::ranges::count_if(plan.steps, &StepSummary::is_recomputed);
  double repeated = 0, others = 0;
  for (const StepSummary& step : plan.steps) (step.is_recomputed ? repeated : others) += step.flops;
  need.recomputed_share = others > 0 ? repeated / others : 0;
}

}  // namespace

// Compiles plans and keeps them, as the run's executor will.
class MemoryForecast::Plans {
 public:
  explicit Plans(const ExecutorOptions& options) : executor_(KeepingEveryPlan(options)) {}

  absl::StatusOr<PlanSummary> Add(const Program& program, const std::vector<std::string>& fetches,
                                  const std::map<std::string, Ints>& row_dims, int64_t rows) {
    TensorMap feeds;
    for (const VarDesc& input : program.VarsOfKind(VarKind::kInput)) {
      if (!row_dims.contains(input.name)) continue;
      Ints dims = row_dims.at(input.name);
      dims.insert(dims.begin(), rows);
      static constexpr int64_t kNeverRead = 0;  // Compiling looks only at the shapes of feeds.
      SCULL_ASSIGN_OR_RETURN(feeds[input.name],
                             Tensor::Borrow(input.type.dtype, dims, &kNeverRead));
    }
    FeedRowOffset(program, 0, feeds);
    ReleaseFreedMemory();
    SCULL_ASSIGN_OR_RETURN(const ProcessMemory before, MeasureProcess());
    SCULL_ASSIGN_OR_RETURN(PlanSummary plan, executor_.Compile(program, feeds, fetches));
    // Unless the compiler set a new peak, the heap that it left behind shows what it took.
    SCULL_ASSIGN_OR_RETURN(const ProcessMemory after, MeasureProcess());
    const double reached = after.peak > before.peak ? after.peak : after.resident;
    compiling = std::max(compiling, reached - before.resident);

    double own_packed = 0;
    for (const auto& [key, bytes] : plan.kept_bytes) {
      own_packed += static_cast<double>(bytes);
      if (packed_keys_.insert(key).second) packed += static_cast<double>(bytes);
    }
    repacking = std::max(repacking, own_packed);
    return plan;
  }

  int threads() const { return executor_.threads(); }
  double count() const { return static_cast<double>(executor_.compilations()); }

  double compiling = 0;  // The most that one compilation takes.
  double packed = 0;     // Weights that are kept in a kernel's own layout.
  double repacking = 0;  // A plan packs its weights anew before it lets the old ones go.

 private:
  static ExecutorOptions KeepingEveryPlan(ExecutorOptions options) {
    options.plan_cache_size = std::numeric_limits<int>::max();
    return options;
  }

  const Executor executor_;
  std::set<uint64_t> packed_keys_;
};

absl::StatusOr<MemoryForecast::Source> MemoryForecast::Survey(const Dataset& data,
                                                              const BatchOptions& reading,
                                                              std::optional<int64_t> most_batches) {
  Source source{.data = &data, .rows = data.row_count().value_or(0)};
  const bool varies = std::ranges::any_of(data.fields(), &Field::has_any_length);
  SCULL_ASSIGN_OR_RETURN(source.reader, data.Open(reading));
  for (int64_t read = 0; read == 0 || (varies && read != most_batches); ++read) {
    SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> batch, source.reader->Next());
    if (!batch) break;
    for (const auto& [name, tensor] : batch->tensors) {
      Ints& largest = source.largest_row[name];
      largest.resize(tensor.rank() - 1);
      for (size_t i = 0; i < largest.size(); ++i)
        largest[i] = std::max(largest[i], tensor.dims()[i + 1]);
    }
  }
  if (source.largest_row.empty()) return InvalidArgument("the data has no rows");
  for (const Field& field : data.fields())
    source.row_bytes += TensorBytes(field.dtype, source.largest_row[field.name]);
  return source;
}

absl::StatusOr<MemoryForecast> MemoryForecast::For(const ModelFunction& model,
                                                   const RunConfig& config, const Dataset& train,
                                                   const Dataset* eval) {
  MemoryForecast forecast(model, config);
  const BatchOptions training{.batch_size = config.batch_size,
                              .shuffle = config.shuffle,
                              .seed = static_cast<uint64_t>(config.seed)};
  // Data of unknown size may have no end.
  const std::optional<int64_t> most_batches = train.row_count() ? std::nullopt : config.max_steps;
  SCULL_ASSIGN_OR_RETURN(forecast.train_, Survey(train, training, most_batches));

  std::vector<const Dataset*> sets;
  if (eval != nullptr) sets.push_back(eval);
  for (const NamedDataset& set : config.eval_sets) sets.push_back(set.data.get());
  const BatchOptions evaluating{.batch_size = config.eval_batch_size.value_or(config.batch_size)};
  for (const Dataset* set : sets) {
    SCULL_ASSIGN_OR_RETURN(forecast.eval_sets_.emplace_back(),
                           Survey(*set, evaluating, std::nullopt));
  }
  return forecast;
}

SymbolValues MemoryForecast::lengths() const {
  SymbolValues lengths;
  for (const Field& field : train_.data->fields()) {
    const Ints& largest = train_.largest_row.at(field.name);
    for (size_t i = 0; i < largest.size(); ++i) {
      if (field.row_dims[i] == kAnyLength) lengths[field.LengthName()] = largest[i];
    }
  }
  return lengths;
}

absl::StatusOr<MemoryNeed> MemoryForecast::NeedWith(const BatchSizes& sizes) {
  TrainerOptions options =
      TrainerOptionsOf(config_, eval_sets_.empty() ? nullptr : eval_sets_.front().data);
  options.batch_parts = sizes.parts;
  options.executor.arena_budget = sizes.arena_budget;
  const std::vector<Field>& fields = train_.data->fields();
  SCULL_ASSIGN_OR_RETURN(const BuiltModel train, BuildModel(model_, fields, Mode::kTrain, options));
  SCULL_ASSIGN_OR_RETURN(const TurnPrograms turns, TurnPrograms::Of(train));
  SCULL_ASSIGN_OR_RETURN(auto possible, BuildEvaluationIfPossible(model_, fields, options));
  const BuiltModel eval = std::move(possible).value_or(BuiltModel());
  SCULL_ASSIGN_OR_RETURN(const BuiltModel predict,
                         BuildModel(model_, fields, Mode::kPredict, options));
  Plans plans(options.executor);
  ReleaseFreedMemory();
  SCULL_ASSIGN_OR_RETURN(const ProcessMemory without_plans, MeasureProcess());

  const int64_t ranks = config_.ranks != nullptr ? config_.ranks->size() : 1;
  // A step that is logged also fetches the summaries, and so has a plan of its own.
  std::vector<std::string> logged = train.fetches;
  for (const auto& [name, var] : train.scalars) logged.push_back(var);
  for (const auto& [name, var] : train.histograms) logged.push_back(var);
  MemoryNeed need;
  double training = 0, evaluating = 0, totals = 0;
  for (const int64_t rows : PieceSizes(train_.rows, config_.batch_size, sizes.parts * ranks)) {
    for (const std::vector<std::string>& fetches : std::set{train.fetches, logged}) {
      for (const Program& turn : turns.all()) {
        SCULL_ASSIGN_OR_RETURN(const PlanSummary plan,
                               plans.Add(turn, fetches, train_.largest_row, rows));
        training = std::max(training, WorkingBytes(plan));
        NoteTrainingPlan(plan, need);
      }
    }
  }
  double eval_batches = 0;
  for (const Source& set : eval_sets_) {
    for (const int64_t rows : PieceSizes(set.rows, sizes.eval_rows, ranks)) {
      SCULL_ASSIGN_OR_RETURN(const PlanSummary plan,
                             plans.Add(eval.main, eval.fetches, set.largest_row, rows));
      evaluating = std::max(evaluating, WorkingBytes(plan));
    }
    totals = std::max(totals, TotalsBytes(eval, set.rows, set.largest_row));
    eval_batches = std::max(eval_batches,
                            BatchesInFlight(set.row_bytes * static_cast<double>(sizes.eval_rows)));
  }
  SCULL_ASSIGN_OR_RETURN(const PlanSummary startup, plans.Add(train.startup, {}, {}, 0));
  const double starting = WorkingBytes(startup);
  ReleaseFreedMemory();
  SCULL_ASSIGN_OR_RETURN(const ProcessMemory with_plans, MeasureProcess());

  // Where lengths vary, plans for other lengths fill the executor's cache.
  const double plan_bytes = std::max(0.0, with_plans.resident - without_plans.resident);
  const double cached = lengths().empty() ? 1 : options.executor.plan_cache_size / plans.count();
  const double state = StateBytes(train.main);
  const double held = without_plans.resident + plan_bytes * std::max(1.0, cached) + state +
                      plans.packed + kThreadBytes * plans.threads();
  // The executor keeps one arena, as large as the largest that it has needed. A run that resumes
  // holds the checkpoint beside its first state, but has not trained yet.
  const double resuming =
      std::max(starting, evaluating) + state - ImportedFrozenBytes(train.startup, train.main);
  const double batches =
      BatchesInFlight(train_.row_bytes * static_cast<double>(config_.batch_size)) + eval_batches;
  const double arena = std::max({starting, evaluating, training});
  const double running = arena + batches + totals + std::max(plans.compiling, plans.repacking);
  const double total = held + std::max(resuming, running);
  need.total = std::max(with_plans.peak, total * (1 + kSpareShare) + kSpareBytes);
  need.working = (arena + eval_batches) * (1 + kSpareShare);
  return need;
}

}  // namespace scull

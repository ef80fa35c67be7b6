#include "scull/io/formats/known_values.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace scull {
namespace {

constexpr int64_t kMostSymbolic = 1024;

// Comparisons give 1 or 0.
Dim Below(const Dim& a, const Dim& b) {
  if (IsNonNegative(a - b)) return 0;
  return IsNonNegative(b - a - 1) ? 1 : Min(Max(b - a, 0), 1);
}

std::optional<Dim> Truncated(const Dim& a, const Dim& b) {
  if (!IsNonNegative(b) || b == 0) return std::nullopt;
  return IsNonNegative(a) || a / b * b == a ? a / b : Max(a, 0) / b - Max(0 - a, 0) / b;
}

std::optional<Dim> Apply(Scalar op, DType operand, DType result, const Shape& x) {
  using enum Scalar;
  const bool logical = operand == DType::kBool;
  switch (op) {
    case kCast:
      if (result == DType::kBool) return Below(0, x[0]) + Below(x[0], 0);
      return SizeOf(result) >= 4 || logical ? std::optional(x[0]) : std::nullopt;
    case kFloor:
    case kRound:
      return x[0];
    case kNeg:
      return 0 - x[0];
    case kAbs:
      return IsNonNegative(x[0]) ? x[0] : Max(x[0], 0 - x[0]);
    case kAdd:
      return x[0] + x[1];
    case kSub:
      return x[0] - x[1];
    case kMul:
      return x[0] * x[1];
    case kDiv:
      return IsFloat(result) && x[0] / x[1] * x[1] != x[0] ? std::nullopt : Truncated(x[0], x[1]);
    case kRem: {
      const std::optional<Dim> quotient = Truncated(x[0], x[1]);
      return quotient ? std::optional(x[0] - *quotient * x[1]) : std::nullopt;
    }
    case kMax:
      return IsNonNegative(x[0] - x[1])   ? x[0]
             : IsNonNegative(x[1] - x[0]) ? x[1]
                                          : Max(x[0], x[1]);
    case kMin:
      return IsNonNegative(x[0] - x[1])   ? x[1]
             : IsNonNegative(x[1] - x[0]) ? x[0]
                                          : Min(x[0], x[1]);
    case kLess:
      return Below(x[0], x[1]);
    case kLessEqual:
      return 1 - Below(x[1], x[0]);
    case kEqual:
      return 1 - Below(x[0], x[1]) - Below(x[1], x[0]);
    case kSelect:
      return x[0] * x[1] + (1 - x[0]) * x[2];
    default:
      break;
  }
  if (logical && op == kNot) return 1 - x[0];
  if (logical && op == kAnd) return x[0] * x[1];
  if (logical && op == kOr) return x[0] + x[1] - x[0] * x[1];
  if (logical && op == kXor) return x[0] + x[1] - 2 * x[0] * x[1];
  return std::nullopt;
}

absl::StatusOr<std::optional<KnownValue>> FromSizes(DType dtype, const Ints& dims, Shape sizes) {
  if (!std::ranges::all_of(sizes, &Dim::is_valid)) return std::nullopt;
  const bool constant = IsConstant(sizes);
  SCULL_ASSIGN_OR_RETURN(Tensor tensor,
                         Tensor::FromValues(dims, constant ? ToInts(sizes) : Ints(sizes.size())));
  SCULL_ASSIGN_OR_RETURN(tensor, tensor.Cast(dtype));
  return KnownValue{std::move(tensor), constant ? Shape() : std::move(sizes)};
}

bool OnlyMoves(const std::string& type) {
  static const std::set<std::string> types = {"identity",  "stop_gradient", "reshape",
                                              "transpose", "broadcast",     "slice",
                                              "concat",    "split",         "gather"};
  return types.contains(type);
}

}  // namespace

bool IsNonNegative(const Dim& size) {
  return size.is_valid() && ToString(size).find('-') == std::string::npos;
}

std::optional<Shape> KnownValue::Sizes() const {
  if (!is_constant()) return symbolic;
  Shape sizes;
  const std::span<const int64_t> exact = tensor.data<int64_t>();
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double value = tensor.At(i);
    if (exact.empty() && !(value == std::floor(value) && std::abs(value) < 0x1p62))
      return std::nullopt;
    // The lowest int64 stands for "from the start", and is no valid Dim.
    sizes.emplace_back(exact.empty() ? static_cast<int64_t>(value)
                                     : std::max(exact[i], -INT64_MAX));
  }
  return sizes;
}

void KnownValues::Set(const Var& var, KnownValue value) {
  if (var.ok()) values_[draft_.IdOf(var)] = std::move(value);
}

absl::StatusOr<const KnownValue*> KnownValues::Find(const Var& var) {
  if (!var.ok()) return nullptr;
  const Graph& graph = draft_.graph;
  const int wanted = draft_.IdOf(var);
  const auto needs_no_data = [this](int id) -> bool {
    return values_.contains(id) || needs_no_data_[id];
  };
  while (std::ssize(needs_no_data_) <= wanted) {
    const int producer = graph.values[needs_no_data_.size()].producer;
    needs_no_data_.push_back(producer >= 0 && !graph.nodes[producer].def->test_form() &&
                             std::ranges::all_of(graph.nodes[producer].inputs, needs_no_data));
  }
  if (!needs_no_data(wanted)) return nullptr;
  std::set<int> nodes;
  for (std::vector<int> open = {wanted}; !open.empty();) {
    const int id = open.back();
    open.pop_back();
    if (values_.contains(id) || !nodes.insert(graph.values[id].producer).second) continue;
    std::ranges::copy(graph.nodes[graph.values[id].producer].inputs, std::back_inserter(open));
  }
  for (const int node : nodes) SCULL_RETURN_IF_ERROR(Evaluate(graph.nodes[node]));
  const std::optional<KnownValue>& value = values_[wanted];
  return value ? &*value : nullptr;
}

absl::Status KnownValues::Evaluate(const Node& node) {
  const std::string& type = node.op.type;
  const Attrs& attrs = node.op.attrs;
  std::vector<std::optional<KnownValue>> results(node.outputs.size());
  Operands operands;
  std::vector<Tensor> tensors;
  std::set<std::string> assumed;
  for (const int id : node.inputs) {
    if (!values_[id]) continue;
    operands.push_back(&*values_[id]);
    tensors.push_back(values_[id]->tensor);
    assumed.insert(values_[id]->assumed.begin(), values_[id]->assumed.end());
  }
  if (type == "constant") {
    results[0] = {attrs.TensorOf("value")};
  } else if (type == "dim") {
    SCULL_ASSIGN_OR_RETURN(results[0], FromSizes(DType::kInt64, {}, attrs.ShapeOf("size")));
  } else if (operands.size() < node.inputs.size() || !SymbolsOf(attrs).empty()) {
    // Only a run can tell.
  } else if (std::ranges::all_of(operands, &KnownValue::is_constant)) {
    SCULL_ASSIGN_OR_RETURN(tensors, Run(type, attrs, tensors));
    for (size_t i = 0; i < results.size(); ++i) results[i] = {tensors[i]};
  } else if (type == "check") {
    results[0] = *operands[0];
  } else if (node.def->instruction()) {
    SCULL_ASSIGN_OR_RETURN(results[0], Computed(node, operands));
  } else if (OnlyMoves(type)) {
    for (size_t i = 0; i < results.size(); ++i) {
      SCULL_ASSIGN_OR_RETURN(results[i], Moved(type, attrs, operands, i));
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i]) results[i]->assumed = assumed;
    values_[node.outputs[i]] = std::move(results[i]);
  }
  return {};
}

absl::StatusOr<std::vector<Tensor>> KnownValues::Run(const std::string& type, const Attrs& attrs,
                                                     const std::vector<Tensor>& operands) const {
  Builder builder(draft_.graph.registry);
  const auto at = builder.At("on constants");
  Vars inputs;
  TensorMap feeds;
  for (const Tensor& operand : operands) {
    inputs.push_back(
        builder.Input(Text("x", inputs.size()), operand.dtype(), ToShape(operand.dims())));
    feeds[inputs.back().name()] = operand;
  }
  std::vector<std::string> fetches;
  for (const Var& output : builder.OpOutputs(type, inputs, attrs)) fetches.push_back(output.name());
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
  return executor_.Run(programs.main, feeds, fetches, Scope());
}

// Runs the op on the elements' serial numbers, to see where each goes. Number 0 is a gather's 0.
KnownValues::Result KnownValues::Moved(const std::string& type, const Attrs& attrs,
                                       const Operands& operands, size_t output) const {
  Shape elements = {0};
  std::vector<Tensor> numbered;
  for (const KnownValue* operand : operands) {
    if (operand->tensor.size() > kMostSymbolic) return std::nullopt;
    if (type == "gather" && !numbered.empty()) {
      if (!operand->is_constant()) return std::nullopt;
      numbered.push_back(operand->tensor);
      continue;
    }
    const std::optional<Shape> sizes = operand->Sizes();
    if (!sizes) return std::nullopt;
    Ints numbers(sizes->size());
    std::iota(numbers.begin(), numbers.end(), std::ssize(elements));
    elements.insert(elements.end(), sizes->begin(), sizes->end());
    SCULL_ASSIGN_OR_RETURN(numbered.emplace_back(),
                           Tensor::FromValues(operand->tensor.dims(), numbers));
  }
  if (type == "broadcast" && Product(attrs.ShapeOf("shape")).value() > kMostSymbolic)
    return std::nullopt;
  SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> moved, Run(type, attrs, numbered));
  Shape sizes;
  for (const int64_t number : moved[output].data<int64_t>()) sizes.push_back(elements[number]);
  return FromSizes(operands[0]->tensor.dtype(), moved[output].dims(), std::move(sizes));
}

KnownValues::Result KnownValues::Computed(const Node& node, const Operands& operands) const {
  const Type& type = draft_.graph.values[node.outputs[0]].type;
  std::vector<Shape> columns;
  for (const KnownValue* operand : operands) {
    SCULL_ASSIGN_OR_RETURN(const auto spread,
                           Moved("broadcast", {{"shape", type.shape}}, {operand}, 0));
    if (!spread) return std::nullopt;
    columns.push_back(spread->Sizes().value_or(Shape()));
    if (std::ssize(columns.back()) != spread->tensor.size()) return std::nullopt;
  }
  Shape sizes;
  for (size_t i = 0; i < columns[0].size(); ++i) {
    Shape arguments;
    for (const Shape& column : columns) arguments.push_back(column[i]);
    const std::optional<Dim> size =
        Apply(*node.def->instruction(), operands.back()->tensor.dtype(), type.dtype, arguments);
    if (!size) return std::nullopt;
    sizes.push_back(*size);
  }
  return FromSizes(type.dtype, ToInts(type.shape), std::move(sizes));
}

}  // namespace scull

#include "scull/io/formats/import/known_values.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "scull/operators/control/loop_form.h"

namespace scull {
namespace {

// Tensors with more elements than this are not followed symbolically.
constexpr int64_t kMostSymbolic = 1024;

// 1 if a < b, and otherwise 0.
Dim Below(const Dim& a, const Dim& b) {
  if (IsNonNegative(a - b)) return 0;
  return IsNonNegative(b - a - 1) ? 1 : Min(Max(b - a, 0), 1);
}

// a / b rounded towards 0, as integer ops do; a Dim's own division rounds down.
std::optional<Dim> Truncated(const Dim& a, const Dim& b) {
  if (!IsNonNegative(b) || b == 0) return std::nullopt;
  return IsNonNegative(a) || a / b * b == a ? a / b : Max(a, 0) / b - Max(0 - a, 0) / b;
}

// An element-wise instruction on whole numbers. No value if a Dim cannot express the result.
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
      if (IsNonNegative(x[0] - x[1])) return x[0];
      return IsNonNegative(x[1] - x[0]) ? x[1] : Max(x[0], x[1]);
    case kMin:
      if (IsNonNegative(x[0] - x[1])) return x[1];
      return IsNonNegative(x[1] - x[0]) ? x[0] : Min(x[0], x[1]);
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

// A float that a size has been scaled to. Exporters compute such values on the way to a whole
// number.
struct Fraction {
  Dim numerator;
  int64_t denominator = 1;
};
using Fractions = std::vector<Fraction>;

// With larger denominators, float32 arithmetic on ordinary sizes would round, and so differ from
// the exact arithmetic here.
constexpr int64_t kLargestDenominator = 1024;

Fraction Reduced(const Dim& numerator, int64_t denominator) {
  const bool divides = numerator / denominator * denominator == numerator;
  return divides ? Fraction{numerator / denominator} : Fraction{numerator, denominator};
}

// Whether a float holds it without rounding. A rounded quotient still lies between the same two
// whole numbers, but further arithmetic on it might not.
bool IsExact(const Fraction& x) {
  return std::has_single_bit(static_cast<uint64_t>(x.denominator));
}

std::optional<Fraction> ApplyToFloats(Scalar op, DType result, const Fractions& x) {
  using enum Scalar;
  const auto& [numerator, denominator] = x[0];
  if (op == kFloor) return Fraction{numerator / denominator};
  if (op == kNeg) return Fraction{0 - numerator, denominator};
  if (op == kCast && IsFloat(result)) return x[0];
  if (op == kCast && SizeOf(result) >= 4) {
    const std::optional<Dim> whole = Truncated(numerator, denominator);
    return whole ? std::optional(Fraction{*whole}) : std::nullopt;
  }
  if (x.size() != 2 || !IsExact(x[0]) || !IsExact(x[1])) return std::nullopt;
  const Dim left = numerator * x[1].denominator, right = x[1].numerator * denominator;
  const int64_t common = denominator * x[1].denominator;
  if (op == kAdd) return Reduced(left + right, common);
  if (op == kSub) return Reduced(left - right, common);
  if (op == kMul) return Reduced(numerator * x[1].numerator, common);
  if (op == kDiv && right.is_constant() && right.value() > 0) return Reduced(left, right.value());
  return std::nullopt;
}

std::optional<Fraction> ApplyToFractions(Scalar op, DType operand, DType result,
                                         const Fractions& x) {
  Shape wholes;
  for (const Fraction& argument : x) {
    if (argument.denominator == 1) wholes.push_back(argument.numerator);
  }
  if (wholes.size() == x.size()) {
    if (const std::optional<Dim> whole = Apply(op, operand, result, wholes))
      return Fraction{*whole};
  }
  std::optional<Fraction> y = IsFloat(operand) ? ApplyToFloats(op, result, x) : std::nullopt;
  return y && y->denominator <= kLargestDenominator ? y : std::nullopt;
}

// The elements as fractions; no value if a constant one is not a multiple of 1 /
// kLargestDenominator.
std::optional<Fractions> FractionsOf(const KnownValue& value) {
  Fractions elements;
  if (const std::optional<Shape> sizes = value.Sizes()) {
    for (const Dim& size : *sizes) elements.push_back({size});
    return elements;
  }
  for (int64_t i = 0; i < value.tensor.size(); ++i) {
    if (!value.is_constant()) {
      elements.push_back({value.symbolic[i], value.denominators[i]});
      continue;
    }
    const double scaled = value.tensor.At(i) * kLargestDenominator;
    if (!(scaled == std::floor(scaled) && std::abs(scaled) < 0x1p62)) return std::nullopt;
    const auto numerator = static_cast<int64_t>(scaled);
    const int64_t shared = std::gcd(numerator, kLargestDenominator);
    elements.push_back({numerator / shared, kLargestDenominator / shared});
  }
  return elements;
}

absl::StatusOr<std::optional<KnownValue>> FromFractions(DType dtype, const Ints& dims,
                                                        const Fractions& elements) {
  Shape sizes;
  Ints denominators;
  for (const auto& [numerator, denominator] : elements) {
    if (!numerator.is_valid()) return std::nullopt;
    sizes.push_back(numerator);
    denominators.push_back(denominator);
  }
  const bool are_whole = denominators == Ints(elements.size(), 1);
  KnownValue value;
  if (!IsConstant(sizes)) {
    SCULL_ASSIGN_OR_RETURN(value.tensor, Tensor::Zeros(dtype, dims));
    value.symbolic = std::move(sizes);
    if (!are_whole) value.denominators = std::move(denominators);
    return value;
  }
  std::vector<double> quotients;
  for (const auto& [numerator, denominator] : elements)
    quotients.push_back(static_cast<double>(numerator.value()) / static_cast<double>(denominator));
  SCULL_ASSIGN_OR_RETURN(const Tensor numbers, are_whole ? Tensor::FromValues(dims, ToInts(sizes))
                                                         : Tensor::FromValues(dims, quotients));
  SCULL_ASSIGN_OR_RETURN(value.tensor, numbers.Cast(dtype));
  return value;
}

bool OnlyMoves(const std::string& type) {
  static const std::set<std::string> types = {"identity",  "stop_gradient", "reshape",
                                              "transpose", "broadcast",     "slice",
                                              "concat",    "split",         "gather"};
  return types.contains(type);
}

bool HoldsLoop(const OpDesc& op) {
  return std::ranges::any_of(op.attrs.values(), [](const auto& named) {
    const Attr& attr = named.second;
    return attr.kind() == AttrKind::kBlock &&
           std::ranges::any_of(attr.as<BlockPointer>()->ops, [](const OpDesc& inner) {
             return IsLoop(inner.type) || HoldsLoop(inner);
           });
  });
}

// A small file can describe a loop of any length, which must not run while the file is only read.
bool MayTakeLong(const OpDesc& op, const Types& inputs) {
  constexpr int64_t kMostTurns = 1 << 16;
  if (HoldsLoop(op)) return true;
  return IsLoop(op.type) && PositionsOf(op.type, op.attrs, inputs).value() > kMostTurns;
}

}  // namespace

bool IsNonNegative(const Dim& size) {
  // Symbols are never negative, so only a minus sign can make a size so.
  return size.is_valid() && ToString(size).find('-') == std::string::npos;
}

std::optional<Shape> KnownValue::Sizes() const {
  if (!is_constant()) return denominators.empty() ? std::optional(symbolic) : std::nullopt;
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
  if (var.ok()) values_[editor_.IdOf(var)] = std::move(value);
}

absl::StatusOr<const KnownValue*> KnownValues::Find(const Var& var) {
  if (!var.ok()) return nullptr;
  const Graph& graph = editor_.graph();
  const int wanted = editor_.IdOf(var);
  const auto needs_no_data = [this](int id) -> bool {
    return values_.contains(id) || needs_no_data_[id];
  };
  while (std::ssize(needs_no_data_) <= wanted) {
    const Node* producer = graph.ProducerOf(static_cast<int>(needs_no_data_.size()));
    // An op with a test form depends on the mode, and so has no one value.
    needs_no_data_.push_back(producer != nullptr && !producer->def->test_form() &&
                             std::ranges::all_of(producer->inputs, needs_no_data));
  }
  if (!needs_no_data(wanted)) return nullptr;
  std::set<int> nodes;
  for (std::vector<int> open = {wanted}; !open.empty();) {
    const int id = open.back();
    open.pop_back();
    if (values_.contains(id) || !nodes.insert(graph.values[id].producer).second) continue;
    std::ranges::copy(graph.ProducerOf(id)->inputs, std::back_inserter(open));
  }
  for (const int node : nodes) SCULL_RETURN_IF_ERROR(Evaluate(graph.nodes[node]));
  const std::optional<KnownValue>& value = values_[wanted];
  return value ? &*value : nullptr;
}

std::optional<Tensor> KnownValues::IfConstant(const Var& var) {
  const KnownValue* found = Find(var).value_or(nullptr);
  if (found == nullptr || !found->is_constant() || !found->assumed.empty()) return std::nullopt;
  return found->tensor;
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
    SCULL_ASSIGN_OR_RETURN(results[0],
                           FromFractions(DType::kInt64, {}, {Fraction{attrs.ShapeOf("size")[0]}}));
  } else if (operands.size() < node.inputs.size() || !SymbolsOf(attrs).empty() ||
             MayTakeLong(node.op, editor_.graph().TypesOf(node.inputs))) {
    // Only a run can tell, or should.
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
  Builder builder(editor_.graph().registry);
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

// Runs the op on the elements' serial numbers, to see where each goes. Number 0 stands for the zero
// that a gather gives for an index out of range.
KnownValues::Result KnownValues::Moved(const std::string& type, const Attrs& attrs,
                                       const Operands& operands, size_t output) const {
  Fractions elements = {Fraction{0}};
  std::vector<Tensor> numbered;
  for (const KnownValue* operand : operands) {
    if (operand->tensor.size() > kMostSymbolic) return std::nullopt;
    if (type == "gather" && !numbered.empty()) {
      if (!operand->is_constant()) return std::nullopt;
      numbered.push_back(operand->tensor);
      continue;
    }
    const std::optional<Fractions> sizes = FractionsOf(*operand);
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
  Fractions sizes;
  for (const int64_t number : moved[output].data<int64_t>()) sizes.push_back(elements[number]);
  return FromFractions(operands[0]->tensor.dtype(), moved[output].dims(), sizes);
}

KnownValues::Result KnownValues::Computed(const Node& node, const Operands& operands) const {
  const Type& type = editor_.graph().values[node.outputs[0]].type;
  std::vector<Fractions> columns;
  for (const KnownValue* operand : operands) {
    SCULL_ASSIGN_OR_RETURN(const auto spread,
                           Moved("broadcast", {{"shape", type.shape}}, {operand}, 0));
    if (!spread) return std::nullopt;
    columns.push_back(FractionsOf(*spread).value_or(Fractions()));
    if (std::ssize(columns.back()) != spread->tensor.size()) return std::nullopt;
  }
  Fractions sizes;
  for (size_t i = 0; i < columns[0].size(); ++i) {
    Fractions arguments;
    for (const Fractions& column : columns) arguments.push_back(column[i]);
    const std::optional<Fraction> size = ApplyToFractions(
        *node.def->instruction(), operands.back()->tensor.dtype(), type.dtype, arguments);
    if (!size) return std::nullopt;
    sizes.push_back(*size);
  }
  return FromFractions(type.dtype, ToInts(type.shape), sizes);
}

}  // namespace scull

#include "scull/framework/op_def.h"

#include <algorithm>

#include "scull/framework/primitives.h"

namespace scull {
namespace {

// What an instruction's operands must be, or null if `dtype` is one of those.
const char* OperandComplaint(Scalar instruction, DType dtype) {
  using enum Scalar;
  switch (instruction) {
    case kCast:
    case kMax:
    case kMin:
    case kEqual:
    case kLess:
    case kLessEqual:
    case kSelect:
      return nullptr;
    case kNeg:
    case kAbs:
    case kAdd:
    case kSub:
    case kMul:
    case kDiv:
    case kRem:
      return dtype != DType::kBool ? nullptr : "numbers";
    case kNot:
    case kAnd:
    case kOr:
    case kXor:
      return !IsFloat(dtype) ? nullptr : "bools or integers";
    case kHash:
    case kUniform:
      return dtype == DType::kInt64 ? nullptr : "int64";
    default:
      return IsFloat(dtype) ? nullptr : "floats";
  }
}

absl::StatusOr<Types> InferElementWise(Scalar instruction, const Types& inputs,
                                       const Attrs& attrs) {
  using enum Scalar;
  Type result{inputs.back().dtype};
  for (size_t i = 0; i < inputs.size(); ++i) {
    SCULL_ASSIGN_OR_RETURN(result.shape, BroadcastShapes(result.shape, inputs[i].shape));
    if (instruction == kSelect && i == 0) {
      if (inputs[0].dtype != DType::kBool) return InvalidArgument("the condition must be bool");
    } else if (inputs[i].dtype != result.dtype) {
      return InvalidArgument("element types ", inputs[i].dtype, " and ", result.dtype,
                             " differ; cast one of them");
    }
  }
  if (const char* wanted = OperandComplaint(instruction, result.dtype)) {
    return InvalidArgument("it takes ", wanted, ", not ", result.dtype);
  }
  if (instruction == kEqual || instruction == kLess || instruction == kLessEqual) {
    result.dtype = DType::kBool;
  } else if (instruction == kUniform) {
    result.dtype = DType::kFloat32;
  } else if (instruction == kCast) {
    SCULL_ASSIGN_OR_RETURN(result.dtype, DTypeNamed(attrs.String("dtype")));
  }
  return Types{result};
}

}  // namespace

Var GradContext::dy(size_t index) const {
  return has_dy(index) ? gradients_[index] : FullLike(y(index), 0);
}

OpDef& OpDef::Inputs(int least, int most) {
  least_inputs_ = least;
  most_inputs_ = most;
  return *this;
}

OpDef& OpDef::Outputs(int count) {
  outputs_ = count;
  return *this;
}

OpDef& OpDef::RequiredAttr(std::string name, AttrKind kind) {
  attrs_.push_back({std::move(name), kind});
  return *this;
}

OpDef& OpDef::OptionalAttr(std::string name, Attr default_value) {
  const AttrKind kind = default_value.kind();
  attrs_.push_back({std::move(name), kind, std::move(default_value)});
  return *this;
}

OpDef& OpDef::Infers(ShapeRule rule) {
  shape_rule_ = std::move(rule);
  return *this;
}

OpDef& OpDef::Gradient(GradientRule rule) {
  gradient_ = std::move(rule);
  return *this;
}

OpDef& OpDef::StopsGradient() {
  stops_gradient_ = true;
  return *this;
}

OpDef& OpDef::Decomposes(Rewrite rule) {
  decomposition_ = std::move(rule);
  return *this;
}

OpDef& OpDef::TestForm(Rewrite rule) {
  test_form_ = std::move(rule);
  return *this;
}

OpDef& OpDef::ElementWise(Scalar instruction) {
  instruction_ = instruction;
  primitive_ = true;
  return Inputs(Arity(instruction)).Infers([instruction](const Types& inputs, const Attrs& attrs) {
    return InferElementWise(instruction, inputs, attrs);
  });
}

absl::Status OpDef::CheckComplete() const {
  if (type_.empty()) return InvalidArgument("an op needs a name");
  if (!shape_rule_) return InvalidArgument("op '", type_, "' needs a shape rule");
  if (outputs_ < 1) return InvalidArgument("op '", type_, "' needs an output");
  if (!primitive_ && !decomposition_) {
    return InvalidArgument("op '", type_, "' needs a decomposition or a scalar instruction");
  }
  return {};
}

absl::StatusOr<Attrs> OpDef::CompleteAttrs(const Attrs& given) const {
  for (const auto& [name, value] : given.values()) {
    if (std::ranges::find(attrs_, name, &AttrDef::name) != attrs_.end()) continue;
    return InvalidArgument("unknown attribute '", name, "'", DidYouMean(name, NamesOf(attrs_)));
  }
  Attrs complete;
  for (const AttrDef& def : attrs_) {
    const auto found = given.values().find(def.name);
    if (found == given.values().end()) {
      if (!def.default_value) return InvalidArgument("attribute '", def.name, "' is missing");
      complete.Set(def.name, *def.default_value);
      continue;
    }
    absl::StatusOr<Attr> value = found->second.ConvertTo(def.kind);
    if (value.ok() && !std::ranges::all_of(value->as<Shape>(), &Dim::is_valid)) {
      value = InvalidArgument(*value, " has an invalid size");
    }
    if (!value.ok()) return WithContext(value.status(), Text("attribute '", def.name, "'"));
    complete.Set(def.name, *std::move(value));
  }
  return complete;
}

absl::StatusOr<Types> OpDef::Infer(const Types& inputs, const Attrs& attrs) const {
  if (std::ssize(inputs) < least_inputs_ || std::ssize(inputs) > most_inputs_) {
    const std::string range = most_inputs_ > least_inputs_ ? Text(" to ", most_inputs_) : "";
    return InvalidArgument("it takes ", least_inputs_, range, " inputs, not ", inputs.size());
  }
  SCULL_ASSIGN_OR_RETURN(Types outputs, shape_rule_(inputs, attrs));
  if (std::ssize(outputs) < least_outputs() || std::ssize(outputs) > outputs_) {
    return InvalidArgument("its shape rule gave ", outputs.size(), " types for ", least_outputs(),
                           " outputs");
  }
  return outputs;
}

absl::StatusOr<Types> SameAsInput(const Types& inputs, const Attrs&) { return Types{inputs[0]}; }

absl::StatusOr<Types> SameAsFloatInput(const Types& inputs, const Attrs&) {
  if (IsFloat(inputs[0].dtype)) return Types{inputs[0]};
  return InvalidArgument("it takes floats, not ", inputs[0].dtype, "; cast the input");
}

absl::Status ExpectType(const std::string& what, const Type& type, const Type& expected) {
  if (type == expected) return {};
  return InvalidArgument(what, " is ", type, ", expected ", expected);
}

}  // namespace scull

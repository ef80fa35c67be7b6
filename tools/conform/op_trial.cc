#include "scull/tools/conform/op_trial.h"

#include <cmath>
#include <numeric>
#include <random>

#include "scull/framework/ir/body.h"
#include "scull/framework/op_def.h"
#include "scull/operators/operators.h"

namespace scull {
namespace {

bool IsUnsigned(DType dtype) { return DTypeName(dtype)[0] == 'u'; }

// One value from each of as many equal parts of the range, shuffled, so that none are close.
Array Generate(const OpInput& input, const Ints& dims, DType each, size_t seed) {
  Array array(input.dtype.value_or(each), dims);
  std::mt19937 random(seed);
  std::vector<double>& values = array.values;
  for (size_t i = 0; i < values.size(); ++i) {
    const double place = static_cast<double>(i) + 0.25 + static_cast<double>(random()) * 0x1p-33;
    values[i] = input.low + (input.high - input.low) * place / static_cast<double>(values.size());
    std::swap(values[i], values[random() % (i + 1)]);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    double value = input.values.empty() ? values[i] : input.values[i % input.values.size()];
    if (IsFloat(array.dtype)) {
      value = static_cast<float>(value);
    } else if (array.dtype == DType::kBool) {
      value = value > 0;
    } else {
      value = std::isfinite(value) ? std::floor(input.dtype ? value : 3 * value) : 0;
      if (IsUnsigned(array.dtype)) value = std::abs(value);
    }
    values[i] = value;
  }
  return array;
}

Ints Reversed(const Ints& values) { return {values.rbegin(), values.rend()}; }

// What to feed so that ViewOf gives `x`.
Array Stored(const Array& x, Form form) {
  if (x.dims.empty() || form <= Form::kSymbolic) return x;
  const size_t last = x.dims.size() - 1;
  if (form == Form::kTransposed) {
    return {x.dtype, Reversed(x.dims), [&](const Ints& at) { return x[Reversed(at)]; }};
  }
  if (form == Form::kOffset) {
    return {x.dtype, With(x.dims, 0, x.dims[0] + 1),
            [&](const Ints& at) { return at[0] == 0 ? 1 : x[With(at, 0, at[0] - 1)]; }};
  }
  if (form == Form::kBroadcast) {
    if (x.values.empty()) return x;
    return {x.dtype, With(x.dims, last / 2, 1), [&](const Ints& at) { return x[at]; }};
  }
  return {x.dtype, With(x.dims, last, 2 * x.dims[last] + 1), [&](const Ints& at) {
            return at[last] % 2 == 0 ? 1 : x[With(at, last, x.dims[last] - 1 - at[last] / 2)];
          }};
}

Var ViewOf(const Var& stored, const Ints& dims, Form form) {
  if (dims.empty() || form <= Form::kSymbolic) return stored;
  if (form == Form::kBroadcast) return BroadcastTo(stored, ToShape(dims));
  if (form == Form::kSliced) return Slice(stored, -1, 2 * dims.back() - 1, dims.back(), -2);
  if (form == Form::kOffset) return Slice(stored, 0, 1, dims[0]);
  Ints order(dims.size());
  std::iota(order.rbegin(), order.rend(), 0);
  return Transpose(stored, order);
}

// Adds an op that writes state, together with the state "y" for it to write.
void AddWrite(Builder builder, const std::string& type, const Vars& inputs) {
  const Var& value = inputs[0];
  const Var state = builder.State("y", ToInts(value.shape()), ConstantInit(0), value.dtype());
  if (type == "assign") return builder.Assign(state, value, inputs.size() > 1 ? inputs[1] : Var());
  builder.AssignRows(state, inputs[1 % inputs.size()], inputs.back());
}

}  // namespace

Tensor ToTensor(const Array& array) {
  if (IsFloat(array.dtype)) return TensorOf(array.dims, array.values, DType::kFloat64);
  return *TensorOf(array.dims, array.values, DType::kInt64).Cast(array.dtype);
}

OpTrial::OpTrial(const OpRecord& record, const OpCase& op_case, DType dtype, int64_t batch,
                 size_t seed)
    : record_(record),
      case_(op_case),
      batch_({{"n", batch}}),
      first_seed_(1000 * seed),
      attrs_(Substitute(op_case.attrs, batch_)) {
  for (const OpInput& input : op_case.inputs) {
    const Ints dims = ToInts(Substitute(input.shape, batch_));
    operands_.push_back(Generate(input, dims, dtype, first_seed_ + operands_.size()));
  }
}

void OpTrial::RepeatAlongAnAxis() {
  for (Array& x : operands_) {
    const Array stored = Stored(x, Form::kBroadcast);
    x = Array(x.dtype, x.dims, [&](const Ints& at) { return stored[at]; });
  }
}

absl::StatusOr<OpTrial::Built> OpTrial::Build(Form form) const {
  const bool symbolic = form == Form::kSymbolic;
  Builder builder(StandardOps());
  TensorMap values;
  // This input gives the symbol "n" its value even where no operand does.
  builder.Input("rows", DType::kFloat32, {"n"});
  values["rows"] = *Tensor::Zeros(DType::kFloat32, {batch_.at("n").value()});

  Vars inputs;
  NamedVars sources;
  for (const Array& x : operands_) {
    const std::string name = Text("x", inputs.size());
    const Array stored = Stored(x, form);
    const Shape shape = symbolic ? case_.inputs[inputs.size()].shape : ToShape(stored.dims);
    values[name] = ToTensor(stored);
    inputs.push_back(ViewOf(builder.Input(name, x.dtype, shape), x.dims, form));
    if (record_.derivative != kNoGradient && IsFloat(x.dtype)) sources[name] = inputs.back();
  }
  Vars outputs;
  if (record_.function) {
    outputs = record_.function(inputs);
  } else if (StandardOps().Find(record_.type)->writes_state() && !inputs.empty()) {
    AddWrite(builder, record_.type, inputs);
    // A write by rows starts from its first operand.
    values["y"] = ToTensor(record_.type == "assign" ? Array(operands_[0].dtype, operands_[0].dims)
                                                    : operands_[0]);
  } else {
    Attrs attrs = symbolic ? case_.attrs : attrs_;
    const Attrs bodies = record_.bodies ? record_.bodies(TypesOf(inputs)) : Attrs();
    for (const auto& [name, body] : bodies.values()) {
      if (attrs.values().at(name).kind() == AttrKind::kBlock) attrs.Set(name, body);
    }
    outputs = builder.OpOutputs(record_.type, inputs, attrs);
  }
  AddResults(builder, outputs, sources);
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());

  for (size_t i = 0; i < outputs.size(); ++i) {
    const Ints dims = ToInts(Substitute(outputs[i].shape(), batch_));
    if (std::ranges::any_of(dims, [](int64_t size) { return size > 100'000; })) {
      return absl::ResourceExhaustedError(Text("the result of ", record_.type, " is too large"));
    }
    if (!builder.Find(Text("dy", i))) continue;
    values[Text("dy", i)] =
        ToTensor(Generate({{}, -1, 1}, dims, DType::kFloat32, first_seed_ + 100 + i));
  }
  for (const VarDesc& state : programs.main.VarsOfKind(VarKind::kState)) {
    if (values.contains(state.name)) continue;
    values[state.name] = ToTensor(Generate({{}, 0.5, 2}, ToInts(state.type.shape), state.type.dtype,
                                           first_seed_ + 200 + values.size()));
  }
  return Built{programs.main, values};
}

}  // namespace scull

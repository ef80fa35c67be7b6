// These rules export the element-wise ops. Where ONNX leaves an edge case undefined, such as an
// integer division by 0, they add the nodes that give Scull's result (see primitives/scalar.h).
#include <limits>
#include <numbers>

#include "absl/strings/ascii.h"
#include "scull/io/formats/export/exporter.h"
#include "scull/io/formats/onnx/wire.h"

namespace scull::exporting {
namespace {

// "Sqrt" for "sqrt".
std::string Capitalized(std::string type) {
  type[0] = absl::ascii_toupper(type[0]);
  return type;
}

Vars SameName(const OpUse& op) { return {op.As(Capitalized(op.type()), op.inputs())}; }

Vars ExportCast(const OpUse& op) {
  const Var x = op.x();
  const DType to = op.result().dtype;
  if (const std::optional<Tensor> known = KnownValue(x)) {
    if (const auto cast = known->Cast(to); cast.ok()) return {op.builder().Constant(*cast)};
  }
  if (IsHalf(x.dtype()) && to != DType::kFloat32) return {Cast(Cast(x, DType::kFloat32), to)};
  const Var y = op.As("Cast", {x}, {{"to", ToOnnxType(to)}});
  if (!IsFloat(x.dtype()) || !IsInteger(to)) return {y};

  // ONNX leaves NaN and values out of range undefined.
  const auto [least, most] = VisitDType(to, []<typename T>(T) {
    return std::pair(Tensor::Scalar(std::numeric_limits<T>::lowest()),
                     Tensor::Scalar(std::numeric_limits<T>::max()));
  });
  const Var low = Where(x < 0, op.builder().Constant(least), 0);
  const Var raised = Where(x > least.At(0), y, low);
  return {Where(x >= most.At(0), op.builder().Constant(most), raised)};
}

// An integer's quotient or remainder.
Vars DivideIntegers(const OpUse& op) {
  const Var x = op.x(0), divisor = op.x(1);
  const DType dtype = x.dtype();
  if (SizeOf(dtype) < 8 && dtype != DType::kInt32) return Widened(op);
  const bool remainder = op.type() == "rem";
  const auto divide = [&](const Var& by) {
    if (!remainder) return op.As("Div", {x, by});
    // This has the divisor's sign. With fmod, ONNX Runtime would pass through float64.
    const Var modulus = op.As("Mod", {x, by});
    if (dtype == DType::kUInt64) return modulus;
    const Var negative = x < 0;
    const Var signs_differ = negative ^ (by < 0);
    const Var crossed = signs_differ & NotEqual(modulus, 0);
    return Where(crossed, modulus - by, modulus);
  };
  if (KnownNumber(divisor).value_or(0) > 0) return {divide(divisor)};

  // Dividing by these two can trap, and multiplying by them gives the quotient.
  Var traps = Equal(divisor, 0);
  if (dtype != DType::kUInt64) traps = traps | Equal(divisor, -1);
  const Var y = divide(Where(traps, 1, divisor));
  return {remainder ? y : y * Where(traps, divisor, 1)};
}

Vars ExportDiv(const OpUse& op) {
  return IsFloat(op.x().dtype()) ? SameName(op) : DivideIntegers(op);
}

Vars ExportRem(const OpUse& op) {
  return IsFloat(op.x().dtype()) ? Vars{op.As("Mod", op.inputs(), {{"fmod", 1}})}
                                 : DivideIntegers(op);
}

Vars ExportNot(const OpUse& op) {
  if (op.x().dtype() == DType::kBool) return SameName(op);
  return {Cast(-1 - Cast(op.x(), DType::kInt64), op.x().dtype())};
}

Vars ExportBitwise(const OpUse& op) {
  const DType dtype = op.x().dtype();
  if (dtype == DType::kBool) return SameName(op);
  if (op.opset() >= 18) return {op.As("Bitwise" + Capitalized(op.type()), op.inputs())};

  // Older opsets have these for bools only, so each bit goes on its own along a new axis.
  std::vector<uint64_t> values(8 * SizeOf(dtype));
  for (size_t bit = 0; bit < values.size(); ++bit) values[bit] = uint64_t{1} << bit;
  const Var powers = op.builder().Constant(*Tensor::FromValues({std::ssize(values)}, values));
  Vars bits;
  for (const Var& x : op.inputs()) {
    const Var column = Unsqueeze(Cast(x, DType::kUInt64), -1);
    Type type{DType::kUInt64, x.shape()};
    type.shape.emplace_back(values.size());
    bits.push_back(Cast(Remainder(op.Emit("Div", type, {column, powers}), 2), DType::kBool));
  }
  const Var combined = Cast(op.builder().Op(op.type(), bits), DType::kInt64);
  const Var rows = Reshape(combined, {Product(op.result().shape), values.size()});
  return {Cast(Reshape(Matmul(rows, Cast(powers, DType::kInt64)), op.result().shape), dtype)};
}

// The two uint32 words of Threefry-2x32-20, which is Scull's random generator. Rotations are
// written as products and quotients.
Vars Threefry(const OpUse& op) {
  constexpr int64_t kWordRange = int64_t{1} << 32, kParity = 0x1BD11BDA;
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const auto words_of = [&](const Var& x) -> Vars {
    return {Cast(x, DType::kUInt32), Cast(Cast(x, DType::kUInt64) / kWordRange, DType::kUInt32)};
  };
  Vars key = words_of(op.x(0)), words = words_of(op.x(1));
  key.push_back(key[0] ^ key[1] ^ kParity);
  for (int round = 0;; ++round) {
    if (const int turn = round / 4; round % 4 == 0) {
      words = {words[0] + key[turn % 3], words[1] + key[(turn + 1) % 3] + turn};
    }
    if (round == 20) return words;
    const int64_t shift = int64_t{1} << kRotations[round % 8];
    words[0] = words[0] + words[1];
    const Var high = words[1] * shift;
    words[1] = (high + words[1] / (kWordRange / shift)) ^ words[0];
  }
}

Vars ExportHash(const OpUse& op) {
  const Vars words = Threefry(op);
  const Var high = Cast(words[1], DType::kInt64) * (int64_t{1} << 32);
  return {high + Cast(words[0], DType::kInt64)};
}

Vars ExportUniform(const OpUse& op) {
  return {Cast(Threefry(op)[0] / 256, DType::kFloat32) * 0x1p-24};
}

// Unlike exp(x) - 1, this keeps its precision near 0.
Vars ExportExpm1(const OpUse& op) {
  const Var factor = Tanh(op.x() * 0.5);
  return {factor * (Exp(op.x()) + 1)};
}

// The ratio corrects for the rounding of 1 + x.
Vars ExportLog1p(const OpUse& op) {
  const Var x = op.x(), sum = x + 1;
  const Var ratio = x / (sum - 1), tiny = Equal(sum, 1);
  const Var unchanged = tiny | Equal(x, std::numeric_limits<double>::infinity());
  return {Where(unchanged, x, Log(sum) * ratio)};
}

Vars ExportErf(const OpUse& op) {
  if (op.x().dtype() == DType::kFloat32) return SameName(op);
  return {Cast(Erf(Cast(op.x(), DType::kFloat32)), op.x().dtype())};
}

Vars ExportGelu(const OpUse& op) {
  if (op.opset() >= 20) return {op.As("Gelu", op.inputs(), op.attrs())};
  if (op.attrs().String("approximate") != "none") return {};
  // In the order that runtimes recognise.
  return {op.x() * (Erf(op.x() / std::numbers::sqrt2) + 1) * 0.5};
}

}  // namespace

Rules ElementWiseRules() {
  using enum Takes;
  Rules rules = {
      {"cast", {kAll, ExportCast}},
      {"div", {kAll, ExportDiv}},
      {"rem", {kAll, ExportRem}},
      {"not", {kAll, ExportNot}},
      {"hash", {kAll, ExportHash}},
      {"hash_to_uniform", {kAll, ExportUniform}},
      {"expm1", {kAll, ExportExpm1}},
      {"log1p", {kAll, ExportLog1p}},
      {"erf", {kAll, ExportErf}},
      {"gelu", {kFloat32, ExportGelu}},
      {"relu", {kFloats, SameName}},
      {"less", {kOrdered, SameName}},
      {"less_equal",
       {kOrdered, [](const OpUse& op) -> Vars { return {op.As("LessOrEqual", op.inputs())}; }}},
      {"maximum", {kOrdered, [](const OpUse& op) -> Vars { return {op.As("Max", op.inputs())}; }}},
      {"minimum", {kOrdered, [](const OpUse& op) -> Vars { return {op.As("Min", op.inputs())}; }}},
  };
  for (const char* type :
       {"abs", "floor", "round", "sqrt", "exp", "log", "tanh", "sin", "cos", "pow", "sigmoid"}) {
    rules[type] = {kAll, SameName};
  }
  for (const char* type : {"neg", "add", "sub", "mul", "equal", "where"}) {
    rules[type] = {kWide, SameName};
  }
  for (const char* type : {"and", "or", "xor"}) rules[type] = {kAll, ExportBitwise};
  return rules;
}

}  // namespace scull::exporting

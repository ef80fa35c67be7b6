#include "scull/executor/gpu/codegen/scalars.h"

#include <iterator>
#include <map>

#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu {
namespace {

struct Type {
  const char* name;
  int64_t size;
  int32_t bits;
  const char *lowest = nullptr, *highest = nullptr;
};

const Type& TypeOf(int32_t dtype) {
  static constexpr Type kTypes[] = {
      {"float", 4, SCULL_UINT32},
      {"double", 8, SCULL_UINT64},
      {"uchar", 1, SCULL_UINT8},
      {"schar", 1, SCULL_UINT8, "(-128)", "127"},
      {"uchar", 1, SCULL_UINT8, "0", "255"},
      {"short", 2, SCULL_UINT16, "(-32768)", "32767"},
      {"ushort", 2, SCULL_UINT16, "0", "65535"},
      {"int", 4, SCULL_UINT32, "(-0x7FFFFFFF - 1)", "0x7FFFFFFF"},
      {"uint", 4, SCULL_UINT32, "0", "0xFFFFFFFFU"},
      {"long", 8, SCULL_UINT64, "(-0x7FFFFFFFFFFFFFFFL - 1)", "0x7FFFFFFFFFFFFFFFL"},
      {"ulong", 8, SCULL_UINT64, "0", "0xFFFFFFFFFFFFFFFFUL"},
      {"ushort", 2, SCULL_UINT16}};  // The bits of a bfloat16.
  if (dtype < 0 || dtype >= std::ssize(kTypes)) throw Declined("the element type is unknown");
  return kTypes[dtype];
}

// The low bits of an integer expression.
std::string Truncated(int32_t dtype, const std::string& value) {
  return Text("as_", TypeName(dtype), "((", TypeName(BitsOf(dtype)), ")(", value, "))");
}

// Integers are computed unsigned, where overflow is defined.
std::string Wrapping(int32_t dtype, const std::string& a, const char* sign, const std::string& b) {
  if (IsFloat(dtype)) return Text(a, sign, b);
  const char* wide = SizeOf(dtype) == 8 ? "(ulong)" : "(uint)";
  return Truncated(dtype, Text(wide, a, sign, wide, b));
}

std::string Negated(int32_t dtype, const std::string& a) {
  return IsFloat(dtype) ? "-" + a : Wrapping(dtype, "0", " - ", a);
}

// Dividing by 0, or the lowest value by -1, is undefined.
std::string IntegerDivision(int32_t op, int32_t dtype, const std::string& a, const std::string& b) {
  const bool is_quotient = op == SCULL_DIV;
  const std::string by_minus_one =
      dtype == BitsOf(dtype) ? ""
                             : Text(b, " == -1 ? ", is_quotient ? Negated(dtype, a) : "0", " : ");
  return Text(b, " == 0 ? 0 : ", by_minus_one, a, is_quotient ? " / " : " % ", b);
}

std::string Extreme(int32_t dtype, const std::string& a, const char* sign, const std::string& b) {
  return Text(a, sign, b, IsFloat(dtype) ? Text(" || ", a, " != ", a) : "", " ? ", a, " : ", b);
}

}  // namespace

int64_t SizeOf(int32_t dtype) { return TypeOf(dtype).size; }
const char* TypeName(int32_t dtype) { return TypeOf(dtype).name; }
int32_t BitsOf(int32_t dtype) { return TypeOf(dtype).bits; }

std::string Cast(int32_t to, int32_t from, const std::string& a) {
  const Type& type = TypeOf(to);
  if (to == from) return a;
  if (from == SCULL_BFLOAT16) return Cast(to, SCULL_FLOAT32, Text("widened(", a, ")"));
  if (to == SCULL_BFLOAT16) {
    if (from != SCULL_FLOAT32) throw Declined("it rounds only float32 to bfloat16");
    return Text("narrowed(", a, ")");
  }
  if (to == SCULL_BOOL) return a + " != 0";
  if (IsFloat(to)) return Text("(", type.name, ")", a);
  if (!IsFloat(from)) return Truncated(to, a);
  const std::string as_float = Text("(", TypeName(from), ")");
  return Text(a, " >= ", as_float, type.highest, " ? ", type.highest, " : ", a, " > ", as_float,
              type.lowest, " ? (", type.name, ")", a, " : ", a, " < 0 ? ", type.lowest, " : 0");
}

std::string Compute(int32_t op, int32_t dtype, const std::string& a, const std::string& b,
                    const std::string& c) {
  if (dtype == SCULL_BFLOAT16) throw Declined("it only casts and moves bfloat16");
  if (op >= SCULL_FLOOR && op <= SCULL_COS) {
    constexpr const char* kNames[] = {"floor", "rint", "sqrt", "exp", "expm1", "log",
                                      "log1p", "tanh", "erf",  "sin", "cos"};
    return Text(kNames[op - SCULL_FLOOR], "(", a, ")");
  }
  static const std::map<int32_t, const char*> kPlainOperators = {
      {SCULL_AND, " & "},    {SCULL_OR, " | "},   {SCULL_XOR, " ^ "},
      {SCULL_EQUAL, " == "}, {SCULL_LESS, " < "}, {SCULL_LESS_EQUAL, " <= "}};
  if (kPlainOperators.contains(op)) return Text(a, kPlainOperators.at(op), b);
  switch (op) {
    case SCULL_NEG:
      return Negated(dtype, a);
    case SCULL_ABS:
      if (IsFloat(dtype)) return Text("fabs(", a, ")");
      return dtype == BitsOf(dtype) ? a : Text(a, " < 0 ? ", Negated(dtype, a), " : ", a);
    case SCULL_NOT:
      return (dtype == SCULL_BOOL ? "!" : "~") + a;
    case SCULL_ADD:
      return Wrapping(dtype, a, " + ", b);
    case SCULL_SUB:
      return Wrapping(dtype, a, " - ", b);
    case SCULL_MUL:
      return Wrapping(dtype, a, " * ", b);
    case SCULL_DIV:
      return IsFloat(dtype) ? Text(a, " / ", b) : IntegerDivision(op, dtype, a, b);
    case SCULL_REM:
      return IsFloat(dtype) ? Text("fmod(", a, ", ", b, ")") : IntegerDivision(op, dtype, a, b);
    case SCULL_POW:
      return Text("pow(", a, ", ", b, ")");
    case SCULL_MAX:
      return Extreme(dtype, a, " > ", b);
    case SCULL_MIN:
      return Extreme(dtype, a, " < ", b);
    case SCULL_HASH:
      return Text("as_long(threefry(", a, ", ", b, "))");
    case SCULL_UNIFORM:
      return Text("(float)((uint)threefry(", a, ", ", b, ") >> 8) * 0x1p-24f");
    case SCULL_SELECT:
      return Text(a, " ? ", b, " : ", c);
    default:
      throw Declined("the scalar operation is unknown");
  }
}

}  // namespace scull::gpu

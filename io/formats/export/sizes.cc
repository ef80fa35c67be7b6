// Exports a symbolic size, such as "2*batch+1", as the ONNX nodes that compute it from the shapes
// of the inputs.
#include "absl/strings/ascii.h"
#include "scull/io/formats/export/exporter.h"

namespace scull::exporting {
namespace {

// Parses the text of a valid Dim, which is the only view of its structure, and builds its value.
class SizeReader {
 public:
  SizeReader(const OpUse& op, std::string_view text) : op_(op), rest_(text) {}

  Var Sum() {
    Var sum = Product();
    while (true) {
      if (Take("+")) {
        sum = sum + Product();
      } else if (Take("-")) {
        sum = sum - Product();
      } else {
        return sum;
      }
    }
  }

 private:
  bool Take(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  // What was read since `start`.
  Dim Since(std::string_view start) const {
    return {std::string(start.substr(0, start.size() - rest_.size())).c_str()};
  }

  // ONNX's Div truncates, which rounds down only if nothing is negative.
  Var Quotient(const Dim& a, const Dim& b) const {
    const auto divide = [&](const Var& x) { return op_.Emit("Div", x.type(), {x, op_.Size(b)}); };
    const auto has_no_minus = [](const Dim& size) {
      return ToString(size).find('-') == std::string::npos;
    };
    if (has_no_minus(b) && has_no_minus(a)) return divide(op_.Size(a));
    if (has_no_minus(b) && has_no_minus(a + b)) return divide(op_.Size(a + b)) - 1;
    const Var x = op_.Size(a);
    return divide(x - op_.Emit("Mod", x.type(), {x, op_.Size(b)}));
  }

  Var Product() {
    const std::string_view start = rest_;
    Var product = Factor();
    while (true) {
      if (Take("*")) {
        product = product * Factor();
      } else if (rest_.starts_with('/')) {
        const Dim dividend = Since(start);
        Take("/");
        const std::string_view divisor = rest_;
        Factor();
        product = Quotient(dividend, Since(divisor));
      } else {
        return product;
      }
    }
  }

  Var SumThen(std::string_view closing) {
    Var sum = Sum();
    Take(closing);
    return sum;
  }

  Var Factor() {
    if (Take("-")) return Factor() * -1;
    if (Take("(")) return SumThen(")");
    if (const bool least = Take("min("); least || Take("max(")) {
      const Var a = SumThen(",");
      const Var b = SumThen(")");
      return least ? Minimum(a, b) : Maximum(a, b);
    }
    std::string word;
    while (!rest_.empty() && (absl::ascii_isalnum(rest_[0]) || rest_[0] == '_')) {
      word += rest_[0];
      rest_.remove_prefix(1);
    }
    const Dim size(word.c_str());
    return size.is_constant() ? op_.Size(size) : op_.exporter().Symbol(word);
  }

  const OpUse& op_;
  std::string_view rest_;
};

}  // namespace

Var OpUse::Size(const Dim& size) const {
  if (size.is_constant()) return builder().Constant(Tensor::Scalar(size.value()));
  return SizeReader(*this, ToString(size)).Sum();
}

Var OpUse::Sizes(const Shape& sizes) const {
  if (IsConstant(sizes)) return List(ToInts(sizes));
  Vars parts;
  for (const Dim& size : sizes) {
    parts.push_back(size.is_constant()
                        ? List({size.value()})
                        : Emit("Unsqueeze", {DType::kInt64, {1}}, {Size(size), List({0})}));
  }
  if (parts.size() == 1) return parts[0];
  return Emit("Concat", {DType::kInt64, {sizes.size()}}, parts, {{"axis", 0}});
}

Var OpUse::List(const Ints& values) const {
  return builder().Constant(*Tensor::FromValues({std::ssize(values)}, values));
}

Var OpUse::Zeros(const Type& type) const {
  return BroadcastTo(builder().Scalar(0, type.dtype), type.shape);
}

}  // namespace scull::exporting

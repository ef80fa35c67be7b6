#include "scull/io/formats/rules/loop_turns.h"

#include <algorithm>

#include "scull/io/formats/import/net_walk.h"

namespace scull {
namespace {

// The Loop's inputs and its body's are the count, the condition and then the carried values.
constexpr size_t kFirstCarried = 2;
// Conditions that join more tests than this are not followed.
constexpr int kDeepestConjunction = 4;

// Whether a Cast keeps the value of any counter that a loop can reach.
bool KeepsCount(const NetNode& cast) {
  const std::optional<DType> to = FindDType(&ElementType::onnx_code, IntAttribute(cast, "to", 0));
  return to == DType::kInt32 || to == DType::kInt64 || to == DType::kFloat32 ||
         to == DType::kFloat64;
}

class ConditionReader {
 public:
  ConditionReader(const NodeUse& use, const Net& body) : use_(use), body_(body), producers_(body) {}

  // How far the counter of the test that fails first is below its limit, before the first turn.
  std::optional<Dim> Distance(const std::string& condition, int depth = 0) const {
    const NetNode* test = producers_.Of(Source(condition));
    if (test == nullptr || depth > kDeepestConjunction) return std::nullopt;
    if (test->type == "And") {
      const std::optional<Dim> first = Distance(test->inputs[0], depth + 1);
      const std::optional<Dim> second = Distance(test->inputs[1], depth + 1);
      return first && second ? std::optional(Min(*first, *second)) : std::nullopt;
    }
    if (test->type != "Less" && test->type != "Greater") return std::nullopt;
    const size_t counter_side = test->type == "Less" ? 0 : 1;
    const std::optional<Dim> start = StartOfCounter(Source(test->inputs[counter_side]));
    const std::optional<Dim> limit = Invariant(test->inputs[1 - counter_side]);
    return start && limit ? std::optional(*limit - *start) : std::nullopt;
  }

  std::optional<Dim> OnlyNumber(const Var& value) const {
    const std::optional<Shape> numbers = use_.IfSizes(value);
    return numbers && numbers->size() == 1 ? std::optional(numbers->front()) : std::nullopt;
  }

 private:
  // What `value` is a copy or a cast of.
  std::string Source(std::string value) const {
    for (const NetNode* node = producers_.Of(value);
         node != nullptr &&
         (node->type == "Identity" || (node->type == "Cast" && KeepsCount(*node)));
         node = producers_.Of(value)) {
      value = node->inputs[0];
    }
    return value;
  }

  // The whole number that `value` is in every turn.
  std::optional<Dim> Invariant(const std::string& value) const {
    const Needs needs = NeedsOf(body_, {value});
    const auto is_needed = [&](const NetInput& input) {
      return needs.outside.contains(input.name);
    };
    if (std::ranges::any_of(body_.inputs, is_needed)) return std::nullopt;
    return OnlyNumber(use_.BuildPart(body_, value));
  }

  // If `next` is a carried integer plus 1, and the next turn gets it, that integer's first value.
  std::optional<Dim> StartOfCounter(const std::string& next) const {
    const NetNode* sum = producers_.Of(next);
    if (sum == nullptr || sum->type != "Add") return std::nullopt;
    for (size_t i = kFirstCarried; i < body_.inputs.size(); ++i) {
      if (Source(body_.outputs[i - 1]) != next || !IsInteger(use_.x(i).dtype())) continue;
      for (const size_t side : {0, 1}) {
        if (Source(sum->inputs[side]) == body_.inputs[i].name &&
            Invariant(sum->inputs[1 - side]) == Dim(1)) {
          return OnlyNumber(use_.x(i));
        }
      }
    }
    return std::nullopt;
  }

  const NodeUse& use_;
  const Net& body_;
  const Producers producers_;
};

}  // namespace

std::optional<Dim> TurnsByCounter(const NodeUse& use, const Net& body) {
  if (!use.x(1) || body.inputs.size() != use.inputs().size()) return std::nullopt;
  const ConditionReader reader(use, body);
  const std::optional<Dim> distance = reader.Distance(body.outputs[0]);
  const std::optional<Dim> starts = reader.OnlyNumber(use.x(1));
  if (!distance || !starts) return std::nullopt;
  // A while loop makes the same test before its first turn. Saying so keeps the size simple.
  const Dim steps = IsNonNegative(*distance) ? *distance : Max(*distance, 0);
  if (*starts == Min(Max(*distance, 0), 1)) return steps;
  return *starts * Max(*distance, 1);
}

}  // namespace scull

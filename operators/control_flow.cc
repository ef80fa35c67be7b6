// The cond op takes (condition, what its `then` body captured..., what its `else` body
// captured...).
#include "scull/operators/control_flow.h"

#include "scull/framework/backward.h"
#include "scull/framework/ir/body.h"
#include "scull/framework/primitives.h"
#include "scull/operators/families.h"

namespace scull {
namespace {

using C = const OpContext&;
using G = const GradContext&;

// A branch's body, and which of the op's inputs it gets.
struct Branch {
  Branch(const Attrs& attrs, bool taken_if)
      : body(attrs.BlockOf(taken_if ? "then" : "else")),
        begin(1 + (taken_if ? 0 : std::ssize(InputTypes(attrs.BlockOf("then"))))),
        end(begin + std::ssize(InputTypes(body))) {}

  const Block& body;
  int64_t begin, end;
};

absl::StatusOr<Types> InferCond(const Types& in, const Attrs& attrs) {
  SCULL_RETURN_IF_ERROR(ExpectType("the condition", in[0], {DType::kBool}));
  const Branch yes(attrs, true), no(attrs, false);
  if (no.end != std::ssize(in))
    return InvalidArgument("its branches need ", no.end, " inputs, not ", in.size());
  for (const Branch& branch : {yes, no}) {
    int64_t i = branch.begin;
    for (const Type& type : InputTypes(branch.body)) {
      SCULL_RETURN_IF_ERROR(ExpectType(Text("input ", i), in[i], type));
      ++i;
    }
  }
  const Types results = OutputTypes(yes.body), others = OutputTypes(no.body);
  if (results.empty() || results.size() != others.size()) {
    return InvalidArgument("its branches give ", results.size(), " and ", others.size(),
                           " results");
  }
  for (size_t i = 0; i < results.size(); ++i) {
    SCULL_RETURN_IF_ERROR(
        ExpectType(Text("result ", i, " of the second branch"), others[i], results[i]));
  }
  return results;
}

Vars DecomposeCond(C op) {
  const auto run = [&](bool taken_if) {
    const Branch branch(op.attrs(), taken_if);
    const auto guard = CheckOnlyIf(taken_if ? op.x() : ~op.x());
    return InlineBody(op.builder(), branch.body,
                      {op.inputs().begin() + branch.begin, op.inputs().begin() + branch.end});
  };
  Vars results = run(true);
  const Vars others = run(false);
  for (size_t i = 0; i < results.size(); ++i) results[i] = Where(op.x(), results[i], others[i]);
  return results;
}

// A cond over the branches' pullbacks, so that a NaN in the other branch's is never added in.
Vars CondGradient(G g) {
  Builder builder = g.builder();
  std::vector<int64_t> needed;
  for (int64_t i = 1; i < std::ssize(g.inputs()); ++i) {
    if (g.needs(i)) needed.push_back(i);
  }
  Vars seeds(g.output_types().size());
  for (size_t i = 0; i < seeds.size(); ++i) seeds[i] = g.has_dy(i) ? g.dy(i) : Var();
  const auto pull_back = [&](bool taken_if) {
    const Branch branch(g.attrs(), taken_if);
    // Fresh names keep the pullback from following these values to where they came from.
    Vars inputs, wanted;
    for (const Var& input : g.inputs()) inputs.push_back(builder.Op("identity", {input}));
    for (const int64_t i : needed) wanted.push_back(inputs[i]);
    const Vars outputs = InlineBody(builder, branch.body,
                                    {inputs.begin() + branch.begin, inputs.begin() + branch.end});
    Vars gradients = Pullback(builder, outputs, seeds, wanted);
    for (size_t k = 0; k < gradients.size(); ++k)
      gradients[k] = gradients[k] ? gradients[k] : FullLike(wanted[k], 0);
    return gradients;
  };
  const Vars results =
      Cond(g.x(), [&] { return pull_back(true); }, [&] { return pull_back(false); });
  Vars gradients(g.inputs().size());
  for (size_t k = 0; k < needed.size() && k < results.size(); ++k)
    gradients[needed[k]] = results[k];
  return gradients;
}

absl::StatusOr<Types> InferIfTraining(const Types& in, const Attrs&) {
  SCULL_RETURN_IF_ERROR(ExpectType("the value for training", in[0], in[1]));
  return Types{in[0]};
}

}  // namespace

Vars Cond(const Var& condition, const std::function<Vars()>& if_true,
          const std::function<Vars()>& if_false) {
  Builder builder = condition.builder();
  Vars inputs = {condition};
  Attrs bodies;
  size_t count = 1;
  for (const auto& [name, branch] : {std::pair{"then", &if_true}, std::pair{"else", &if_false}}) {
    RecordedBody recorded =
        RecordBody(builder, BodyKind::kBranch, {}, [&, function = branch](const Vars&) {
          Vars results = (*function)();
          count = std::max(count, results.size());
          return results;
        });
    inputs.insert(inputs.end(), recorded.captured.begin(), recorded.captured.end());
    bodies.Set(name, std::move(recorded.block));
  }
  Vars results = builder.OpOutputs("cond", inputs, bodies);
  results.resize(count, results[0]);
  return results;
}

Var IfTraining(const Arg& trained, const Arg& otherwise) {
  return otherwise.builder().Op("if_training", {trained, otherwise});
}

void AddControlFlow(Catalogue& catalogue) {
  AddOps(catalogue, {
                        ScanOp(),
                        WhileOp(),
                        OpDef("cond")
                            .Inputs(1, OpDef::kAnyNumber)
                            .Outputs(OpDef::kAnyNumber)
                            .RequiredAttr("then", AttrKind::kBlock)
                            .RequiredAttr("else", AttrKind::kBlock)
                            .Infers(InferCond)
                            .Decomposes(DecomposeCond)
                            .Gradient(CondGradient),
                        OpDef("if_training")
                            .Inputs(2)
                            .Infers(InferIfTraining)
                            .Decomposes([](C op) -> Vars { return {op.x(0)}; })
                            .TestForm([](C op) -> Vars { return {op.x(1)}; })
                            .Gradient([](G g) -> Vars { return {g.dy()}; }),
                    });
}

}  // namespace scull

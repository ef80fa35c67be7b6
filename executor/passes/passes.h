// Declares the passes that compile a program, in the order that CompilePlan runs them. Each is one
// file.
//
// Those in graph/ rewrite a Computation, whose nodes are ops. ChooseLayouts turns that into a Flow,
// whose steps are kernel calls, and the rest of flow/ joins and moves the steps. Those in schedule/
// decide where and when each step runs and where its memory is, and CheckPlan proves the result.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "scull/executor/plan/device.h"
#include "scull/executor/plan/flow.h"

namespace scull {

struct Plan;

// A program for one run's shapes. Nodes that no fetch, state write or all-reduce needs are ignored.
struct Computation {
  Graph graph;
  std::vector<int> fetches;       // Values of the graph, in the caller's order.
  bool needs_all_reduces = true;  // False once they have been lowered away.
  // The loops and branches that run as steps, by the indices of their nodes; see CompileBodies.
  std::map<int, std::shared_ptr<const Control>> controls;

  // For each node, whether a run needs it.
  std::vector<bool> LiveNodes() const;
};

// One line for each live node.
std::string ToString(const Computation& computation);

// Checks the feeds against the inputs, and replaces every symbol by its value.
absl::StatusOr<Computation> BindShapes(const Program& program, const TensorMap& feeds,
                                       const std::vector<std::string>& fetches);

// Makes each convolution or product of dequantised operands one op on bytes, together with the
// bias, residual, clamp and rounding after it. Rounding also moves up through max pooling and
// views.
absl::Status JoinInt8(Computation& computation);

// Makes one op of those that spell out ReLU6, hard swish, swish or GELU's tanh form, and one of
// their gradient.
absl::Status JoinActivations(Computation& computation);

// Whether the op is a loop or a branch.
bool IsControl(const OpDesc& op);

// Whether a loop or a branch should be one step. If not, it is decomposed.
bool RunsAsStep(const Graph& graph, const Node& node, const Device& device, bool has_ranks);

// Replaces each op that is no primitive by its decomposition, unless `device` runs it whole. With
// no device, only primitives remain. With `has_ranks`, all_reduce ops remain too.
absl::StatusOr<Computation> Lower(const Computation& source, const Device* device,
                                  bool has_ranks = false);

// Makes the readers of a node that repeats an earlier one read the earlier one.
void MergeRepeats(Computation& computation);

// Has a product of matrices that is only read transposed compute that transpose.
void TurnProducts(Computation& computation);

// Gives each loop and branch that is left its Control, for the outputs that something reads, with
// plans that `compile` makes. Its node then lists only the operands that those use, so no later
// pass may check the graph again.
using BodyCompiler = std::function<absl::StatusOr<Plan>(Computation body)>;
absl::Status CompileBodies(Computation& computation, const BodyCompiler& compile);

// Turns view ops into strides and other ops into steps, with a copy wherever a kernel needs another
// layout. With `keep_layouts`, values stay as their kernels wrote them, which for images is
// channels last; without, each is stored row-major.
absl::StatusOr<Flow> ChooseLayouts(const Computation& computation, bool keep_layouts);

// Runs now, on the CPU, the steps that read only constants and write little.
absl::Status FoldConstants(Flow& flow);

// Lets products and convolutions do the work around them: biases, residuals, activations, and batch
// norm's statistics and normalisation. Weights that a run does not change get batch norm folded in.
void FuseKernels(Flow& flow, const Device& device);

// The buffer that the step widens from 16-bit floats, element for element; -1 if it does anything
// else.
int WidenedBy(const Flow& flow, const Step& step);

// Has kernels read a bfloat16 value itself, and not its cast to float32. The results stay the same.
void ReadBeforeCasts(Flow& flow, const Device& device);

// Has a product of a few rows read its weights as 16-bit floats or blocks, and not their expansion.
void ChooseThinProducts(Flow& flow);

// Whether the step expands a large frozen matrix from such a form.
bool ExpandsWeights(const Flow& flow, const Step& step);

// Has each reader of such a matrix get an expansion of its own, just before it runs.
void RepeatExpansions(Flow& flow);

// Has products, convolutions and attention multiply in bfloat16, where that is faster.
void ChoosePairs(Flow& flow, const Device& device);

// Gives products and convolutions their unchanging weights in the layout that they multiply by.
// SplitDerived then moves that packing out of the run.
void PackWeights(Flow& flow, const Device& device, std::optional<size_t> budget_bytes);

// Where a step would only copy a large constant to a state, lets the state share that constant.
void ShareConstants(Flow& flow);

// For each buffer, whether it follows from constants and from state that the run does not write.
std::vector<bool> DerivableBuffers(const Flow& flow);

// Moves the steps that compute such buffers to a flow of their own, which need run only when that
// state has changed. Its fetches are what the other steps read; in `flow` those become kDerived.
Flow SplitDerived(Flow& flow);

// Joins maps that walk the same elements, so that values between them never reach memory.
void FuseMaps(Flow& flow);

// Drops the steps that nothing needs, and gives a step that writes state a copy of any state that
// will have changed by then.
void IsolateWrites(Flow& flow);

// Repeats each step that is cheap to repeat, so that its result is not kept for its late readers.
void RepeatCheapSteps(Flow& flow);

// Repeats steps just before the late readers of their results, so that those results need not be
// kept meanwhile, until the arena takes at most `budget` bytes or can shrink no further. `schedule`
// must give a flow its order, its scratch buffers and its offsets.
absl::Status Recompute(Flow& flow, size_t budget,
                       const std::function<absl::Status(Flow&)>& schedule);

// Stores as bfloat16 the large float32 values that products read, or that lie between products.
void NarrowBuffers(Flow& flow, const Device& device);

// Puts on the chip each step that it takes. With `spare_copies`, not those that are not worth it.
void PlaceSteps(Flow& flow, const Chip& chip, bool spare_copies);

// Puts each buffer on the side of its writer, the CPU or the chip, and gives it a twin on the other
// side if it is read there. Uploads and downloads fill the twins. The twin of a value that outlasts
// a run needs no step, because the Runner keeps it.
void InsertCopies(Flow& flow);

// Sorts the steps and fills in Step::after. A write of state waits for that state's readers, and
// for the gate: the last check, or with other ranks a step that agrees with them on the outcome.
// The chip's steps form one chain, as its queue does. So do the sends to other ranks, which go
// early while their receives go late. The more `workers` there are, the more steps may overlap.
void OrderSteps(Flow& flow, int workers);

// OrderSteps makes every step whose number is a positive multiple of this wait for all before it,
// and all after it wait for it. Later passes then take time in proportion to the number of steps.
inline constexpr int kStepsBetweenBarriers = 512;

// Gives each temporary its offset in one arena. With `reuse`, buffers share bytes where the order
// of steps separates them. The chip's part is cut into blocks of `chip_block_bytes`, and no
// buffer lies across a cut.
void PlanMemory(Flow& flow, bool reuse, size_t chip_block_bytes);

// Proves, sharing no code with the two passes before it, that under any schedule that respects
// Step::after each step reads what was meant for it, and no state changes before the last check.
absl::Status CheckPlan(const Flow& flow);

}  // namespace scull

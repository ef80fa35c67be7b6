// A FlowEditor lets the sweeps of FuseKernels recognise steps and replace them, while it keeps
// track of which steps read and write each buffer. A step keeps its index, or place, until Finish.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "scull/executor/passes/passes.h"

namespace scull::fusing {

// Whether the step is an activation, which has one input, or the gradient of one, which has two.
bool IsActivation(const Step& step, size_t inputs);
// The view as one value for each of the innermost `channels`, if it is that.
std::optional<View> PerChannel(const View* view, int64_t channels);

class FlowEditor {
 public:
  FlowEditor(Flow& flow, const Device& device);

  // Calls `rewrite` on each place in order, except where the step has been removed by then.
  void Sweep(void (*rewrite)(FlowEditor& editor, int place));
  // Gives the flow its new list of steps. The editor cannot be used afterwards.
  void Finish();

  Flow& flow() const { return flow_; }
  const Device& device() const { return device_; }
  Step& step(int place) const { return flow_.steps[place]; }
  const std::vector<int>& readers(int buffer) const { return readers_[buffer]; }
  // The step that writes the buffer, or -1.
  int writer(int buffer) const { return writers_[buffer]; }

  // Whether `step`, which may be -1, is a map that computes `op` and writes no state.
  bool IsMapOf(int step, Scalar op) const;
  // The operands of a map that is just a float32 `op`, where null stands for the constant 0. Empty
  // if the step is anything else.
  std::vector<const View*> OperandsOf(int step, Scalar op) const;
  // Whether the view walks all of that buffer in sequence.
  bool IsAll(const View* view, int buffer) const;
  // Whether the view, which may be null, walks all of its own buffer in sequence.
  bool IsWhole(const View* view) const;
  // Whether nothing but its readers needs the buffer.
  bool MayVanish(int buffer) const;
  // The one step that needs the buffer, or -1 if there is not exactly one.
  int OnlyReader(int buffer) const;
  // The step that writes the temporary that `view` is the whole of, or -1.
  int WriterOf(const View* view) const;
  // If the buffer's only reader applies `op` to all of it and to another operand, this returns that
  // operand. Otherwise it returns null.
  const View* OtherOperand(int buffer, Scalar op) const;
  // Whether a kernel's operand, which is dense in some order, is all of that buffer.
  bool Covers(const View& operand, int buffer) const;
  // The activation that `step`, which may be -1, applies to all of the buffer.
  Activation ActivationOf(int step, int buffer) const;
  // Whether the view depends on weights alone; see DerivableBuffers.
  bool IsDerivable(const View& view) const;

  // Takes the step out of the flow. Its place stays, so that Put can fill it.
  void Remove(int step);
  // Replaces the step at `place`.
  void Put(int place, Step step);
  // Adds a step on weights alone just before `place`, gives it a new output of `dims`, and returns
  // that. SplitDerived will move the step out of the run.
  View Derive(int place, Step step, const Ints& dims);

 private:
  Flow& flow_;
  const Device& device_;
  std::vector<std::vector<int>> readers_;
  std::vector<int> writers_;
  std::vector<bool> derivable_;            // For each buffer; see DerivableBuffers.
  std::vector<bool> removed_;              // For each step, whether another has taken it over.
  std::vector<std::vector<Step>> before_;  // For each step, those that Derive has put before it.
  std::set<int> derived_from_;             // What the steps in `before_` read.
};

}  // namespace scull::fusing

// A FlowWriter builds the Flow for ChooseLayouts. It appends steps, and copies their operands into
// the layouts that they need. The kernels' definitions see it as a StepWriter.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "scull/executor/plan/flow.h"

namespace scull {

class FlowWriter final : public StepWriter {
 public:
  // Without `keep_layouts`, every value that an op gives is stored row-major.
  explicit FlowWriter(bool keep_layouts) : keep_layouts_(keep_layouts) {}

  Flow& flow() { return flow_; }
  // Names the steps that follow.
  void set_name(const std::string& name) { name_ = name; }

  // Adds a buffer that holds its dims in `order`, and returns a view of all of it.
  View Add(Buffer buffer, const AxisOrder& order);

  View Temporary(DType dtype, const Ints& dims, const AxisOrder& order) override;
  View Constant(const Tensor& value) override;
  View Dense(const View& view, const AxisOrder& order) override;
  View InMemory(const View& view) override;
  View ElementWise(Scalar op, DType dtype, const Ints& dims, Views operands) override;
  void Emit(const KernelCall& call, Views inputs, const Views& outputs) override;
  void Check(const std::string& message, Views operands) override;

  // Gives a state's buffer `value`, where `when`, if there is one, is true.
  void WriteState(const View& state, const View& value, const View* when);
  // Overwrites the state's rows with those numbers.
  void WriteStateRows(const View& state, const View& rows, const View& values);
  // Returns a row-major buffer with these values that the caller of a run can be given.
  int Fetch(const View& view);

 private:
  DType dtype(const View& view) const;
  // Does nothing if the step would write no element.
  void Emit(Step step);
  AxisOrder OrderFor(const Ints& dims, const Views& operands) const;

  bool keep_layouts_;
  Flow flow_;
  std::string name_;
  // For each buffer, the views of it that have been copied, and their copies.
  std::map<int, std::vector<std::pair<View, View>>> copies_;
};

}  // namespace scull

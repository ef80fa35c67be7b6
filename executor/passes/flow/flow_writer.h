// Appends steps to a Flow, copying their operands into the layouts that they need.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "scull/executor/plan/flow.h"

namespace scull {

class FlowWriter {
 public:
  explicit FlowWriter(bool keep_layouts) : keep_layouts_(keep_layouts) {}

  Flow& flow() { return flow_; }
  DType dtype(const View& view) const;
  // Names the steps that follow.
  void set_name(const std::string& name) { name_ = name; }

  View Add(Buffer buffer, const AxisOrder& order);
  View Temporary(DType dtype, const Ints& dims, const AxisOrder& order);
  // Does nothing if the step would write no element.
  void Emit(Step step);
  void Emit(const KernelCall& call, std::vector<View> inputs, const std::vector<View>& outputs);

  // The same values, dense in memory in `order`. A copy that is needed twice is made once.
  View Dense(const View& view, const AxisOrder& order);
  View RowMajorOf(const View& view) { return Dense(view, RowMajor(view.dims.size())); }
  // The same values with any strides, but in memory.
  View InMemory(const View& view);
  // A kernel's result as later steps should see it.
  View Result(const View& view) { return keep_layouts_ ? view : RowMajorOf(view); }

  View ElementWise(Scalar op, DType dtype, const Ints& dims, std::vector<View> operands);
  // Gives a state's buffer `value`, where `when`, if there is one, is true.
  void WriteState(const View& state, const View& value, const View* when);
  void WriteStateRows(const View& state, const View& rows, const View& values);
  // The buffer that the caller gets.
  int Fetch(const View& view);

 private:
  AxisOrder OrderFor(const Ints& dims, const std::vector<View>& operands) const;

  bool keep_layouts_;
  Flow flow_;
  std::string name_;
  // For each buffer, the views of it that have been copied, and their copies.
  std::map<int, std::vector<std::pair<View, View>>> copies_;
};

}  // namespace scull

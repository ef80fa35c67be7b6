#include "scull/estimator/config/model/layer_list.h"

#include <set>

#include "scull/framework/ir/editor.h"

namespace scull::layer_list {
namespace {

// A layer with no function stands for `train_only`. Its first input is the value in training, and
// its second is the value otherwise, which is all that the other modes read.
std::span<const Source> InputsIn(Mode mode, const Layer& layer) {
  return std::span(layer.inputs).subspan(!layer.call && mode != Mode::kTrain ? 1 : 0);
}

// Notes which state each layer reads, to refuse a `share` that has no effect.
class StateReaders {
 public:
  explicit StateReaders(Builder builder) : builder_(std::move(builder)) {}

  // After each layer of the list is built.
  void NoteLayer() {
    const Graph& graph = Editor(builder_).graph();
    const size_t layer = oldest_reader_.size();
    size_t oldest = layer;
    for (; next_node_ < graph.nodes.size(); ++next_node_) {
      for (const int id : graph.nodes[next_node_].inputs) {
        if (graph.values[id].kind == VarKind::kState && graph.values[id].name != kRandomStepName)
          oldest = std::min(oldest, first_reader_.try_emplace(id, layer).first->second);
      }
    }
    oldest_reader_.push_back(oldest);
  }

  void Check(const Sharing& sharing) {
    for (size_t layer = sharing.begin; layer < sharing.end; ++layer) {
      if (oldest_reader_[layer] < sharing.begin) return;
    }
    const auto at = builder_.At(sharing.where);
    builder_.Fail(Text("this layer has no parameter in common with '", sharing.with, "'"));
  }

 private:
  Builder builder_;
  size_t next_node_ = 0;
  std::map<int, size_t> first_reader_;  // Of each state.
  std::vector<size_t> oldest_reader_;   // Of any state that each layer reads.
};

}  // namespace

std::map<std::string, Var> BuildLayers(const std::vector<Layer>& layers,
                                       const std::vector<Sharing>& sharings,
                                       const std::map<std::string, Source>& wanted,
                                       const Features& in, Mode mode,
                                       std::map<std::string, Vars> outputs) {
  std::set<std::string> needed;
  for (const auto& [name, source] : wanted) needed.insert(source.name);
  for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) {
    if (mode == Mode::kTrain) needed.insert(layer->name);
    if (!needed.contains(layer->name)) continue;
    for (const Source& source : InputsIn(mode, *layer)) needed.insert(source.name);
  }

  Builder builder = in.builder();
  const auto value_of = [&](const Source& source) {
    const auto at = builder.At(source.where);
    const auto found = outputs.find(source.name);
    const Vars values = found == outputs.end() ? Vars{in[source.name]} : found->second;
    if (source.output < values.size()) return values[source.output];
    return builder.Fail(Text("'", source.name, "' has no output ", source.output, "; it has ",
                             values.size(), ", counted from 0"));
  };
  StateReaders readers(builder);
  for (const Layer& layer : layers) {
    if (!needed.contains(layer.name)) continue;
    LayerCall call{builder, layer.scope};
    for (const Source& source : InputsIn(mode, layer)) call.inputs.push_back(value_of(source));
    const auto at = builder.At(layer.place);
    const Vars& x = call.inputs;
    const bool chooses = x.size() == 2 && x[0].type() == x[1].type();
    outputs[layer.name] =
        layer.call ? layer.call(call) : Vars{chooses ? IfTraining(x[0], x[1]) : x[0]};
    readers.NoteLayer();
  }
  if (mode == Mode::kTrain) {
    for (const Sharing& sharing : sharings) readers.Check(sharing);
  }
  std::map<std::string, Var> values;
  for (const auto& [name, source] : wanted) values[name] = value_of(source);
  return values;
}

}  // namespace scull::layer_list

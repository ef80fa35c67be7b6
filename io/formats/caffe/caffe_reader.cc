// Reads a Caffe net as a Net. It chooses the layers of one phase, gives them their stored weights,
// and converts each by its rule (layer_use.h). A loss layer gives its prediction instead.
#include <algorithm>
#include <map>
#include <utility>

#include "scull/io/formats/caffe/layer_use.h"
#include "scull/io/formats/import/readers.h"

namespace scull {
namespace {

const LayerRule* FindLayerRule(const std::string& type) {
  static const auto rules = [] {
    std::map<std::string, LayerRule> all;
    for (const auto family :
         {DataLayers, ElementLayers, LearnedLayers, ShapeLayers, WindowLayers}) {
      for (const LayerRule& rule : family()) all.emplace(rule.type, rule);
    }
    return all;
  }();
  const auto found = rules.find(type);
  return found == rules.end() ? nullptr : &found->second;
}

// For each loss, the op that turns its first bottom into the prediction, or "".
const std::map<std::string, std::string>& Losses() {
  static const std::map<std::string, std::string> losses = {{"SoftmaxWithLoss", "Softmax"},
                                                            {"SigmoidCrossEntropyLoss", "Sigmoid"},
                                                            {"EuclideanLoss", ""},
                                                            {"HingeLoss", ""},
                                                            {"MultinomialLogisticLoss", ""}};
  return losses;
}

// Whether the layer's include or exclude rules put it in the net of this phase, level and stages.
bool IsIn(const caffe::Layer& layer, const caffe::State& state) {
  const auto meets = [&](const caffe::StateRule& rule) {
    const auto on = [&](const std::string& stage) {
      return std::find(state.stage().begin(), state.stage().end(), stage) != state.stage().end();
    };
    return (!rule.has_phase() || rule.phase() == state.phase()) &&
           (!rule.has_min_level() || state.level() >= rule.min_level()) &&
           (!rule.has_max_level() || state.level() <= rule.max_level()) &&
           std::all_of(rule.stage().begin(), rule.stage().end(), on) &&
           std::none_of(rule.not_stage().begin(), rule.not_stage().end(), on);
  };
  const auto& rules = layer.include_size() > 0 ? layer.include() : layer.exclude();
  return std::any_of(rules.begin(), rules.end(), meets) == (layer.include_size() > 0);
}

bool StopsGradient(const caffe::Layer& layer, int bottom) {
  return bottom < layer.propagate_down_size() && !layer.propagate_down(bottom);
}

class Conversion {
 public:
  Conversion(CaffeFile file, const NetSource& source)
      : file_(std::move(file)), source_(source), weights_(draft_) {}

  // One net serves every mode: that of the test phase, unless only training has data.
  void ChooseLayers() {
    const caffe::Net& net = file_.net;
    caffe::State state = net.state(), training = state;
    training.set_phase(caffe::TRAIN);
    const auto is_source = [&](const caffe::Layer& layer) {
      return layer.bottom_size() == 0 && IsIn(layer, state);
    };
    if (net.input_size() == 0 && std::none_of(net.layer().begin(), net.layer().end(), is_source)) {
      state = training;
    }
    Strings left_out;
    for (int i = 0; i < net.layer_size(); ++i) {
      const caffe::Layer& layer = net.layer(i);
      // Dropout follows the mode by itself.
      const bool drops = layer.type() == "Dropout" && layer.top_size() == 1 &&
                         layer.bottom_size() == 1 && layer.top(0) == layer.bottom(0);
      if (IsIn(layer, drops ? training : state)) {
        chosen_.push_back(i);
        reshapes_ = reshapes_ || layer.type() == "Reshape";
      } else {
        left_out.push_back(layer.name());
      }
    }
    if (left_out.empty()) return;
    draft_.Note(Text("the net is that of the ", caffe::Phase_Name(state.phase()),
                     " phase, which leaves out a layer named ", QuotedList(left_out)));
  }

  // Layers are matched by name, and those of one name by their order.
  void TakeBlobs(caffe::Net& stored) {
    std::multimap<std::string, caffe::Layer*> holders;
    for (caffe::Layer& layer : *stored.mutable_layer()) {
      if (layer.blobs_size() > 0) holders.emplace(layer.name(), &layer);
    }
    for (const int index : chosen_) {
      caffe::Layer& layer = *file_.net.mutable_layer(index);
      const auto holder = holders.lower_bound(layer.name());
      if (holder == holders.end() || holder->first != layer.name()) continue;

      layer.mutable_blobs()->Swap(holder->second->mutable_blobs());
      holders.erase(holder);
    }
    Strings unused;
    for (const auto& [name, layer] : holders) unused.push_back(name);
    if (!unused.empty())
      draft_.Note(Text("no layer takes the stored weights of ", QuotedList(unused)));
  }

  absl::StatusOr<Net> Run(bool has_weights_file) && {
    SCULL_RETURN_IF_ERROR(AddInputs());
    for (size_t at = 0; at < chosen_.size(); ++at) {
      const caffe::Layer* const scale = ScaleAfter(at);
      draft_.Begin(Chosen(at).name(), Describe(Chosen(at)));
      SCULL_RETURN_IF_ERROR(WithContext(AddLayer(at, scale), Describe(Chosen(at))));
      if (scale != nullptr) ++at;
    }
    if (const Strings& initialised = weights_.initialised();
        weights_.any_stored() && !initialised.empty()) {
      draft_.Note(
          Text("no weights are stored for ", QuotedList(initialised), ", so they are initialised"));
    } else if (!initialised.empty()) {
      if (has_weights_file) {
        return InvalidArgument("the weights file holds none of the layers ",
                               QuotedList(initialised));
      }
      draft_.Note("the net comes without weights, so they are initialised from its fillers");
    }
    // The loss that counts most comes first, before those of any side branches.
    std::ranges::stable_sort(predictions_, std::greater(), &Prediction::loss_weight);
    BlobValues outputs;
    for (const Prediction& prediction : predictions_) outputs.push_back(prediction.value);
    std::ranges::copy(draft_.Unread(), std::back_inserter(outputs));
    return std::move(draft_).Finish(outputs.empty() ? scored_ : outputs);
  }

 private:
  struct Prediction {
    BlobValue value;
    double loss_weight;
  };

  const caffe::Layer& Chosen(size_t at) const { return file_.net.layer(chosen_[at]); }

  absl::Status AddInputs() {
    const caffe::Net& net = file_.net;
    const int count = net.input_size(), dims = net.input_dim_size(),
              shapes = net.input_shape_size();
    if ((dims > 0 && (dims != 4 * count || shapes > 0)) || (shapes > 0 && shapes != count)) {
      return InvalidArgument(count,
                             " inputs need four input_dim or one input_shape each, but have ", dims,
                             " and ", shapes);
    }
    for (int i = 0; i < count; ++i) {
      std::optional<Shape> shape;
      if (dims > 0) {
        const auto first = net.input_dim().begin() + 4L * i;
        shape.emplace(first, first + 4);
      } else if (shapes > 0) {
        shape.emplace(net.input_shape(i).dim().begin(), net.input_shape(i).dim().end());
      }
      SCULL_RETURN_IF_ERROR(draft_.Input(net.input(i), shape).status());
    }
    return {};
  }

  // The next layer, if this is a BatchNorm and that a Scale by channels which alone reads it.
  const caffe::Layer* ScaleAfter(size_t at) const {
    if (Chosen(at).type() != "BatchNorm" || at + 1 == chosen_.size()) return nullptr;
    const caffe::Layer &norm = Chosen(at), &scale = Chosen(at + 1);
    if (scale.type() != "Scale" || norm.top_size() != 1 || scale.bottom_size() != 1 ||
        scale.top_size() != 1 || scale.bottom(0) != norm.top(0) ||
        scale.scale_param().axis() != 1 || scale.scale_param().num_axes() != 1 ||
        !file_.unknown_fields[chosen_[at + 1]].empty() || StopsGradient(scale, 0)) {
      return nullptr;
    }
    for (size_t later = at + 2; later < chosen_.size() && scale.top(0) != norm.top(0); ++later) {
      const auto& bottoms = Chosen(later).bottom();
      if (std::find(bottoms.begin(), bottoms.end(), norm.top(0)) != bottoms.end()) return nullptr;
    }
    return &scale;
  }

  absl::StatusOr<BlobValues> ReadBottoms(const caffe::Layer& layer) {
    if (layer.propagate_down_size() > 0 && layer.propagate_down_size() != layer.bottom_size()) {
      return InvalidArgument("it has ", layer.propagate_down_size(), " propagate_down for ",
                             layer.bottom_size(), " bottoms");
    }
    BlobValues bottoms;
    for (int i = 0; i < layer.bottom_size(); ++i) {
      SCULL_ASSIGN_OR_RETURN(BlobValue bottom, draft_.Read(layer.bottom(i)));
      if (StopsGradient(layer, i) && !bottom.as_fed)
        bottom = draft_.Add("scull.StopGradient", {bottom});
      bottoms.push_back(std::move(bottom));
    }
    return bottoms;
  }

  // A setting that Scull cannot honour is refused only if the layer turns out to be needed.
  LayerResult Convert(size_t at, const LayerRule& rule, const LayerUse& use) {
    const std::string& unknown = file_.unknown_fields[chosen_[at]];
    LayerResult tops = unknown.empty() ? rule.convert(use) : Unsupported(unknown);
    if (!absl::IsUnimplemented(tops.status())) return tops;
    return draft_.AddUnsupported(use.layer.top_size(), use.bottoms, tops.status());
  }

  void AddLoss(const caffe::Layer& layer, BlobValue value) {
    if (const std::string& op = Losses().at(layer.type()); !op.empty()) {
      NetAttrs attrs;
      if (op == "Softmax") attrs["axis"] = int64_t{layer.softmax_param().axis()};
      value = draft_.Add(op, {value}, attrs);
      const auto is_loss = [&](int index) {
        return Losses().contains(file_.net.layer(index).type());
      };
      const bool alone =
          std::ranges::count_if(chosen_, is_loss) == 1 && draft_.Find("prob") == nullptr;
      draft_.Write(alone ? "prob" : layer.bottom(0) + "_prob", value);
    }
    predictions_.push_back({value, layer.loss_weight_size() > 0 ? layer.loss_weight(0) : 1});
    draft_.Note(Text("the ", Describe(layer), " gives its prediction as an output, and no loss"));
  }

  absl::Status AddLayer(size_t at, const caffe::Layer* scale) {
    const caffe::Layer& layer = Chosen(at);
    if (layer.type().empty()) return InvalidArgument("it has no type");
    LayerUse use{.draft = draft_,
                 .weights = weights_,
                 .layer = layer,
                 .source = source_,
                 .scale = scale,
                 .net_reshapes = reshapes_};
    SCULL_ASSIGN_OR_RETURN(use.bottoms, ReadBottoms(layer));
    const int count = layer.bottom_size();
    if (count > 0 && Losses().contains(layer.type())) {
      AddLoss(layer, use.x());
      return {};
    }
    if (count > 0 && layer.type() == "Accuracy") {
      scored_.push_back(use.x());
      draft_.Note(Text("the ", Describe(layer), " is left out"));
      return {};
    }
    BlobValues tops;
    if (const LayerRule* rule = FindLayerRule(layer.type())) {
      if (count < rule->least_bottoms || count > rule->most_bottoms) {
        return InvalidArgument("it cannot have ", count, " bottoms");
      }
      SCULL_ASSIGN_OR_RETURN(tops, Convert(at, *rule, use));
    } else {
      tops = draft_.AddWithOutputs(layer.top_size(), "caffe." + layer.type(), use.bottoms);
    }
    if (std::ssize(tops) != layer.top_size()) {
      return InvalidArgument("it has ", layer.top_size(), " tops, but Scull gives it ",
                             tops.size());
    }
    for (int i = 0; i < layer.top_size(); ++i) {
      draft_.Write((scale != nullptr ? *scale : layer).top(i), tops[i]);
    }
    return {};
  }

  CaffeFile file_;
  const NetSource& source_;
  std::vector<int> chosen_;
  bool reshapes_ = false;
  NetDraft draft_;
  LayerWeights weights_;
  std::vector<Prediction> predictions_;
  // What the Accuracy layers read: the outputs, if there are no others.
  BlobValues scored_;
};

}  // namespace

absl::StatusOr<Net> ReadCaffe(NetSource source) {
  SCULL_ASSIGN_OR_RETURN(CaffeFile file, ParseCaffe(std::exchange(source.bytes, {})));
  Conversion conversion(std::move(file), source);
  conversion.ChooseLayers();
  if (!source.weights_path.empty()) {
    SCULL_ASSIGN_OR_RETURN(const std::string bytes,
                           ReadFile(source.weights_path, kMaxNetBytes, source.files));
    SCULL_ASSIGN_OR_RETURN(CaffeFile stored, WithContext(ParseCaffe(bytes), source.weights_path));
    conversion.TakeBlobs(stored.net);
  }
  return std::move(conversion).Run(!source.weights_path.empty());
}

}  // namespace scull

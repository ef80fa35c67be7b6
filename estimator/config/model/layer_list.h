// layers.cc expands a config's blocks and repeats into one flat list of layers. This header defines
// that list, and builds its ops.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "scull/estimator/model_spec.h"
#include "scull/operators/catalogue.h"

namespace scull::layer_list {

// A data field, or one of a layer's outputs.
struct Source {
  std::string name;
  size_t output = 0;
  std::string where;
};

struct Layer {
  std::string name;
  std::string scope;  // Of its parameters.
  std::string place;  // In the config, for errors.
  std::vector<Source> inputs;
  std::function<Vars(const LayerCall&)> call;
};

// The layers that one `share` expands to.
struct Sharing {
  size_t begin, end;        // In the list of layers.
  std::string with, where;  // The name that `share` gives, and its place in the config.
};

// Training builds every layer, so that each is checked. The other modes build only what `wanted`
// needs, and so read no field that only training does.
std::map<std::string, Var> BuildLayers(const std::vector<Layer>& layers,
                                       const std::vector<Sharing>& sharings,
                                       const std::map<std::string, Source>& wanted,
                                       const Features& in, Mode mode,
                                       std::map<std::string, Vars> outputs = {});

}  // namespace scull::layer_list

// Makes a Caffe layer's weights: from its stored blobs if it has them, and otherwise from its
// fillers, which are Caffe's initializers.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "scull/framework/primitives.h"
#include "scull/io/formats/caffe/layer_use.h"
#include "scull/operators/nn/initializers.h"

namespace scull {
namespace {

// The filter with which a deconvolution interpolates.
Var BilinearInit(Builder& startup, const InitTarget& target) {
  if (target.dims.size() != 4)
    return startup.Fail("the filler 'bilinear' needs a filter of 4 axes");
  const auto tent = [&](int64_t axis) {
    const auto size = static_cast<double>(target.dims[axis]);
    const Var at = Cast(Iota(startup, ToShape(target.dims), axis), target.dtype);
    return 1 - Abs(at - (size - 1) / 2) / std::ceil(size / 2);
  };
  const Var down = tent(2);
  return down * tent(3);
}

absl::StatusOr<Initializer> InitializerOf(const caffe::Filler& filler) {
  const std::string& type = filler.type();
  if (filler.sparse() >= 0) return Unsupported("a sparse filler");
  if (type == "constant") return ConstantInit(filler.value());
  if (type == "uniform") return UniformInit({filler.min(), filler.max()});
  if (type == "gaussian") return NormalInit({filler.mean(), filler.std()});
  if (type == "bilinear") return Initializer(BilinearInit);
  if (type != "xavier" && type != "msra") return Unsupported("the filler '", type, "'");
  const bool normal = type == "msra";
  const double gain = normal ? std::numbers::sqrt2 : 1;
  if (filler.variance_norm() == caffe::Filler::AVERAGE) return XavierInit({gain, normal});
  return KaimingInit({gain, normal, filler.variance_norm() == caffe::Filler::FAN_OUT});
}

absl::StatusOr<Tensor> StoredValue(const caffe::Blob& blob, const BlobSpec& spec) {
  SCULL_ASSIGN_OR_RETURN(Tensor value, ToTensor(blob));
  // Old files give every blob four axes.
  Ints dims = value.dims();
  while (dims.size() > spec.dims.size() && dims[0] == 1) dims.erase(dims.begin());
  if (!std::ranges::equal(dims, spec.dims, [](int64_t stored, int64_t wanted) {
        return wanted == BlobSpec::kOpen || stored == wanted;
      })) {
    std::string wanted;
    for (const int64_t size : spec.dims) {
      wanted += Text(wanted.empty() ? "" : ", ", size == BlobSpec::kOpen ? "any" : Text(size));
    }
    return InvalidArgument("the stored ", spec.suffix, " is ", value.dims(), ", expected [", wanted,
                           "]");
  }
  if (spec.factor != 1) {
    for (float& element : value.mutable_data<float>()) {
      element = static_cast<float>(element * spec.factor);
    }
  }
  dims.resize(dims.size() + spec.trailing, 1);
  return value.Reshape(dims);
}

}  // namespace

NetWeight UnstoredWeight(const BlobSpec& spec, Initializer initializer) {
  const auto dims = [spec](const Shape& input) -> absl::StatusOr<Ints> {
    const Shape open = spec.open ? spec.open(input) : Shape();
    if (!IsConstant(open) || std::ssize(open) != std::ranges::count(spec.dims, BlobSpec::kOpen)) {
      return InvalidArgument("its ", spec.suffix, " cannot be sized from an input of ", input,
                             "; give data, the weights, or a net whose input has a shape");
    }
    Ints sizes = spec.dims;
    auto next = open.begin();
    for (int64_t& size : sizes) {
      if (size == BlobSpec::kOpen) size = (next++)->value();
    }
    sizes.resize(sizes.size() + spec.trailing, 1);
    return sizes;
  };
  return {.initializer = std::move(initializer), .sized_by = spec.sized_by.name, .dims = dims};
}

absl::Status LayerWeights::CheckCount(const caffe::Layer& layer, int count) {
  if (layer.blobs_size() == 0 || layer.blobs_size() == count) return {};
  return InvalidArgument(layer.blobs_size(), " blobs are stored for '", layer.name(),
                         "', expected ", count);
}

absl::StatusOr<BlobValue> LayerWeights::Get(const caffe::Layer& layer, int index,
                                            const BlobSpec& spec) {
  const caffe::Learning& learning =
      index < layer.param_size() ? layer.param(index) : caffe::Learning::default_instance();
  const int rank = static_cast<int>(spec.dims.size()) + spec.trailing;
  if (const auto found = shared_.find(learning.name()); found != shared_.end()) {
    if (found->second.dims == spec.dims && found->second.value.rank == rank)
      return found->second.value;
    return Unsupported("sharing '", learning.name(), "' in another shape");
  }
  NetWeight weight;
  if (index < layer.blobs_size()) {
    SCULL_ASSIGN_OR_RETURN(weight.value, StoredValue(layer.blobs(index), spec));
    any_stored_ = true;
  } else {
    SCULL_ASSIGN_OR_RETURN(const Initializer initializer,
                           spec.filler != nullptr ? InitializerOf(*spec.filler) : spec.otherwise);
    weight = UnstoredWeight(spec, initializer);
    // Such as the fixed filter with which a deconvolution interpolates.
    weight.initializer_is_final =
        !spec.is_statistic && learning.lr_mult() == 0 && spec.filler != nullptr &&
        (spec.filler->type() == "bilinear" || spec.filler->type() == "constant");
    if (initialised_.empty() || initialised_.back() != layer.name())
      initialised_.push_back(layer.name());
  }
  // Caffe needs lr_mult 0 on every statistic, so there it does not mean frozen.
  if (!spec.is_statistic) {
    weight.trainable = learning.lr_mult() != 0;
    if (learning.lr_mult() != 0 && (learning.lr_mult() != 1 || learning.decay_mult() != 1)) {
      draft_.Note("lr_mult and decay_mult do not scale the updates; only lr_mult 0 is kept");
    }
  }
  BlobValue value = draft_.Weight(Text(layer.name(), ".", spec.suffix), std::move(weight), rank);
  if (!learning.name().empty()) shared_[learning.name()] = {value, spec.dims};
  return value;
}

}  // namespace scull

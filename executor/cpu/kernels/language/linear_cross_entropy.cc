#include "scull/executor/cpu/kernels/language/linear_cross_entropy.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "scull/executor/cpu/kernels/gemm/gemm.h"
#include "scull/executor/cpu/kernels/gemm/matmul.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/language/linear_cross_entropy.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/rows/row_sums-inl.h"
#include "scull/executor/cpu/kernels/support/math-inl.h"
#include "scull/executor/cpu/kernels/support/reals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

// Raises `largest` to cover the logits, writes their powers relative to it, and returns their sum.
// The powers may replace the logits.
float PowersOnTarget(const float* logits, int64_t size, float& largest, MutableReals powers) {
  const auto logit = [&](int64_t at, int64_t count)
                         SCULL_INLINE_LAMBDA { return LoadUpTo(d, logits + at, count); };
  largest = std::max(largest, LargestOf(size, logit));
  const Vector origin = Set(largest);
  return SumOver(size, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
    const Vector power =
        First(count, cpu::HWY_NAMESPACE::ExpUpToOne(hn::Sub(logit(at, count), origin)));
    StoreUpTo(power, d, powers + at, count);
    return power;
  });
}

// to = sums * factor + terms * term_factor.
void CombineOnTarget(const float* sums, float factor, Reals terms, float term_factor, int64_t size,
                     float* to) {
  ForVectors(size, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
    const Vector scaled = hn::Mul(LoadUpTo(d, terms + at, count), Set(term_factor));
    StoreUpTo(hn::MulAdd(LoadUpTo(d, sums + at, count), Set(factor), scaled), d, to + at, count);
  });
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu {
namespace dense {
namespace {

// A chunk has enough rows to repay packing the weights for it. Its rows are filled up to a multiple
// of the unit, so that there are few sizes of product to find scratch for.
constexpr int64_t kMostChunkRows = 1536, kRowUnit = 24, kBlockClasses = 1536;
constexpr double kPowerNanoseconds = 0.3;

// What a chunk knows of one of its rows.
struct RowState {
  int64_t row;
  float largest, powers, label_logit;
  float shrink;  // What the last block did to the earlier sums.
};

class Chunks {
 public:
  Chunks(const LinearCrossEntropySpec& spec, int workers)
      : spec_(spec),
        pairs_(spec.mixed.pairs),
        most_rows_(std::min(RoundUp(spec.rows, kRowUnit), kMostChunkRows)),
        block_(std::min(spec.classes, kBlockClasses)),
        states_(layout_.Shared<RowState>(most_rows_)),
        features_(layout_.Shared<float>(most_rows_ * spec.width)),
        logits_(layout_.Shared<float>(most_rows_ * block_)),
        powers_(pairs_ ? layout_.Shared<float>(most_rows_ * WordsFor(block_, true)) : logits_),
        terms_(layout_.Shared<float>(most_rows_ * spec.width)),
        workers_(workers) {}

  size_t ScratchBytes() const {
    size_t most = 0;
    for (int64_t rows = kRowUnit; rows <= most_rows_; rows += kRowUnit) {
      for (const int64_t classes : {block_, (spec_.classes - 1) % block_ + 1}) {
        most = std::max({most, MatmulScratchBytes(ToLogits(rows, classes), workers_),
                         MatmulScratchBytes(ToTerms(rows, classes), workers_)});
      }
    }
    return layout_.Bytes(0) + most;
  }

  void Run(Reals features, Reals weights, const int64_t* labels, float* losses, float* gradients,
           const Workspace& work) const {
    const auto counts = [&](int64_t label) { return label >= 0 && label < spec_.classes; };
    std::fill_n(losses, spec_.rows, 0.0F);
    if (gradients != nullptr) std::fill_n(gradients, spec_.rows * spec_.width, 0.0F);
    const int64_t labelled = std::count_if(labels, labels + spec_.rows, counts);
    const int64_t chunks = DivideUp(labelled, most_rows_);
    RowState* const states = layout_.Get(work, states_);
    for (int64_t chunk = 0, row = 0; chunk < chunks; ++chunk) {
      const int64_t count = Piece(labelled, chunks, chunk).size();
      for (int64_t i = 0; i < count; ++row) {
        // The largest logit starts finite, since -inf minus itself is NaN.
        if (counts(labels[row])) states[i++] = {row, std::numeric_limits<float>::lowest()};
      }
      Gather(count, features, work);
      for (int64_t first = 0; first < spec_.classes; first += block_)
        AddBlock(count, {first, std::min(first + block_, spec_.classes)}, weights, labels,
                 gradients, work);
      for (const RowState& state : std::span(states, count)) {
        losses[state.row] = std::log(state.powers) - (state.label_logit - state.largest);
        if (gradients == nullptr) continue;
        float* const gradient = gradients + state.row * spec_.width;
        SCULL_DISPATCH(CombineOnTarget)(gradient, 1 / state.powers,
                                        weights + labels[state.row] * spec_.width, -1, spec_.width,
                                        gradient);
      }
    }
  }

 private:
  MatmulSpec Product(int64_t m, int64_t n, int64_t k) const {
    const auto narrow_inputs =
        static_cast<uint8_t>((pairs_ ? 1 : 0) | (spec_.mixed.narrow_inputs & 2));
    return {.dtype = DType::kFloat32,
            .m = m,
            .n = n,
            .k = k,
            .a_row_stride = k,
            .a_column_stride = 1,
            .b_row_stride = n,
            .b_column_stride = 1,
            .mixed = {narrow_inputs, 0, pairs_}};
  }
  MatmulSpec ToLogits(int64_t rows, int64_t classes) const {
    MatmulSpec product = Product(rows, classes, spec_.width);
    product.b_row_stride = 1;
    product.b_column_stride = spec_.width;
    return product;
  }
  MatmulSpec ToTerms(int64_t rows, int64_t classes) const {
    return Product(rows, spec_.width, classes);
  }

  MutableReals Factors(Slot<float> slot, const Workspace& work) const {
    return {layout_.Get(work, slot), pairs_};
  }

  // The rows that fill the chunk up repeat its last one.
  void Gather(int64_t count, Reals features, const Workspace& work) const {
    const int64_t width = spec_.width;
    for (int64_t i = 0; i < RoundUp(count, kRowUnit); ++i) {
      const int64_t row = layout_.Get(work, states_)[std::min(i, count - 1)].row;
      CopyRows({features + row * width, 1, width, width}, {}, Factors(features_, work) + i * width,
               width);
    }
  }

  void AddBlock(int64_t count, Range classes, Reals weights, const int64_t* labels,
                float* gradients, const Workspace& work) const {
    const int64_t rows = RoundUp(count, kRowUnit), size = classes.size(), width = spec_.width;
    const Workspace of_products{static_cast<char*>(work.scratch) + layout_.Bytes(0), work.parallel};
    const Reals own_weights = weights + classes.begin * width;
    float *const logits = layout_.Get(work, logits_), *const terms = layout_.Get(work, terms_);
    const MutableReals powers = Factors(powers_, work);
    RowState* const states = layout_.Get(work, states_);

    Matmul(ToLogits(rows, size), {Factors(features_, work), own_weights, logits}, of_products);
    ForEach(work.parallel, count, kPowerNanoseconds * static_cast<double>(size),
            [&](int64_t i, int) {
              RowState& state = states[i];
              const int64_t label = labels[state.row] - classes.begin;
              if (label >= 0 && label < size) state.label_logit = logits[i * size + label];
              const float before = state.largest;
              const float sum = SCULL_DISPATCH(PowersOnTarget)(logits + i * size, size,
                                                               state.largest, powers + i * size);
              state.shrink = std::exp(before - state.largest);
              state.powers = state.powers * state.shrink + sum;
            });
    if (gradients == nullptr) return;
    for (int64_t at = count * size; at < rows * size; ++at) powers.Set(at, 0);
    Matmul(ToTerms(rows, size), {powers, own_weights, terms}, of_products);
    ForEach(work.parallel, count, kPowerNanoseconds * static_cast<double>(width),
            [&](int64_t i, int) {
              float* const gradient = gradients + states[i].row * width;
              SCULL_DISPATCH(CombineOnTarget)(gradient, states[i].shrink, terms + i * width, 1,
                                              width, gradient);
            });
  }

  const LinearCrossEntropySpec& spec_;
  const bool pairs_;
  const int64_t most_rows_, block_;
  ScratchLayout layout_;
  const Slot<RowState> states_;
  const Slot<float> features_, logits_, powers_, terms_;
  const int workers_;
};

}  // namespace
}  // namespace dense

size_t LinearCrossEntropyScratchBytes(const LinearCrossEntropySpec& spec, int workers) {
  return dense::Chunks(spec, workers).ScratchBytes();
}

void LinearCrossEntropy(const LinearCrossEntropySpec& spec, Reals features, Reals weights,
                        const int64_t* labels, float* losses, float* gradients,
                        const Workspace& work) {
  dense::Chunks(spec, work.parallel.workers)
      .Run(features, weights, labels, losses, gradients, work);
}

}  // namespace scull::cpu
#endif

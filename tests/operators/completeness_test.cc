// The entries that Scull promises. Released names are permanent, so none may go missing;
// catalogue_test.cc checks whatever the catalogue holds.
#include <sstream>

#include "scull/operators/catalogue.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

template <typename Table>
void ExpectEntries(const Table& table, const std::string& names) {
  std::istringstream words(names);
  for (std::string name; words >> name;) EXPECT_OK(table.Instantiate(name));
}

TEST(CompletenessTest, EveryLayerIsThere) {
  const auto& layers = StandardCatalogue().layers;
  ExpectEntries(layers,
                "gelu hard_sigmoid hard_swish leaky_relu log_softmax relu sigmoid softmax softplus "
                "swish tanh prelu elu");
  ExpectEntries(layers,
                "sum sub mul div max min compare clamp exp log round sqrt rsqrt square scale "
                "fixed_bias non_zero_mask erf pow abs sin cos");
  ExpectEntries(layers, "select masked_fill index_fill gather scatter one_hot top_k");
  ExpectEntries(layers,
                "argmax argmin cumsum reduce_max reduce_min reduce_mean reduce_sum reduce_std "
                "reduce_non_zero reduce_batch_mean");
  ExpectEntries(layers,
                "batch_expand concat pad repeat_interleave reshape reverse roll slice split tile "
                "transpose resize");
  ExpectEntries(
      layers,
      "linear matmul embedding positional_encoding embedding_bag multi_head_attention lstm gru");
  ExpectEntries(
      layers,
      "conv1d conv2d depthwise_conv2d dynamic_depthwise_conv2d conv_transpose1d conv_transpose2d");
  ExpectEntries(layers, "max_pool2d avg_pool2d global_avg_pool adaptive_avg_pool2d");
  ExpectEntries(layers,
                "batch_norm layer_norm layer_norm2d l2_norm l2_squared_norm rms_norm group_norm "
                "instance_norm");
  ExpectEntries(layers, "dropout random_choice random_select random_tensor");
  ExpectEntries(layers, "data tensor fake_quant label_smoothing");
}

TEST(CompletenessTest, EveryOptimizerLossAndScheduleIsThere) {
  const Catalogue& catalogue = StandardCatalogue();
  ExpectEntries(
      catalogue.optimizers,
      "sgd momentum nag adagrad adadelta rmsprop rprop adam adamw adamax asgd lamb ranger");
  ExpectEntries(catalogue.losses,
                "binary_cross_entropy cross_entropy kl_divergence l1 mse nll sigmoid_cross_entropy "
                "softmax_cross_entropy huber pairwise listwise in_batch triplet cosine");
  ExpectEntries(catalogue.schedules, "warmup step exponential linear cosine one_cycle");
}

}  // namespace
}  // namespace scull

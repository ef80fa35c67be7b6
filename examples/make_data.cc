// Writes the synthetic data of the sequence and recommender examples: make_data FOLDER.
#include <algorithm>
#include <iostream>
#include <random>

#include "scull/io/safetensors.h"

namespace scull {
namespace {

// The standard's distributions differ between libraries, but its engine does not.
class Random {
 public:
  int32_t Below(int32_t limit) { return static_cast<int32_t>(engine_() % limit); }
  std::vector<float> Signed(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(engine_() >> 8) * 0x1p-23F - 1;
    return values;
  }

 private:
  std::mt19937 engine_;
};

// The order task. Among 128 random tokens, every 13th is a marker. Each row holds each of the ten
// markers once, in a random order, and its label is the last of them. All rows' bags of tokens are
// therefore alike, and only a model that sees order can beat 10%.
absl::StatusOr<TensorMap> OrderTask() {
  constexpr int kRows = 20'000, kLength = 128, kVocabulary = 8000, kMarkers = 10, kSpacing = 13;
  Random random;
  std::vector<int32_t> tokens, labels, markers = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  for (int row = 0; row < kRows; ++row) {
    for (int i = kMarkers - 1; i > 0; --i) std::swap(markers[i], markers[random.Below(i + 1)]);
    for (int at = 0; at < kLength; ++at) {
      tokens.push_back(at % kSpacing == 0 ? markers[at / kSpacing]
                                          : kMarkers + random.Below(kVocabulary - kMarkers));
    }
    labels.push_back(markers.back());
  }
  TensorMap fields;
  SCULL_ASSIGN_OR_RETURN(fields["tokens"], Tensor::FromValues({kRows, kLength}, tokens));
  SCULL_ASSIGN_OR_RETURN(fields["label"], Tensor::FromValues({kRows}, labels));
  return fields;
}

// A user clicks when their hidden tastes agree with the item's, helped by the first of four
// numbers.
absl::StatusOr<TensorMap> Clicks() {
  constexpr int64_t kRows = 300'000, kUsers = 2000, kItems = 1000, kTastes = 4, kNumbers = 4;
  Random random;
  const std::vector<float> user_tastes = random.Signed(kUsers * kTastes);
  const std::vector<float> item_tastes = random.Signed(kItems * kTastes);
  const std::vector<float> context = random.Signed(kRows * kNumbers);
  std::vector<int32_t> users, items, labels;
  for (int64_t row = 0; row < kRows; ++row) {
    const int64_t user = users.emplace_back(random.Below(kUsers));
    const int64_t item = items.emplace_back(random.Below(kItems));
    float score = 0.3F * context[row * kNumbers];
    for (int i = 0; i < kTastes; ++i)
      score += user_tastes[user * kTastes + i] * item_tastes[item * kTastes + i];
    labels.push_back(score > 0 ? 1 : 0);
  }
  TensorMap fields;
  SCULL_ASSIGN_OR_RETURN(fields["user"], Tensor::FromValues({kRows}, users));
  SCULL_ASSIGN_OR_RETURN(fields["item"], Tensor::FromValues({kRows}, items));
  SCULL_ASSIGN_OR_RETURN(fields["context"], Tensor::FromValues({kRows, kNumbers}, context));
  SCULL_ASSIGN_OR_RETURN(fields["label"], Tensor::FromValues({kRows}, labels));
  return fields;
}

absl::Status WriteAll(const std::string& folder) {
  SCULL_RETURN_IF_ERROR(FileSystem::Default().MakeDirectories(folder));
  SCULL_ASSIGN_OR_RETURN(const TensorMap order, OrderTask());
  SCULL_RETURN_IF_ERROR(WriteSafetensors(JoinPath(folder, "order.safetensors"), order));
  SCULL_ASSIGN_OR_RETURN(const TensorMap clicks, Clicks());
  return WriteSafetensors(JoinPath(folder, "clicks.safetensors"), clicks);
}

}  // namespace
}  // namespace scull

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? scull::WriteAll(argv[1]) : scull::InvalidArgument("usage: make_data FOLDER");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

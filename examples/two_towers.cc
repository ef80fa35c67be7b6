// A two-tower ranker. One tower, with one set of weights, embeds both queries and documents, and
// learns to put each query nearer to its own document than to the others of its batch.
//
// A text is four words on four topics. A query and its document have the same topics, but each
// topic has several words, which the model must learn to be synonyms.
#include <cstdio>
#include <random>

#include "scull/estimator/trainer.h"

namespace scull {
namespace {

constexpr int64_t kTopics = 50, kSynonyms = 8, kWords = 4;

// A layer's weights go by its name, so both calls of this function use the same ones.
Var Tower(const Var& words) {
  const auto in_scope = words.builder().InScope("tower");
  const Var bag = EmbeddingBag("words", words, {.rows = kTopics * kSynonyms, .units = 32});
  return Linear("projection", bag, {.units = 32});
}

ModelSpec Ranker(const Features& in, Mode mode) {
  const Var query = Tower(in["query"]), document = Tower(in["document"]);
  const Var pairs = Stack({query, document});
  ModelSpec spec{.predictions = {{"score", CosineOfPairs(pairs)}},
                 .signatures = {{"index", {{"embedding", document}}}}};
  if (mode == Mode::kPredict) return spec;
  spec.loss = InBatchLoss(pairs);
  spec.metrics = {{"match_accuracy", MatchAccuracy(pairs)}};
  if (mode == Mode::kTrain) Minimize(spec.loss, Adam({.learning_rate = 0.03}));
  return spec;
}

TensorMap RandomPairs(int64_t rows, std::mt19937& random) {
  Ints queries, documents;
  for (int64_t i = 0; i < rows * kWords; ++i) {
    const auto topic = static_cast<int64_t>(random() % kTopics);
    for (Ints* text : {&queries, &documents})
      text->push_back(topic * kSynonyms + static_cast<int64_t>(random() % kSynonyms));
  }
  return {{"query", *Tensor::FromValues({rows, kWords}, queries)},
          {"document", *Tensor::FromValues({rows, kWords}, documents)}};
}

absl::Status Train() {
  std::mt19937 random(1);
  const TensorMap held_out = RandomPairs(1000, random);
  SCULL_ASSIGN_OR_RETURN(Trainer trainer, Trainer::Create(Ranker, held_out));
  for (const int64_t steps : {0, 500}) {
    while (trainer.step() < steps)
      SCULL_RETURN_IF_ERROR(trainer.Step(RandomPairs(128, random)).status());
    SCULL_ASSIGN_OR_RETURN(const Evaluation evaluation, trainer.Evaluate(held_out));
    std::printf("after %d steps, the right one of 1000 documents is first for %.1f%%\n",
                static_cast<int>(steps), 100 * evaluation.metrics.at("match_accuracy"));
  }
  SCULL_ASSIGN_OR_RETURN(const TensorMap weights, trainer.GetWeights());
  std::printf("both towers share %zu tensors\n", weights.size());
  return {};
}

}  // namespace
}  // namespace scull

int main() {
  const absl::Status status = scull::Train();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}

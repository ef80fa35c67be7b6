// Reading a text in pieces gives the logits of one pass over all of it, for each family.
#include "scull/estimator/generation/cached_decoder.h"

#include "scull/estimator/predictor.h"
#include "scull/tests/io/formats/huggingface/decoders/decoder_fixtures.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

// The longest that every tiny decoder has positions for, and many times any of their windows.
constexpr int64_t kRows = 3, kLength = 40;

class CachedDecoderTest : public testing::TestWithParam<const char*> {
 protected:
  void RunFullPass(const ExecutorOptions& options) {
    ids_.clear();
    for (int64_t i = 0; i < kRows * kLength; ++i) ids_.push_back((i * i + i / 3) % 30);
    ASSERT_OK_AND_ASSIGN(const InferenceModel whole, model_.ToInferenceModel());
    const TensorMap inputs = {
        {"input_ids", *Tensor::FromValues({kRows, kLength}, ids_)},
        {"attention_mask", *Tensor::FromValues({kRows, kLength}, Ints(ids_.size(), 1))}};
    ASSERT_OK_AND_ASSIGN(const TensorMap outputs,
                         Predictor::Create(whole, {options})->Predict(inputs));
    full_pass_ = outputs.at("logits");
  }

  // Reads, in one run, that many more tokens of each row into the slot of its number.
  void ExpectRead(CachedDecoder& decoder, const Ints& counts) const {
    std::vector<Piece> pieces;
    for (int64_t row = std::ssize(counts) - 1; row >= 0; --row) {
      if (counts[row] == 0) continue;
      const size_t past = decoder.TokensIn(row).size();
      pieces.push_back({row, std::span(ids_).subspan(row * kLength + past, counts[row])});
    }
    ASSERT_OK_AND_ASSIGN(const NextLogits next, decoder.Read(pieces));
    for (size_t i = 0; i < pieces.size(); ++i) {
      const int64_t row = pieces[i].slot, position = std::ssize(decoder.TokensIn(row)) - 1;
      const int64_t first = (row * kLength + position) * decoder.vocabulary();
      for (int64_t id = 0; id < decoder.vocabulary(); ++id) {
        ASSERT_NEAR(next.Of(i)[id], full_pass_.At(first + id), 5e-5)
            << "row " << row << ", position " << position;
      }
    }
  }

  const ImportedModel model_ = LoadLanguageModel(DecoderFolder(GetParam())).value();
  Ints ids_;
  Tensor full_pass_;
};

TEST_P(CachedDecoderTest, EqualsAFullPassInPiecesAndBatchesWhileTheCacheGrows) {
  for (const bool fast_kernels : {true, false}) {
    SCOPED_TRACE(fast_kernels ? "with kernels" : "decomposed");
    const ExecutorOptions options{.passes = {.fast_kernels = fast_kernels}};
    ASSERT_NO_FATAL_FAILURE(RunFullPass(options));
    ASSERT_OK_AND_ASSIGN(CachedDecoder decoder, CachedDecoder::Create(model_, options));
    ASSERT_OK(decoder.Reserve({2, 12}));
    ExpectRead(decoder, {9, 1});
    ExpectRead(decoder, {3, 6});
    ASSERT_OK(decoder.Reserve({kRows, kLength}));
    ExpectRead(decoder, {0, 19});
    for (int step = 0; step < 14; ++step) ExpectRead(decoder, {1, 1, 1});
    decoder.Truncate(1, 4);
    ExpectRead(decoder, {1, 1, 1});
    // This piece's padding reaches past the end of its slot, and of the model's positions.
    ExpectRead(decoder, {13, 2});
    ExpectRead(decoder, {0, 1, 1});
  }
}

INSTANTIATE_TEST_SUITE_P(Families, CachedDecoderTest, testing::ValuesIn(kDecoderFixtures),
                         [](const auto& test) { return std::string(test.param); });

}  // namespace
}  // namespace scull

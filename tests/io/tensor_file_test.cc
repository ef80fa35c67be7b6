#include "scull/io/tensor_file.h"

#include <cmath>
#include <limits>

#include "scull/io/safetensors.h"
#include "scull/tests/io/file_bytes.h"
#include "scull/tests/support/fashion_mnist.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

template <typename T>
Tensor Make(const Ints& dims, const std::vector<T>& values) {
  return Tensor::FromValues(dims, values).value();
}

TensorMap OneOfEachKind() {
  TensorMap tensors = {{"scalar", Tensor::Scalar(1.5f)},
                       {"none", Make<int8_t>({0, 3}, {})},
                       {"\"é\"\n", Make<double>({0}, {})}};
  for (int i = 0; i < kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    tensors[DTypeName(dtype)] = Make<int>({1, 3}, {0, 1, 100 + i}).Cast(dtype).value();
  }
  return tensors;
}

class TensorFile : public testing::Test {
 protected:
  absl::StatusOr<TensorMap> ReadAll(const std::string& bytes) {
    SetFileContents(path_, bytes);
    return ReadTensors(path_);
  }

  void ExpectReads(const std::string& bytes, const Tensor& expected) {
    ASSERT_OK_AND_ASSIGN(const TensorMap tensors, ReadAll(bytes));
    EXPECT_TRUE(tensors == (TensorMap{{"x", expected}})) << ToString(expected);
  }

  static std::string OneSafetensor(const std::string& dtype, const std::string& shape,
                                   const std::string& offsets, const std::string& data) {
    return SafetensorsBytes(Text(R"({"x":{"dtype":")", dtype, R"(","shape":)", shape,
                                 R"(,"data_offsets":)", offsets, "}}"),
                            data);
  }

  const TempDir dir_;
  const std::string path_ = dir_.Path("x.any.name");
};

TEST_F(TensorFile, SafetensorsKeepsEveryTypeAndTheMetadata) {
  const Metadata metadata = {{"", ""}, {"note", Text("a\"\\é", '\0', "b")}};
  ASSERT_OK(WriteSafetensors(path_, OneOfEachKind(), metadata));
  ASSERT_OK_AND_ASSIGN(const Safetensors file, ReadSafetensors(path_, Checksums::kRequired));
  EXPECT_TRUE(file.tensors == OneOfEachKind());
  EXPECT_EQ(file.metadata, metadata);

  ASSERT_OK_AND_ASSIGN(const SafetensorsListing listing, ListSafetensors(path_));
  EXPECT_EQ(listing.format_version, 1);
  EXPECT_EQ(listing.metadata, metadata);
  EXPECT_EQ(listing.tensors.at("uint16").dims, (Ints{1, 3}));
  EXPECT_EQ(listing.tensors.at("uint16").stored_type, "U16");
  EXPECT_EQ(listing.tensors.at("uint16").stored_bytes, 6);
}

TEST_F(TensorFile, SafetensorsVersion1HasExactlyTheseBytes) {
  ASSERT_OK(WriteSafetensors(path_, {{"a", Make<uint8_t>({1}, {7})}, {"b", Tensor::Scalar(2.0f)}},
                             {{"k", "v"}}));
  std::string rest =
      Text(R"(","scull.format_version":"1","scull.tensor_checksums":")", Xxh3(Little<float>({2})),
           Xxh3("\7"), R"(","k":"v"},"b":{"dtype":"F32","shape":[],"data_offsets":[0,4]},)",
           R"("a":{"dtype":"U8","shape":[1],"data_offsets":[4,5]}})");
  while (SealedSafetensorsBytes(rest, "").size() % 8 != 0) rest += ' ';
  EXPECT_EQ(FileContents(path_), SealedSafetensorsBytes(rest, Little<float>({2}) + "\7"));
}

TEST_F(TensorFile, SafetensorsCatchesEveryFlippedBit) {
  ASSERT_OK(WriteSafetensors(path_, {{"w", Make<float>({2, 1}, {1, 2})}}, {{"k", "v"}}));
  const std::string good = FileContents(path_);
  for (size_t bit = 0; bit < good.size() * 8; ++bit) {
    SetFileContents(path_, WithBitFlipped(good, bit));
    for (const Checksums checksums : {Checksums::kIfPresent, Checksums::kRequired}) {
      ASSERT_TRUE(absl::IsDataLoss(ReadSafetensors(path_, checksums).status())) << bit;
    }
  }
  EXPECT_ERROR(ReadSafetensors(path_), path_, "tensor 'w'", "checksum");
}

TEST_F(TensorFile, SafetensorsRefusesWhatItCouldNotReadBack) {
  EXPECT_ERROR(WriteSafetensors(path_, {{"__metadata__", Tensor()}}), "__metadata__");
  EXPECT_ERROR(WriteSafetensors(path_, {{"a\xff", Tensor()}}), "UTF-8");
  EXPECT_ERROR(WriteSafetensors(path_, {}, {{"key", "\xc3"}}), "'key'", "UTF-8");
  EXPECT_ERROR(WriteSafetensors(path_, {}, {{"scull.format_version", "9"}}), "reserved");
  EXPECT_TRUE(FileSystem::Default().List(dir_.path())->empty());
}

TEST_F(TensorFile, SixteenBitFloatsKeepTheirTypes) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const std::string halves = Little<uint16_t>({0x3c00, 0xc100, 0x0001, 0x8000, 0x7bff, 0xfc00});
  const Tensor wide = Make<float>({6}, {1, -2.5, 0x1p-24, -0.0f, 65504, -kInfinity});
  const Tensor expected = *wide.Cast(DType::kFloat16);
  EXPECT_TRUE(*WidenHalves(expected) == wide);
  EXPECT_ERROR(WriteNpy(path_, *wide.Cast(DType::kBFloat16)), path_, "bfloat16", "safetensors");
  EXPECT_ERROR(ReadAll(NpyBytes("<", "(6,)", halves)), "NumPy type '<'");
  ExpectReads(NpyBytes("<f2", "(6,)", halves), expected);
  ExpectReads(OneSafetensor("F16", "[6]", "[0,12]", halves), expected);
  ExpectReads(OneSafetensor("BF16", "[]", "[0,2]", Little<uint16_t>({0xc020})),
              Tensor::Scalar(BFloat16(-2.5)));
  EXPECT_ERROR(ReadSafetensors(path_, Checksums::kRequired), path_, "no checksums");
  EXPECT_TRUE(std::isnan(ReadAll(NpyBytes(">f2", "()", Big<uint16_t>({0x7e00})))->at("x").At(0)));
}

TEST_F(TensorFile, IdxIsReadPlainOrGzippedWhateverItsName) {
  const std::string bytes = IdxBytes(0x0b, {2, 1}, Big<int16_t>({-2, 300}));
  const Tensor expected = Make<int16_t>({2, 1}, {-2, 300});
  ExpectReads(bytes, expected);
  ExpectReads(Gzipped(bytes), expected);
  ExpectReads(Gzipped(bytes.substr(0, 5)) + Gzipped(bytes.substr(5)), expected);
  ExpectReads(IdxBytes(0x0d, {1}, Big<float>({0.1f})), Make<float>({1}, {0.1f}));
}

TEST_F(TensorFile, FashionMnistHasItsKnownContents) {
  SKIP_WITHOUT_FASHION_MNIST();
  ASSERT_OK_AND_ASSIGN(const Tensor images, ReadTensor(FashionMnistImages("t10k")));
  ASSERT_OK_AND_ASSIGN(const Tensor labels, ReadTensor(FashionMnistLabels("t10k")));
  EXPECT_EQ(ToString(images), "uint8[10000, 28, 28]");
  Ints counts(10);
  for (const uint8_t label : labels.data<uint8_t>()) ++counts.at(label);
  EXPECT_EQ(counts, Ints(10, 1000));
}

TEST_F(TensorFile, NumPyFilesInFortranOrderFloat64AndBigEndianAreReadCorrectly) {
  for (const char version : {1, 2, 3}) {
    ExpectReads(NpyBytes(">f8", "(2, 3, 2)", Big<double>({0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}),
                         /*fortran=*/true, version),
                Make<double>({2, 3, 2}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}));
  }
  ExpectReads(NpyBytes("<i4", "(2L,)", Little<int32_t>({-1, 9})), Make<int32_t>({2}, {-1, 9}));
}

TEST_F(TensorFile, NpyKeepsEveryTypeAndAlignsItsData) {
  for (const auto& [name, tensor] : OneOfEachKind()) {
    if (tensor.dtype() == DType::kBFloat16) continue;  // NumPy lacks it.
    ASSERT_OK(WriteNpy(path_, tensor));
    const std::string bytes = FileContents(path_);
    EXPECT_EQ((bytes.size() - tensor.byte_size()) % 64, 0);
    ExpectReads(bytes, tensor);
  }
}

std::string TwoArrayNpz() {
  return ZipBytes({{"image.npy", NpyBytes("<f4", "(1,)", Little<float>({3})), true},
                   {"label.npy", NpyBytes("<i4", "(1,)", Little<int32_t>({4})), false}});
}

TEST_F(TensorFile, NpzIsReadCompressedOrNot) {
  ASSERT_OK_AND_ASSIGN(const TensorMap tensors, ReadAll(TwoArrayNpz()));
  EXPECT_TRUE(tensors ==
              (TensorMap{{"image", Make<float>({1}, {3})}, {"label", Make<int32_t>({1}, {4})}}));
  EXPECT_EQ(ReadTensor(path_, "label")->At(0), 4);
  EXPECT_ERROR(ReadTensor(path_, "lable"), path_, "did you mean 'label'");
  EXPECT_ERROR(ReadTensor(path_), "2 tensors");
}

TEST_F(TensorFile, CompressedFilesHaveTheirChecksumsVerified) {
  const std::string gzip = Gzipped(IdxBytes(8, {1}, "a"));
  EXPECT_ERROR(ReadAll(WithBitFlipped(gzip, (gzip.size() - 8) * 8)), path_, "gzip");
  const std::string zip = ZipBytes({{"x.npy", NpyBytes("|u1", "(4,)", "data")}});
  EXPECT_ERROR(ReadAll(WithBitFlipped(zip, zip.find("data") * 8)), path_, "'x'", "CRC");
}

TEST_F(TensorFile, BoolsOtherThanZeroAndOneAreRefused) {
  EXPECT_ERROR(ReadAll(NpyBytes("|b1", "(2,)", "\1\2")), path_, "element 1 is 2");
  EXPECT_ERROR(ReadAll(OneSafetensor("BOOL", "[1]", "[0,1]", "\xff")), "'x'", "is 255");
}

TEST_F(TensorFile, AHeaderThatClaimsATerabyteIsRefusedBeforeAllocating) {
  const std::string npy = NpyBytes("|u1", "(1000000000000,)", "abc");
  const std::string idx = IdxBytes(8, {1'000'000, 1'000'000}, "abc");
  for (const std::string& bytes :
       {npy, idx, Gzipped(npy), Gzipped(idx), ZipBytes({{"x.npy", npy, false}}),
        ZipBytes({{"x.npy", npy, true}}),
        OneSafetensor("U8", "[1000000000000]", "[0,1000000000000]", "abc")}) {
    EXPECT_ERROR(ReadAll(bytes), path_, "claims 1000000000000 bytes");
  }
  SetFileContents(path_, Little<uint64_t>({1'000'000'000'000}) + "{}");
  EXPECT_ERROR(ReadSafetensors(path_), "claims 1000000000000 bytes");
  EXPECT_ERROR(ReadAll(ZipBytes({{"x.npy", npy, true, 4'000'000'000}})), "claims 4000000000");
  EXPECT_ERROR(ReadAll(IdxBytes(8, {~0u, ~0u, ~0u}, "")), "too large");
  EXPECT_ERROR(ReadAll(Text("\x93NUMPY\2", '\0', "\xff\xff\xff\xff")), "claims 4294967295");
}

TEST_F(TensorFile, LengthsThatDisagreeAreRefused) {
  EXPECT_ERROR(ReadAll(IdxBytes(8, {2}, "abc")), "claims 2 bytes", "holds 3");
  EXPECT_ERROR(ReadAll(Gzipped(IdxBytes(8, {2}, "abc"))), "holds more");
  EXPECT_ERROR(ReadAll(Gzipped(IdxBytes(8, {4}, "abc"))), "truncated");
  EXPECT_ERROR(ReadAll(OneSafetensor("F32", "[2]", "[0,4]", "abcd")), "'x'", "takes 8 bytes");
  EXPECT_ERROR(ReadAll(OneSafetensor("U8", "[2]", "[1,3]", "abc")), "'x' starts at 1");
  EXPECT_ERROR(ReadAll(OneSafetensor("U8", "[2]", "[0,2]", "abc")), "holds 3");
}

TEST_F(TensorFile, OtherContentIsRefusedByName) {
  EXPECT_ERROR(ReadAll(""), path_, "empty");
  EXPECT_ERROR(ReadAll("a,b\n1,2\n3,4\n"), path_, "not a tensor file");
  EXPECT_ERROR(ReadAll(NpyBytes("|O", "(1,)", "")), "'|O'");
  EXPECT_ERROR(ReadAll(NpyBytes("", "(1,)", "")), "type ''");
  EXPECT_ERROR(ReadAll(NpyBytes("<f4", "(-1,)", "")), "expected a size");
  EXPECT_ERROR(ReadAll(ZipBytes({{"model/data.pkl", "x"}})), "not an .npz", "data.pkl");
  EXPECT_ERROR(ReadAll(OneSafetensor("F8_E4M3", "[1]", "[0,1]", "a")), "'x'", "F8_E4M3");
  for (const char* shape : {"[-1]", "[1.5]", "[18446744073709551615]", "3", "[[1]]"}) {
    EXPECT_ERROR(ReadAll(OneSafetensor("U8", shape, "[0,1]", "a")), "'shape' must be");
  }
  const std::string nested = std::string(100'000, '[') + std::string(100'000, ']');
  EXPECT_ERROR(ReadAll(SafetensorsBytes(Text("{\"x\":", nested, "}"), "")), "'x'", "'dtype'");
}

TEST_F(TensorFile, TruncationAtAnyLengthIsRefusedAndAnyDamageNamesTheFile) {
  const std::string idx = IdxBytes(8, {2, 2}, "abcd");
  for (const std::string& good : {idx, Gzipped(idx), NpyBytes("<i2", "(2,)", "abcd"), TwoArrayNpz(),
                                  OneSafetensor("I16", "[2]", "[0,4]", "abcd")}) {
    ASSERT_OK(ReadAll(good));
    for (size_t i = 0; i < good.size(); ++i) {
      EXPECT_ERROR(ReadAll(good.substr(0, i)), path_) << i;
      if (const auto flipped = ReadAll(WithBitFlipped(good, i * 8 + i % 8)); !flipped.ok()) {
        EXPECT_ERROR(flipped, path_) << i;
      }
    }
  }
}

}  // namespace
}  // namespace scull

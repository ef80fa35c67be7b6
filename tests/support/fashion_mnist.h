// Where Fashion-MNIST is: in the folder SCULL_FASHION_MNIST, or else where Debian puts it.
#pragma once

#include <cstdlib>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "scull/framework/file_system.h"

namespace scull {

// `set` is "train" or "t10k".
inline std::string FashionMnistFile(const std::string& set, const std::string& suffix) {
  const char* const chosen = std::getenv("SCULL_FASHION_MNIST");
  return JoinPath(chosen != nullptr ? chosen : "/usr/share/datasets/fashion-mnist", set + suffix);
}
inline std::string FashionMnistImages(const std::string& set) {
  return FashionMnistFile(set, "-images-idx3-ubyte.gz");
}
inline std::string FashionMnistLabels(const std::string& set) {
  return FashionMnistFile(set, "-labels-idx1-ubyte.gz");
}

// `words`, and then the overrides that point an example's config at the data.
inline std::vector<std::string> WithFashionMnist(std::vector<std::string> words) {
  words.insert(words.end(), {"data.train.image=" + FashionMnistImages("train"),
                             "data.train.label=" + FashionMnistLabels("train"),
                             "data.eval.image=" + FashionMnistImages("t10k"),
                             "data.eval.label=" + FashionMnistLabels("t10k")});
  return words;
}

}  // namespace scull

// `./dev` downloads this file last.
#define SKIP_WITHOUT_FASHION_MNIST()                                                   \
  if (!::scull::FileSystem::Default().Stat(::scull::FashionMnistLabels("train")).ok()) \
  GTEST_SKIP() << "install dataset-fashion-mnist, or set SCULL_FASHION_MNIST"

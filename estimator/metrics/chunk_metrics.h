// Metrics for models that tag each token, where the tags mark chunks such as names: B-PER begins a
// person, I-PER goes on with it, and O is outside any chunk.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/metrics.h"

namespace scull {

// Whether the names are the tags of a scheme such as IOB1, IOB2, IOE, IOBES, BILOU or BMES. Each
// must be O, or a letter of those schemes, which may be followed by - or _ and the chunk's type.
bool AreChunkTags(const std::vector<std::string>& names);

// A predicted chunk is right if the labels have one of the same type, start and end. These equal
// seqeval's default mode, which is conlleval's, with L, U and M read as E, S and I: all types count
// together, any tag but O may begin a chunk, and a result that is undefined is 0.
//
// `labels` is [batch, length], and `scores` has the classes as a further axis, which is
// options.axis. Tokens with the ignored label are passed over, so they do not end a chunk.
// `class_names` must satisfy AreChunkTags.
Metric ChunkPrecision(const Arg& scores, const Arg& labels,
                      const std::vector<std::string>& class_names,
                      const AccuracyOptions& options = {});
Metric ChunkRecall(const Arg& scores, const Arg& labels,
                   const std::vector<std::string>& class_names,
                   const AccuracyOptions& options = {});
Metric ChunkF1Score(const Arg& scores, const Arg& labels,
                    const std::vector<std::string>& class_names,
                    const AccuracyOptions& options = {});

}  // namespace scull

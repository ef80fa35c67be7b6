// Correlations of two lists of the same length. Each is NaN if a list is constant or has a NaN.
#pragma once

#include <vector>

namespace scull {

double Pearson(const std::vector<double>& first, const std::vector<double>& second);
// Pearson's correlation of the ranks. Equal values share the mean of their ranks.
double Spearman(const std::vector<double>& first, const std::vector<double>& second);

}  // namespace scull

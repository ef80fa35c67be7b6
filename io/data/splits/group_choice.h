// Chooses whole groups of rows to hold out.
#pragma once

#include <vector>

#include "scull/io/data/splits/row_keys.h"

namespace scull {

// Says for each group whether it is held out. Together those have about `fraction` of the rows and,
// with `stratify`, of each class. Every class keeps a group to train on, and if no group can be
// spared, none is held out. The choice depends on the groups' names, and not on the rows' order.
std::vector<bool> ChooseGroups(const RowKeys& groups, const std::vector<RowKeys>& classes,
                               double fraction, bool stratify);

}  // namespace scull

#pragma once

#include <optional>
#include <string>

#include "server/analysis/comparison.h"

namespace geosweep {

// One plain sentence that says what a cell's numbers show, and no more than they show. A `pooled`
// cell stands for several, and counts a seed as diverged if it did so in any of them.
std::string verdict(const CellResult& cell, const std::string& metric, std::optional<Goal> goal,
                    bool pooled);

// "a, b and c", with a count in place of the tail of a long list.
std::string listed(const std::vector<std::string>& items);

}  // namespace geosweep

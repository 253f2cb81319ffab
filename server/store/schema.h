#pragma once

#include <span>
#include <string_view>

namespace geosweep {

// Marks a file as ours: "gswp".
inline constexpr int kApplicationId = 0x67737770;

// Entry N takes a database from format version N to N + 1. A released entry never changes.
std::span<const std::string_view> migrations();

}  // namespace geosweep

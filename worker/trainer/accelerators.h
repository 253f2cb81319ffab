#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace geosweep {

struct Accelerator {
  std::string device;  // as a job names it, such as "cuda:0"
  std::string model;
  uint64_t memory_bytes = 0;
};

// Those that the linked LibTorch can use on this machine. A CPU build has none.
std::vector<Accelerator> find_accelerators();

}  // namespace geosweep

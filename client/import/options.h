#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace geosweep {

// geosweep-import's command line.
struct ImportOptions {
  std::filesystem::path out;
  std::vector<std::string> sources;
  std::vector<std::string> val_sources;
  std::string tokenizer;  // empty for the default
  bool skip_bad_records = false;
  int threads = 0;  // 0 for every core
  bool quiet = false;
};

}  // namespace geosweep

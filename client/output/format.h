#pragma once

#include <vector>

namespace geosweep {

enum class Format { kTable, kJson, kCsv, kMarkdown, kLatex };

// What every command that prints data offers.
inline std::vector<Format> data_formats() { return {Format::kTable, Format::kJson, Format::kCsv}; }

// True for the formats that programs read.
inline bool is_data(Format format) { return format == Format::kJson || format == Format::kCsv; }

}  // namespace geosweep

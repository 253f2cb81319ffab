#pragma once

#include <string>

#include "client/import/input.h"

namespace geosweep {

enum class Format { kText, kJson, kParquet, kTokens, kWebPage, kBinary };

// Looks at the start of `input`, which is neither compressed nor an archive. Throws bad_input for
// what a failed download leaves in the place of data.
Format format_of(Input& input);

// Why a kWebPage or a kBinary cannot be imported.
std::string why_not_data(Format format);

}  // namespace geosweep

#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace geosweep::rpc {

// The token in `file` if one is named, else the one in the environment variable, else "". A
// byte-order mark and surrounding white space are dropped. Throws bad_input for an empty file or
// for characters that a header cannot carry, without showing the token.
std::string load_token(const std::filesystem::path& file, const char* variable = "GEOSWEEP_TOKEN");

// Takes the same time wherever the two differ.
bool tokens_match(std::string_view given, std::string_view expected);

}  // namespace geosweep::rpc

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

namespace geosweep {

// Hands a file to `send` in chunks, from `offset`, until the end or until `send` returns false.
// Throws not_found, naming `what`, if there is no such file.
void send_file(const std::filesystem::path& path, uint64_t offset, const std::string& what,
               const std::function<bool(std::string chunk)>& send);

}  // namespace geosweep

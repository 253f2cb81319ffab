#pragma once

#include <string>

namespace geosweep::rpc {

// Sends spdlog's output to stderr at `level` (debug, info, warn or error), and quietens gRPC's own.
void start_logging(const std::string& level);

}  // namespace geosweep::rpc

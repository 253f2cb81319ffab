#include "common/rpc/logging.h"

#include <absl/log/globals.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <cstdlib>
#include <format>

#include "common/error.h"

namespace geosweep::rpc {

void start_logging(const std::string& level) {
  if (level != "debug" && level != "info" && level != "warn" && level != "error") {
    throw bad_input(
        std::format("--log-level: expected debug, info, warn or error, not \"{}\"", level));
  }
  const auto logger = std::make_shared<spdlog::logger>(
      "geosweep", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern("%Y-%m-%d %H:%M:%S.%e %l %v");
  logger->set_level(spdlog::level::from_str(level));
  spdlog::set_default_logger(logger);

  // gRPC logs each failed handshake and bind, which we report in our own words.
  if (level != "debug" && std::getenv("GRPC_VERBOSITY") == nullptr) {
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  }
}

}  // namespace geosweep::rpc

#pragma once

#include <grpcpp/support/status.h>

#include <exception>

namespace geosweep::rpc {

// The status by which a server reports an exception. Connection::check is its inverse. The text is
// made valid UTF-8 and cut to fit gRPC's metadata.
grpc::Status to_status(const std::exception& error);

}  // namespace geosweep::rpc

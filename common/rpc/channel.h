// The calling side of a connection.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

namespace geosweep::rpc {

inline constexpr size_t kChunkBytes = size_t{1} << 20;  // of a streamed file
inline constexpr int kMaxMessageBytes = 16 << 20;
inline constexpr std::chrono::seconds kKeepalive{20};  // the server allows half of it

struct Endpoint {
  std::string address;           // host:port
  std::string token;             // empty for none; sent as "authorization: Bearer TOKEN"
  bool tls = false;              // verified against the system's roots, or against tls_ca
  std::filesystem::path tls_ca;  // implies tls
};

// It ignores proxies, reconnects within a second, and is safe to share between threads.
class Connection {
 public:
  explicit Connection(Endpoint endpoint);

  const std::string& address() const { return endpoint_.address; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  // For one call: it carries the token and the deadline.
  std::unique_ptr<grpc::ClientContext> context(std::chrono::milliseconds timeout) const;

  // Throws the Error that a failed call stands for, naming the address where that helps.
  void check(const grpc::Status& status) const;

 private:
  Endpoint endpoint_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace geosweep::rpc

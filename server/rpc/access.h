#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/status.h>

#include <functional>
#include <string>

namespace geosweep {

// Who may call what. With no token set, anyone may call anything.
class Access {
 public:
  enum class Role { kPerson, kWorker };

  // `token` opens both services, and `worker_token` the workers' alone.
  Access(std::string token, std::string worker_token);

  grpc::Status check(const grpc::ServerContextBase& context, Role role) const;

  // Runs `handler` if the caller may act in `role`, and turns what it throws into a status. Every
  // blocking handler goes through here.
  grpc::Status serve(const grpc::ServerContextBase& context, const std::function<void()>& handler,
                     Role role = Role::kPerson) const;

 private:
  std::string token_;
  std::string worker_token_;
};

}  // namespace geosweep

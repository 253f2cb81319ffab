#include "server/rpc/access.h"

#include <spdlog/spdlog.h>

#include <string_view>
#include <utility>

#include "common/rpc/status.h"
#include "common/rpc/token.h"

namespace geosweep {
namespace {

std::string_view bearer_token(const grpc::ServerContextBase& context) {
  constexpr std::string_view kScheme = "Bearer ";
  const auto found = context.client_metadata().find("authorization");
  if (found == context.client_metadata().end()) return {};
  const std::string_view header(found->second.data(), found->second.size());
  return header.starts_with(kScheme) ? header.substr(kScheme.size()) : std::string_view();
}

}  // namespace

Access::Access(std::string token, std::string worker_token)
    : token_(std::move(token)), worker_token_(std::move(worker_token)) {}

grpc::Status Access::check(const grpc::ServerContextBase& context, Role role) const {
  if (token_.empty()) return grpc::Status::OK;
  const std::string_view given = bearer_token(context);
  if (given.empty()) {
    return {grpc::StatusCode::UNAUTHENTICATED,
            "this server needs a token; set GEOSWEEP_TOKEN or pass --token-file"};
  }
  const bool is_person = rpc::tokens_match(given, token_);
  const bool is_worker = !worker_token_.empty() && rpc::tokens_match(given, worker_token_);
  if (is_person || (is_worker && role == Role::kWorker)) return grpc::Status::OK;
  if (is_worker) {
    return {grpc::StatusCode::PERMISSION_DENIED,
            "that is the workers' token, which can only take and report work"};
  }
  return {grpc::StatusCode::UNAUTHENTICATED, "the token is wrong"};
}

grpc::Status Access::serve(const grpc::ServerContextBase& context,
                           const std::function<void()>& handler, Role role) const {
  if (grpc::Status verdict = check(context, role); !verdict.ok()) return verdict;
  try {
    handler();
    return grpc::Status::OK;
  } catch (const std::exception& error) {
    spdlog::debug("a call failed: {}", error.what());
    return rpc::to_status(error);
  }
}

}  // namespace geosweep

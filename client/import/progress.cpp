#include "client/import/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <format>

#include "common/text.h"

namespace geosweep {

using namespace std::chrono_literals;

std::string printable(std::string_view text) {
  const std::string valid = valid_utf8(text);
  std::string shown;
  for (size_t at = 0; at < valid.size(); ++at) {
    const bool c1 = valid[at] == '\xC2' && static_cast<uint8_t>(valid[at + 1]) < 0xA0;
    const auto byte = static_cast<uint8_t>(valid[c1 ? ++at : at]);
    if (c1 || byte < 0x20 || byte == 0x7F) {
      shown += std::format("\\x{:02x}", byte);
    } else {
      shown += valid[at];
    }
  }
  return shown;
}

Progress::Progress(bool quiet) : quiet_(quiet), terminal_(isatty(STDERR_FILENO) == 1) {}

Progress::~Progress() { erase(); }

void Progress::advance(uint64_t bytes) {
  done_ += bytes;
  draw();
}

void Progress::count_tokens(int64_t tokens, double share_of_cap) {
  tokens_ = tokens;
  share_of_cap_ = share_of_cap;
  draw();
}

void Progress::note(std::string_view topic, std::string_view text) {
  if (!quiet_) warn(topic, text);
}

void Progress::warn(std::string_view topic, std::string_view text) {
  if (!topics_.emplace(topic).second) return;
  erase();
  std::fputs((printable(text) + "\n").c_str(), stderr);
}

void Progress::draw() {
  const Clock::time_point now = Clock::now();
  if (quiet_ || now - last_ < (terminal_ ? 200ms : 10s)) return;
  last_ = now;
  // A pipe has no size to measure against.
  const bool sized = expected_ > 0 && done_ <= expected_;
  const double share = std::max(
      share_of_cap_, sized ? static_cast<double>(done_) / static_cast<double>(expected_) : 0);
  std::string line = std::format("{} read, {} tokens", format_bytes(done_),
                                 format_count(static_cast<double>(tokens_)));
  if (share > 0) {
    constexpr size_t kWidth = 20;
    const std::string bar(static_cast<size_t>(share * kWidth), '#');
    const std::chrono::duration<double> spent = now - start_;
    line = std::format("[{:.<{}}] {:3.0f}%  {}, {} left", bar, kWidth, 100 * share, line,
                       format_duration(spent * (1 / share - 1)));
  }
  std::fputs((terminal_ ? "\r" + line + "\x1b[K" : line + "\n").c_str(), stderr);
  drawn_ = terminal_;
}

void Progress::erase() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
  drawn_ = false;
}

}  // namespace geosweep

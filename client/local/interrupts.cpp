#include "client/local/interrupts.h"

#include <array>
#include <atomic>
#include <csignal>

namespace geosweep {
namespace {

constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};

std::atomic<int> count = 0;
std::atomic<int> last_signal = 0;
int catchers = 0;
std::array<struct sigaction, kSignals.size()> earlier_actions;

void record(int signal) {
  last_signal = signal;
  ++count;
}

}  // namespace

CatchInterrupts::CatchInterrupts() {
  if (catchers++ > 0) return;
  struct sigaction action = {};
  action.sa_handler = record;
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &earlier_actions[i]);
    // A script's `geosweep run &` starts with SIGINT ignored, and `kill -INT` should still work.
    if (kSignals[i] == SIGINT || earlier_actions[i].sa_handler != SIG_IGN) {
      sigaction(kSignals[i], &action, nullptr);
    }
  }
}

CatchInterrupts::~CatchInterrupts() {
  if (--catchers > 0) return;
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &earlier_actions[i], nullptr);
}

int interrupt_count() { return count; }

void throw_if_interrupted() {
  if (count > 0) throw Interrupted(last_signal);
}

}  // namespace geosweep

// Which queued run gets which slots, and why the others wait.
#include <algorithm>
#include <format>
#include <tuple>

#include "common/text.h"
#include "server/core/scheduler.h"

namespace geosweep {
namespace {

// Moves the first `count` slots that match out of `open`.
template <typename Predicate>
std::vector<OpenSlot> extract(std::vector<OpenSlot>& open, int count, Predicate matches) {
  std::vector<OpenSlot> taken;
  std::erase_if(open, [&](const OpenSlot& slot) {
    if (std::ssize(taken) == count || !matches(slot)) return false;
    taken.push_back(slot);
    return true;
  });
  return taken;
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

}  // namespace

void Scheduler::open_slot(const SlotId& slot, const std::string& peer_address) {
  if (!occupied_.contains(slot)) fleet_.open(slot, peer_address);
}

// Priority first. Among equals, the sweep that holds the fewest slots, then the one served least
// recently, which gives fair shares even of a single slot.
std::vector<Scheduler::Sweep*> Scheduler::sweeps_by_turn() {
  std::vector<Sweep*> waiting;
  for (auto& [key, sweep] : sweeps_) {
    if (sweep.counts[size_t(RunState::kQueued)] > 0) waiting.push_back(&sweep);
  }
  std::ranges::stable_sort(waiting, {}, [](const Sweep* sweep) {
    return std::tuple(-int64_t{sweep->record.priority}, sweep->running_slots, sweep->last_served);
  });
  return waiting;
}

void Scheduler::dispatch(Time now) {
  if (!policy_.schedules || run_counts_[size_t(RunState::kQueued)] == 0) return;
  std::vector<OpenSlot> open = fleet_.open_slots();
  while (!open.empty() && serve_one(open, now)) {
  }
}

bool Scheduler::serve_one(std::vector<OpenSlot>& open, Time now) {
  std::vector<OpenSlot> unreserved = open;
  for (Sweep* sweep : sweeps_by_turn()) {
    Queue candidates = sweep->retrying;
    for (const auto& [needs, queue] : sweep->fresh) candidates.insert(*queue.begin());
    for (const auto& [place, key] : candidates) {
      Run& run = runs_.at(key);
      if (run.not_before > now) continue;
      // A gang that is short of slots keeps those it took from all who come after it. The order is
      // total and reservations are made afresh each time, so it neither starves nor deadlocks.
      const std::vector<OpenSlot> slots = take_slots(run, unreserved, now);
      if (std::ssize(slots) == run.facts.needs.ranks) {
        sweep->last_served = ++grants_;
        start_attempt(run, slots, now);
        std::erase_if(open, [&](const OpenSlot& slot) { return occupied_.contains(slot.id()); });
        return true;
      }
      if (unreserved.empty()) return false;
    }
  }
  return false;
}

Scheduler::Welcome Scheduler::welcome(const Worker& worker, const Run& run, Time now) {
  if (worker.quarantine(run, now) != nullptr) return Welcome::kQuarantined;
  return run.failed_on.contains(worker.info.name) ? Welcome::kFailedThere : Welcome::kHealthy;
}

int64_t Scheduler::capacity(const Run& run, Welcome worst, Time now) const {
  int64_t slots = 0;
  for (const auto& [id, worker] : fleet_.workers()) {
    if (fleet_.is_ready(worker) && worker.offers(run.facts.needs) &&
        welcome(worker, run, now) <= worst) {
      slots += std::ssize(worker.info.slots);
    }
  }
  return slots;
}

// A run that has failed goes elsewhere if there is an elsewhere, however busy. Only its first retry
// tires of waiting, so a bad worker among good ones never uses up a run's retries.
Scheduler::Welcome Scheduler::worst_welcome(const Run& run, Time now) const {
  if (run.failures == 0) return Welcome::kHealthy;
  const int ranks = run.facts.needs.ranks;
  const bool is_tired =
      run.failures == 1 && policy_.retries > 1 && now >= run.not_before + policy_.quarantine;
  if (!is_tired && capacity(run, Welcome::kHealthy, now) >= ranks) return Welcome::kHealthy;
  return capacity(run, Welcome::kFailedThere, now) >= ranks ? Welcome::kFailedThere
                                                            : Welcome::kQuarantined;
}

std::vector<OpenSlot> Scheduler::take_slots(const Run& run, std::vector<OpenSlot>& open,
                                            Time now) const {
  const Needs& needs = run.facts.needs;
  const Welcome worst = worst_welcome(run, now);
  const auto suits = [&](const Worker& worker) {
    return worker.offers(needs) && welcome(worker, run, now) <= worst;
  };
  const Worker* home = nullptr;
  if (needs.ranks > 1) {
    if (capacity(run, worst, now) < needs.ranks) return {};
    // A gang goes to one worker if one is large enough: the one that is nearest to having room.
    int64_t most_open = -1;
    for (const auto& [id, worker] : fleet_.workers()) {
      if (!fleet_.is_ready(worker) || !suits(worker)) continue;
      const int64_t count = std::ranges::count(open, &worker, &OpenSlot::worker);
      if (std::ssize(worker.info.slots) >= needs.ranks && count > most_open) {
        most_open = count;
        home = &worker;
      }
    }
  }
  return extract(open, needs.ranks, [&](const OpenSlot& slot) {
    return home != nullptr ? slot.worker == home : suits(*slot.worker);
  });
}

void Scheduler::start_attempt(Run& run, const std::vector<OpenSlot>& slots, Time now) {
  // What followed the last step may not have been stored, so that checkpoint is no place to resume.
  drop_checkpoints(run, [&](const Checkpoint& last) { return last.step >= run.facts.steps; });
  Attempt attempt{.number = ++run.attempts,
                  .code = slots.front().worker->trainer(run.facts.needs.trainer)->code,
                  .leader_address = slots.front().peer_address,
                  .start_step = run.checkpoints.empty() ? 0 : run.checkpoints.back().step,
                  .started = now};
  for (const OpenSlot& slot : slots) {
    attempt.ranks.push_back({.slot = slot.id(),
                             .worker_name = slot.worker->info.name,
                             .device = slot.worker->info.slots[size_t(slot.index)],
                             .lease_ends = now + policy_.lease});
    occupied_[slot.id()] = run.key;
    fleet_.close(slot.id());
  }
  run.live = attempt;
  effects_.attempts.emplace_back(run.key, std::move(attempt));
  effects_.started.push_back(run.key);
  settle(run, now);
}

Wait Scheduler::explain(const Run& run, Time now) const {
  const Needs& needs = run.facts.needs;
  if (!policy_.schedules) return {"no coordinator is running on this folder", true};
  int connected = 0;
  int with_trainer = 0;
  int able = 0;
  const Health* quarantine = nullptr;
  for (const auto& [id, worker] : fleet_.workers()) {
    if (worker.lost) continue;
    ++connected;
    with_trainer += worker.trainer(needs.trainer) != nullptr ? 1 : 0;
    able += worker.offers(needs) ? 1 : 0;
    if (const Health* health = worker.quarantine(run, now)) quarantine = health;
  }
  if (connected == 0) return {"no worker is connected", true};
  if (with_trainer == 0) {
    return {std::format("no worker offers the trainer \"{}\"", needs.trainer), true};
  }
  if (able == 0) {
    return {std::format("no worker's build has the recipes {}", join(needs.recipes, " and ")),
            true};
  }
  const int64_t slots = capacity(run, Welcome::kQuarantined, now);
  if (slots == 0) return {"every worker that could take it is drained", true};
  if (slots < needs.ranks) {
    return {std::format("it needs {} slots, and the workers have {}", needs.ranks, slots), true};
  }
  if (run.not_before > now) return {"backing off before a retry"};
  const Welcome worst = worst_welcome(run, now);
  if (capacity(run, worst, now) < needs.ranks && quarantine != nullptr) {
    return {std::format("its workers are quarantined after {} failures in a row; the last: {}",
                        kQuarantineStreak, first_line(quarantine->last_failure))};
  }
  if (!run.failed_on.empty() && worst == Welcome::kHealthy) {
    return {"waiting for a slot on a worker where it has not failed"};
  }
  return {needs.ranks == 1 ? "waiting for a free slot"
                           : std::format("waiting for {} free slots", needs.ranks)};
}

std::vector<Wait> Scheduler::waits(SweepKey key, Time now) const {
  std::vector<Wait> waits;
  const auto runs_like = [&](RunKey example) -> std::vector<RunKey>& {
    Wait wait = explain(runs_.at(example), now);
    const auto same = std::ranges::find(waits, wait.reason, &Wait::reason);
    return same != waits.end() ? same->runs : waits.emplace_back(std::move(wait)).runs;
  };
  const Sweep& sweep = sweeps_.at(key);
  for (const auto& [needs, queue] : sweep.fresh) {
    std::vector<RunKey>& runs = runs_like(queue.begin()->second);
    for (const auto& [place, run] : queue) runs.push_back(run);
  }
  for (const auto& [place, run] : sweep.retrying) runs_like(run).push_back(run);
  return waits;
}

}  // namespace geosweep

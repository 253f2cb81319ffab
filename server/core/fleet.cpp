#include "server/core/fleet.h"

#include <algorithm>

namespace geosweep {
namespace {

constexpr std::chrono::hours kRememberLost{1};
constexpr size_t kMaxDoublings = 6;

}  // namespace

const TrainerInfo* Worker::trainer(const std::string& name) const {
  const auto found = std::ranges::find(info.trainers, name, &TrainerInfo::name);
  return found == info.trainers.end() ? nullptr : &*found;
}

bool Worker::offers(const Needs& needs) const {
  const TrainerInfo* offered = trainer(needs.trainer);
  return offered != nullptr && std::ranges::all_of(needs.recipes, [&](const std::string& recipe) {
           return std::ranges::find(offered->recipes, recipe) != offered->recipes.end();
         });
}

const Health* Worker::quarantine(const Run& run, Time now) const {
  const auto found = health.find(run.facts.needs.trainer);
  if (found == health.end() || found->second.quarantined_until <= now) return nullptr;
  const bool implicated = std::ranges::any_of(
      run.claims, [&](const Claim& claim) { return found->second.sweeps.contains(claim.sweep); });
  return implicated ? &found->second : nullptr;
}

bool Fleet::see(const WorkerInfo& info, Time now) {
  const bool is_new = !workers_.contains(info.id);
  if (is_new) {
    std::erase_if(workers_, [&](const auto& entry) {
      return entry.second.lost && entry.second.info.name == info.name;
    });
  }
  Worker& worker = workers_[info.id];
  if (worker.info != info) {
    worker.info = info;
    std::erase_if(open_, [&](const OpenSlot& slot) {
      return slot.worker == &worker && slot.index >= std::ssize(info.slots);
    });
  }
  worker.last_seen = now;
  worker.lost = false;
  return is_new;
}

void Fleet::remove(const WorkerId& id) {
  std::erase_if(open_, [&](const OpenSlot& slot) { return slot.worker->info.id == id; });
  workers_.erase(id);
}

void Fleet::notice_silence(Time now, Duration lease) {
  for (auto& [id, worker] : workers_) worker.lost = worker.lost || now - worker.last_seen > lease;
  std::erase_if(open_, [](const OpenSlot& slot) { return slot.worker->lost; });
  std::erase_if(workers_, [&](const auto& entry) {
    return entry.second.lost && now - entry.second.last_seen > lease + kRememberLost;
  });
}

void Fleet::excuse_silence(Time now) {
  for (auto& [id, worker] : workers_) {
    if (!worker.lost) worker.last_seen = now;
  }
}

void Fleet::open(const SlotId& slot, const std::string& peer_address) {
  close(slot);
  open_.push_back({&workers_.at(slot.worker), slot.index, peer_address});
}

void Fleet::close(const SlotId& slot) {
  std::erase_if(open_, [&](const OpenSlot& open) {
    return open.index == slot.index && open.worker->info.id == slot.worker;
  });
}

std::vector<OpenSlot> Fleet::open_slots() const {
  std::vector<OpenSlot> slots;
  std::ranges::copy_if(open_, std::back_inserter(slots),
                       [&](const OpenSlot& slot) { return is_ready(*slot.worker); });
  return slots;
}

void Fleet::set_drained(const std::string& name, bool drained) {
  if (drained) {
    drained_.insert(name);
  } else {
    drained_.erase(name);
  }
}

void Fleet::note_failure(const WorkerId& id, const Run& run, const std::string& cause, Time now,
                         Duration quarantine) {
  const auto worker = workers_.find(id);
  if (worker == workers_.end()) return;
  const std::string& trainer = run.facts.needs.trainer;
  Health& health = worker->second.health[trainer];
  // While another worker has no failures, the fault is likely this one's, and it stays on
  // probation. Otherwise it may be the script's, whose runs should then fail without ever longer
  // waits.
  const bool another_does_well = std::ranges::any_of(workers_, [&](const auto& entry) {
    const Worker& other = entry.second;
    return is_ready(other) && other.offers(run.facts.needs) && !other.health.contains(trainer);
  });
  const bool has_served = health.quarantined_until != Time{} && health.quarantined_until <= now;
  if (has_served && !another_does_well) health = {};
  health.streak.insert(run.key);
  for (const Claim& claim : run.claims) health.sweeps.insert(claim.sweep);
  health.last_failure = cause;
  if (health.streak.size() >= kQuarantineStreak && health.quarantined_until <= now) {
    const size_t doublings = std::min(health.streak.size() - kQuarantineStreak, kMaxDoublings);
    health.quarantined_until = now + quarantine * (1 << doublings);
  }
}

void Fleet::note_success(const WorkerId& id, const std::string& trainer) {
  const auto worker = workers_.find(id);
  if (worker != workers_.end()) worker->second.health.erase(trainer);
}

void Fleet::blame_run(const Run& run) {
  for (auto& [id, worker] : workers_) {
    const auto found = worker.health.find(run.facts.needs.trainer);
    if (found == worker.health.end()) continue;
    Health& health = found->second;
    health.streak.erase(run.key);
    if (health.streak.size() < kQuarantineStreak) health.quarantined_until = {};
  }
}

void Fleet::forgive(SweepKey sweep) {
  for (auto& [id, worker] : workers_) {
    std::erase_if(worker.health,
                  [&](const auto& entry) { return entry.second.sweeps.contains(sweep); });
  }
}

}  // namespace geosweep

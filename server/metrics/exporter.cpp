#include "server/metrics/exporter.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <algorithm>
#include <map>
#include <utility>

#include "common/version.h"
#include "server/store/reader.h"

namespace geosweep {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

// Sweeps pile up for ever, and series must not.
constexpr size_t kSweepsExported = 100;

// One scrape's metrics. The functions below are the only place where their names are spelled.
class Scrape {
 public:
  Scrape& gauge(const std::string& name, std::string help) {
    return begin(name, std::move(help), MetricType::Gauge);
  }
  Scrape& counter(const std::string& name, std::string help) {
    return begin(name + "_total", std::move(help), MetricType::Counter);
  }

  // Adds a series to the metric that was begun last.
  template <typename Number>
  void add(Number value, std::vector<prometheus::ClientMetric::Label> labels = {}) {
    prometheus::ClientMetric& series = families_.back().metric.emplace_back();
    series.label = std::move(labels);
    series.gauge.value = series.counter.value = static_cast<double>(value);
  }

  std::vector<MetricFamily> families() && { return std::move(families_); }

 private:
  Scrape& begin(const std::string& name, std::string help, MetricType type) {
    families_.push_back({.name = "geosweep_" + name, .help = std::move(help), .type = type});
    return *this;
  }

  std::vector<MetricFamily> families_;
};

int64_t count_of(const StateCounts& counts, RunState state) {
  return counts[static_cast<size_t>(state)];
}

void add_runs(Scrape& scrape, const StateCounts& runs) {
  scrape.gauge("runs", "Runs by state. A run that several sweeps share counts once.");
  for (size_t i = 0; i < runs.size(); ++i) {
    scrape.add(runs[i], {{"state", std::string(kRunStateNames[i])}});
  }
  scrape.gauge("queue_depth", "Runs that wait for a slot.").add(count_of(runs, RunState::kQueued));
}

// Sweeps with work to do come first, then the newest.
void add_sweeps(Scrape& scrape, std::vector<SweepView> sweeps) {
  std::ranges::sort(sweeps, std::greater{}, [](const SweepView& sweep) {
    const int64_t active =
        count_of(sweep.counts, RunState::kQueued) + count_of(sweep.counts, RunState::kRunning);
    return std::pair(active > 0, sweep.record.key);
  });
  sweeps.resize(std::min(sweeps.size(), kSweepsExported));

  scrape.gauge("sweep_runs", "A sweep's runs by state, as that sweep sees them.");
  for (const SweepView& sweep : sweeps) {
    for (size_t i = 0; i < sweep.counts.size(); ++i) {
      scrape.add(sweep.counts[i],
                 {{"sweep", sweep.record.name.str()}, {"state", std::string(kRunStateNames[i])}});
    }
  }
}

void add_workers(Scrape& scrape, const std::vector<WorkerView>& workers) {
  std::map<std::string, int64_t> by_state = {
      {"ready", 0}, {"draining", 0}, {"drained", 0}, {"lost", 0}};
  int64_t busy = 0;
  int64_t idle = 0;
  int64_t quarantined = 0;
  for (const WorkerView& worker : workers) {
    ++by_state[worker.state];
    if (worker.state == "lost") continue;
    busy += std::ssize(worker.runs);
    if (worker.state == "ready") idle += std::ssize(worker.info.slots) - std::ssize(worker.runs);
    if (!worker.quarantined.empty()) ++quarantined;
  }
  scrape.gauge("workers", "Workers by state.");
  for (const auto& [state, count] : by_state) scrape.add(count, {{"state", state}});
  scrape.gauge("quarantined_workers", "Workers that get no runs of some trainer for a while.")
      .add(quarantined);
  scrape.gauge("slots", "Slots that hold a run (busy) or could take one (idle).");
  scrape.add(busy, {{"state", "busy"}});
  scrape.add(idle, {{"state", "idle"}});
}

void add_totals(Scrape& scrape, const Totals& totals) {
  scrape.counter("attempts", "Attempts that have ended, by outcome.");
  for (size_t i = 0; i < totals.attempts.size(); ++i) {
    scrape.add(totals.attempts[i], {{"outcome", std::string(kOutcomeNames[i])}});
  }
  scrape.counter("points_stored", "Points of training curves stored.").add(totals.points);
  scrape.counter("commits", "Database transactions committed.").add(totals.commits);
  scrape.counter("failed_commits", "Database transactions that failed, as on a full disk.")
      .add(totals.failed_commits);
}

void add_store(Scrape& scrape, const Folders& folders) {
  const std::map<std::string, int64_t> spikes = Reader(folders.database()).spike_counts();
  scrape.gauge("spikes", "Spikes and divergences in the database, by kind.");
  for (const auto& [kind, count] : spikes) scrape.add(count, {{"kind", kind}});

  uintmax_t bytes = 0;
  for (const char* suffix : {"", "-wal"}) {
    std::error_code absent;
    const uintmax_t size = std::filesystem::file_size(folders.database() += suffix, absent);
    if (!absent) bytes += size;
  }
  scrape.gauge("database_bytes", "The size of results.db with its write-ahead log.").add(bytes);
  const uintmax_t available = std::filesystem::space(folders.state).available;
  scrape.gauge("disk_available_bytes", "Room left on the disk that holds results.db.")
      .add(available);
}

class Collector : public prometheus::Collectable {
 public:
  Collector(Folders folders, Live& live) : folders_(std::move(folders)), live_(live) {}

  std::vector<MetricFamily> Collect() const override {
    Scrape scrape;
    scrape.gauge("build_info", "Always 1.").add(1, {{"version", std::string(kVersion)}});
    bool complete = true;
    try {
      Snapshot snapshot = live_.snapshot();
      add_runs(scrape, snapshot.runs);
      add_sweeps(scrape, std::move(snapshot.sweeps));
      add_workers(scrape, snapshot.workers);
      add_totals(scrape, snapshot.totals);
      add_store(scrape, folders_);
    } catch (const std::exception&) {
      complete = false;  // the HTTP server is C, and an exception would end the process
    }
    scrape.gauge("scrape_complete", "0 when the server could not read some of its own state.")
        .add(complete);
    return std::move(scrape).families();
  }

 private:
  Folders folders_;
  Live& live_;
};

}  // namespace

struct MetricsExporter::State {
  State(std::shared_ptr<Collector> source, const std::string& address)
      : collector(std::move(source)), exposer(address) {}

  std::shared_ptr<Collector> collector;
  prometheus::Exposer exposer;
};

MetricsExporter::MetricsExporter(const std::string& address, const Folders& folders, Live& live) {
  try {
    state_ = std::make_unique<State>(std::make_shared<Collector>(folders, live), address);
  } catch (const std::runtime_error&) {
    throw failure(
        std::format("cannot serve /metrics on {}: the port is in use, or the address is "
                    "not this machine's; give --http another, or `off`",
                    address));
  }
  state_->exposer.RegisterCollectable(state_->collector);
}

MetricsExporter::~MetricsExporter() = default;

int MetricsExporter::port() const { return state_->exposer.GetListeningPorts().at(0); }

}  // namespace geosweep

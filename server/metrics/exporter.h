#pragma once

#include <memory>
#include <string>

#include "server/folders.h"
#include "server/live.h"

namespace geosweep {

// Serves /metrics on threads of its own. Each scrape is made from a fresh snapshot, so no series
// outlives its subject. `live` must outlast the exporter.
class MetricsExporter {
 public:
  // `address` is HOST:PORT, where port 0 picks a free one. Throws if it cannot listen there.
  MetricsExporter(const std::string& address, const Folders& folders, Live& live);
  ~MetricsExporter();

  int port() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace geosweep

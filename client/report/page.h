// The report's one file.
#pragma once

#include <string>
#include <vector>

namespace geosweep {

struct Findings {
  std::string sweep;
  // Shown where scripts do not run, as in a mail program's preview.
  std::vector<std::string> verdicts;
  // All that the page shows. page/findings.js reads it.
  std::string json;
};

// page/report.html, with the findings, its style, its scripts and Plotly inside it.
std::string report_page(const Findings& findings);

}  // namespace geosweep

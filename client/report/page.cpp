#include "client/report/page.h"

#include <map>
#include <string_view>

// CMakeLists.txt makes these from files.
extern "C" const char geosweep_report_html[], geosweep_report_style[], geosweep_report_script[],
    geosweep_report_plotly[], geosweep_report_plotly_licence[];

namespace geosweep {
namespace {

std::string replaced(std::string_view text, const std::map<char, std::string_view>& spellings) {
  std::string result;
  for (const char c : text) {
    if (const auto found = spellings.find(c); found != spellings.end()) {
      result += found->second;
    } else {
      result += c;
    }
  }
  return result;
}

// For an element's content, but not an attribute's.
std::string html_text(std::string_view text) {
  return replaced(text, {{'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}});
}

// In one pass, so that a value which looks like a {{slot}} is left alone.
std::string filled(std::string_view page, const std::map<std::string_view, std::string>& slots) {
  std::string result;
  for (size_t open = 0; (open = page.find("{{")) != std::string_view::npos;) {
    const size_t close = page.find("}}", open);
    result.append(page.substr(0, open)).append(slots.at(page.substr(open + 2, close - open - 2)));
    page.remove_prefix(close + 2);
  }
  return result.append(page);
}

}  // namespace

std::string report_page(const Findings& findings) {
  std::string verdicts;
  for (const std::string& verdict : findings.verdicts) {
    verdicts.append("<p>").append(html_text(verdict)).append("</p>\n");
  }
  // With no "<" in it, nothing in the JSON can end its <script> element or open a comment.
  return filled(geosweep_report_html, {{"sweep", html_text(findings.sweep)},
                                       {"verdicts", verdicts},
                                       {"findings", replaced(findings.json, {{'<', "\\u003c"}})},
                                       {"style", geosweep_report_style},
                                       {"script", geosweep_report_script},
                                       {"plotly", geosweep_report_plotly},
                                       {"licence", html_text(geosweep_report_plotly_licence)}});
}

}  // namespace geosweep

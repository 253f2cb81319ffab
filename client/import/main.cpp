#include <CLI/CLI.hpp>
#include <cstdio>
#include <format>

#include "client/import/importer.h"
#include "client/import/progress.h"
#include "common/error.h"
#include "common/version.h"

namespace geosweep {
namespace {

void declare(CLI::App& app, ImportOptions& options) {
  app.set_version_flag("--version", std::string(kVersion));
  app.footer("Example:\n  geosweep-import --out books ./books.txt");
  app.add_option("SOURCE", options.sources, "Text files")->required();
  app.add_option("--out", options.out, "The folder to write the dataset into")->required();
  app.add_option("--tokenizer", options.tokenizer, "bytes")->check(CLI::IsMember({"bytes"}));
  app.add_option("--val", options.val_sources, "A source of validation data")
      ->allow_extra_args(false);
  app.add_option("--threads", options.threads, "Threads that tokenize (default: every core)")
      ->check(CLI::PositiveNumber);
  app.add_flag("--quiet", options.quiet, "Print only warnings and errors");
}

int complain(const std::exception& error, int exit_code) {
  std::fputs(std::format("error: {}\n", printable(error.what())).c_str(), stderr);
  return exit_code;
}

int run(int argc, char** argv) {
  ImportOptions options;
  CLI::App app("Turns a corpus into token files. `geosweep dataset add` runs this for you.",
               "geosweep-import");
  declare(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  import_dataset(options);
  return 0;
}

}  // namespace
}  // namespace geosweep

int main(int argc, char** argv) {
  try {
    return geosweep::run(argc, argv);
  } catch (const geosweep::Error& error) {
    return geosweep::complain(error, error.exit_code());
  } catch (const std::exception& error) {
    return geosweep::complain(error, 1);
  }
}

#include "client/import/importer.h"

#include <fcntl.h>

#include <format>

#include "client/import/input.h"
#include "client/import/pipeline.h"
#include "client/import/text_encoding.h"
#include "common/error.h"
#include "common/text.h"

namespace geosweep {
namespace {

void read_text(Input& input, Pipeline& pipeline) {
  if (input.peek(8 << 10).find('\0') != std::string_view::npos) {
    throw bad_input(std::format("{}: this is binary data, not text", input.name()));
  }
  pipeline.add_document({std::make_shared<Origin>(input.name()), 1},
                        [&] { return input.take_some(); });
}

void read_files(const std::vector<std::string>& paths, Pipeline& pipeline, Progress& progress) {
  for (const std::string& path : paths) {
    if (!std::filesystem::is_regular_file(path)) throw not_found(path + ": no such file");
    const auto file = WorkFile::open(path, O_RDONLY);
    progress.expect(file->size());
    Input input(path, Extent{file, 0, file->size()}, [&](size_t size) { progress.advance(size); });
    std::optional<Input> converted = from_utf16(input);
    read_text(converted ? *converted : input, pipeline);
  }
  pipeline.flush();
}

}  // namespace

Dataset import_dataset(const ImportOptions& options) {
  std::filesystem::create_directories(options.out);
  Progress progress(options.quiet);
  const auto tokenizer = byte_tokenizer();
  DatasetWriter writer(options.out, tokenizer->lexicon(), kNoCap);
  Pipeline train(*tokenizer, writer.train(), options, progress);
  read_files(options.sources, train, progress);
  Pipeline val(*tokenizer, writer.val(), options, progress);
  read_files(options.val_sources, val, progress);
  return writer.finish({.sources = options.sources, .split = join(options.val_sources, ", ")});
}

}  // namespace geosweep

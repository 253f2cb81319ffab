#pragma once

#include <string>

#include "client/import/pipeline.h"
#include "client/import/record_selection.h"
#include "client/import/work_file.h"

namespace geosweep {

// Reads a page at a time, so the size of a row group does not matter.
void read_parquet(const std::string& name, const WorkFile& file, RecordSelection& selection,
                  Pipeline& pipeline, Progress& progress);

}  // namespace geosweep

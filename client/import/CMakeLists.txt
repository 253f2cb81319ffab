find_package(simdjson CONFIG REQUIRED)

geosweep_sources(sources .)
geosweep_program(geosweep-import SOURCES main.cpp ${sources}
                 LINK geosweep_common CLI11::CLI11 simdjson::simdjson)
# It only parses flags, and CLI11 compiles much sooner unoptimised.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

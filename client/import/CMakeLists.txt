find_package(CURL REQUIRED)
find_package(LibArchive REQUIRED)
find_package(Parquet CONFIG REQUIRED)
find_package(PCRE2 CONFIG REQUIRED COMPONENTS 8BIT)
find_package(simdjson CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

geosweep_sources(sources .)
geosweep_program(geosweep-import SOURCES main.cpp ${sources} ../output/terminal.cpp
                 LINK geosweep_common CLI11::CLI11 CURL::libcurl LibArchive::LibArchive
                      Parquet::parquet_shared PCRE2::8BIT simdjson::simdjson ZLIB::ZLIB)
# It only parses flags, and CLI11 compiles much sooner unoptimised.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

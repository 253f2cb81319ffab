geosweep_sources(sources .)
geosweep_test(sweep_file_test SOURCES ${sources} LINK geosweep_sweep_file)

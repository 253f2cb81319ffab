geosweep_sources(sources .)
geosweep_test(sim_test SOURCES ${sources} LINK geosweep_store)
target_compile_options(sim_test PRIVATE -O1)  # it runs for minutes with many seeds

geosweep_sources(sources .)
geosweep_test(sim_test SOURCES ${sources} LINK geosweep_store)
# Unlike other tests, it runs for minutes with many seeds.
target_compile_options(sim_test PRIVATE ${GEOSWEEP_LIGHT_OPTIMIZATION})

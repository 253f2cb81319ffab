geosweep_sources(sources .)
geosweep_test(common_test SOURCES ${sources} LINK geosweep_common)

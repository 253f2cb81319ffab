geosweep_sources(sources .)
if(sources)
  geosweep_test(server_test SOURCES ${sources} LINK geosweep_store)
endif()

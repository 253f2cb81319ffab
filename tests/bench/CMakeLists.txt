geosweep_program(geonorm_bench SOURCES geonorm_bench.cpp LINK geosweep_trainer)
geosweep_use_torch_header(geonorm_bench)
set_target_properties(geonorm_bench PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/tests/bench")

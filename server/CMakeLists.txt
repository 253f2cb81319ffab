find_package(SQLiteCpp CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)

geosweep_sources(core core)
geosweep_library(geosweep_core SOURCES ${core} LINK geosweep_common)

geosweep_sources(analysis analysis)
if(analysis)
  geosweep_library(geosweep_analysis SOURCES ${analysis} LINK geosweep_common)
else()
  add_library(geosweep_analysis INTERFACE)
endif()

# The scheduler joined to its store. It has no gRPC, so the simulation drives it directly.
geosweep_sources(store . store)
geosweep_library(geosweep_store SOURCES ${store} LINK geosweep_core geosweep_analysis SQLiteCpp)

geosweep_sources(metrics metrics)
if(metrics)
  geosweep_library(geosweep_metrics SOURCES ${metrics} LINK geosweep_store prometheus-cpp::pull)
else()
  add_library(geosweep_metrics INTERFACE)
endif()

geosweep_sources(rpc rpc)
geosweep_library(geosweep_services SOURCES ${rpc}
                 LINK geosweep_store geosweep_metrics geosweep_rpc gRPC::grpc++_reflection)
geosweep_use_rpc_header(geosweep_services)

# Nothing refers to this descriptor, so it is linked as an object rather than from a library.
set(health "${CMAKE_CURRENT_BINARY_DIR}/health.pb.cc")
add_custom_command(
  OUTPUT "${health}"
  COMMAND protobuf::protoc -I "${CMAKE_CURRENT_SOURCE_DIR}/rpc" --cpp_out . health.proto
  DEPENDS rpc/health.proto
  VERBATIM)
add_library(geosweep_health OBJECT "${health}")
target_link_libraries(geosweep_health PUBLIC protobuf::libprotobuf)

geosweep_program(geosweep-server SOURCES main.cpp
                 LINK geosweep_services geosweep_health CLI11::CLI11)
target_compile_options(geosweep-server PRIVATE -O0)  # it only parses flags, and CLI11 is large

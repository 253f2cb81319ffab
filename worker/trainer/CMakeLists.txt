# Also a project of its own, which needs only LibTorch and the headers of nlohmann/json and xxHash:
#   cmake -S worker/trainer -B build-trainer -DCMAKE_PREFIX_PATH=...
if(CMAKE_CURRENT_BINARY_DIR STREQUAL CMAKE_BINARY_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(geosweep_train LANGUAGES C CXX)
  include(../../setup/cmake/targets.cmake)
  # The same layout as the whole project's gives the same compile commands, which ccache can reuse.
  add_subdirectory(../../common common)
  add_subdirectory(. worker/trainer)
  return()
endif()

set(kineto_LIBRARY unused)  # TorchConfig warns when it is missing, and torch_library never links it
find_package(Torch 2.10 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(hwy 1.1 CONFIG QUIET)

# Without LibTorch, so that they compile and test in seconds.
geosweep_library(geosweep_kernels_plain SOURCES kernels/geonorm_cpu.cpp kernels/vectors_plain.cpp)
target_compile_options(geosweep_kernels_plain PRIVATE -fopenmp-simd -fno-math-errno)
if(hwy_FOUND)
  geosweep_library(geosweep_kernels SOURCES kernels/geonorm_cpu.cpp kernels/vectors_highway.cpp
                   LINK hwy::hwy)
  target_compile_options(geosweep_kernels PRIVATE -fno-math-errno)
else()
  message(STATUS "Highway was not found, so the kernels use plain loops")
  add_library(geosweep_kernels ALIAS geosweep_kernels_plain)
endif()
geosweep_library(geosweep_trainer_core SOURCES checkpoint.cpp output.cpp process.cpp schedule.cpp
                 LINK geosweep_common)

# With LibTorch. at::parallel_for is a template, and runs on one thread without OpenMP.
geosweep_sources(model_sources model)
geosweep_library(geosweep_trainer
  SOURCES ${model_sources} kernels/geonorm.cpp device.cpp loop.cpp optimizer.cpp state.cpp
          trainer.cpp
  LINK geosweep_trainer_core geosweep_kernels OpenMP::OpenMP_CXX torch_library)
target_precompile_headers(geosweep_trainer PRIVATE
  <chrono> <filesystem> <ATen/Parallel.h> <ATen/TensorOperators.h> <ATen/core/Tensor.h>
  <torch/csrc/autograd/custom_function.h>)
# These files only call into LibTorch and the kernels, and -O1 compiles them much sooner.
target_compile_options(geosweep_trainer PRIVATE -O1)

function(geosweep_use_torch_header target)
  target_compile_options(${target} PRIVATE -O1)
  target_precompile_headers(${target} REUSE_FROM geosweep_trainer)
endfunction()

# Each attempt records this id, so it covers the code that decides a loss and nothing else.
file(GLOB_RECURSE hashed CONFIGURE_DEPENDS *.cpp *.h)
list(APPEND hashed "${GEOSWEEP_ROOT}/common/batches.cpp" "${GEOSWEEP_ROOT}/common/random.h")
add_custom_command(OUTPUT build_id.h
  COMMAND "${CMAKE_COMMAND}" "-DSOURCES=${hashed}" "-DSALT=${Torch_VERSION}" -DOUTPUT=build_id.h
          -P "${CMAKE_CURRENT_SOURCE_DIR}/cmake/build_id.cmake"
  DEPENDS ${hashed} cmake/build_id.cmake VERBATIM)
add_custom_target(geosweep_build_id DEPENDS build_id.h)

geosweep_program(geosweep-train SOURCES main.cpp LINK geosweep_trainer)
add_dependencies(geosweep-train geosweep_build_id)
target_include_directories(geosweep-train PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

# Runs CMake and ninja. One lock serves every build folder of a checkout, since builds that share
# the cores gain nothing and may run out of memory.

build_lock=$root/build/.lock

use_toolchain() {
  export PATH=$build_env/bin:$PATH
  # Relative paths in the keys let a fresh clone reuse what another compiled.
  export CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
  export CMAKE_CXX_COMPILER_LAUNCHER=$build_env/bin/ccache
}

run_ninja() { nice ninja -C "$1" -k 0 -j "$(job_count)" "${@:2}" >&2; }

configure_and_build() {
  local preset=$1 folder=build
  [[ $preset != sanitize ]] || folder=build-sanitize
  use_toolchain
  # `default` and `tests` share a folder. Once it has the tests it keeps them.
  if [[ ! -f $folder/build.ninja ]] ||
    [[ $preset == tests && $(<build/CMakeCache.txt) != *GEOSWEEP_TESTS:BOOL=ON* ]]; then
    cmake --preset "$preset" --log-level=WARNING >&2
  fi
  run_ninja "$folder" "${@:2}"
}

# build PRESET [TARGET...]
build() {
  need_environments build
  [[ $1 == default ]] || need_environments test
  with_lock "$build_lock" configure_and_build "$@"
}

build_programs() {
  build default bin/geosweep bin/geosweep-{server,worker,train,import} geosweep_corpora
}

# worker/trainer as a project of its own, as on a GPU machine that has no gRPC.
build_trainer_alone() {
  local folder=build-trainer
  use_toolchain
  if [[ ! -f $folder/build.ninja ]]; then
    cmake -S worker/trainer -B "$folder" -G Ninja --log-level=WARNING -Wno-unused-cli \
      --toolchain "$root/setup/cmake/toolchain.cmake" \
      -DCMAKE_DISABLE_FIND_PACKAGE_gRPC=ON >&2
  fi
  run_ninja "$folder"
}

command_build() {
  if [[ ${1:-} == --sanitize ]]; then
    build sanitize "${@:2}"
  elif [[ ${1:-} == --trainer-alone ]]; then
    need_environments build
    with_lock "$build_lock" build_trainer_alone
  elif (($#)); then
    build tests "$@"
  else
    build_programs
  fi
}

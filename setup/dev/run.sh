# The commands that run what was built: the demo, the tests and the benchmarks.

command_demo() {
  local dir=$root/.geosweep geosweep
  (($# <= 1)) && [[ ${1:-} != -* ]] || die "usage: ./dev demo [DIR]" 2
  (($# == 0)) || dir=$(cd "$caller" && realpath -m "$1")
  build_programs
  build/bin/geosweep run examples/demo.yaml --dir "$dir" --yes
  build/bin/geosweep report demo --dir "$dir" --out "$dir/demo.html"

  printf -v geosweep %q "$(realpath --relative-base="$caller" build/bin/geosweep)"
  printf -v dir %q "$(realpath --relative-base="$caller" "$dir")"
  cat <<TEXT

Runs this short show the tool. They do not test the paper, whose smallest model has 125 million
parameters and trains for 50,000 steps.

The report, with every curve: $dir/demo.html
Running the demo again reuses its results. To look into them:
  $geosweep runs demo --dir $dir
  $geosweep query --dir $dir "SELECT norm, decay, seed, val_loss FROM runs"
TEXT
}

# Python reads neither the user's own packages nor another installation's.
use_python() {
  unset PYTHONPATH PYTHONHOME
  export PATH=$envs/test/bin:$PATH PYTHONNOUSERSITE=1
}

# Many tests wait for a lease or a process, so one more runs than there are cores.
run_pytest() {
  use_python
  python -m pytest --quiet --numprocesses "$(($(job_count) + 1))" --dist loadgroup "$@"
}

command_test() {
  build tests
  with_lock "$build_lock" build_trainer_alone
  run_pytest "$@"
}

command_test_slow() {
  build tests
  run_pytest --slow "$@"
}

command_sanitize() {
  build sanitize
  export GEOSWEEP_BUILD=$root/build-sanitize
  # Protobuf's headers mark spare capacity for the sanitizer, but its prebuilt library, which
  # fills the same containers, does not keep those marks up to date.
  export ASAN_OPTIONS=detect_container_overflow=0:allow_user_poisoning=0:${ASAN_OPTIONS:-}
  export UBSAN_OPTIONS=print_stacktrace=1:${UBSAN_OPTIONS:-}
  export LSAN_OPTIONS="suppressions='$root/setup/dev/leaks.txt':print_suppressions=0"
  export GEOSWEEP_SIM_SEEDS=${GEOSWEEP_SIM_SEEDS:-100}  # each is far slower in this build
  run_pytest "$@"
}

command_bench() {
  local path name chosen=() failed=()
  build tests
  use_python
  for path in build/tests/bench/* tests/bench/bench_*.py; do
    [[ -f $path && ($path == *.py || -x $path) ]] || continue
    for name in "${@:-}"; do
      [[ ${path##*/} == *"$name"* ]] && chosen+=("$path") && break
    done
  done
  ((${#chosen[@]})) || die "no benchmark's name contains: $*" 2
  for path in "${chosen[@]}"; do
    echo "== $path"
    if [[ $path == *.py ]]; then
      PYTHONPATH=$root/tests python "$path" || failed+=("$path")
    else
      "$path" || failed+=("$path")
    fi
  done
  ((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
}

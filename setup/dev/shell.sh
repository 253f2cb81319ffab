# Messages, locks and the machine's size. Up to the first install, ./dev relies on bash, curl and
# coreutils alone.

say() { echo "dev: $*" >&2; }

# die MESSAGE [CODE]
die() {
  say "$1"
  exit "${2:-1}"
}

# Fills `arguments`, with the paths that were typed in another folder made absolute.
resolve_paths() {
  local word
  arguments=()
  for word; do
    if [[ $word == [!/]* && $word == *[./]* && ! $caller -ef $root && -e $caller/${word%%::*} ]]; then
      word=$caller/$word
    fi
    arguments+=("$word")
  done
}

# with_lock FILE COMMAND...: runs the command in a subshell, once no other holds the lock.
with_lock() (
  local lock=$1 holder waiting=
  shift
  mkdir -p "$(dirname "$lock")"
  if command -v flock >/dev/null; then
    exec 9>"$lock"
    flock -n 9 || { say "waiting for another ./dev to release $lock" && flock 9; }
    "$@" 9>&-
    return
  fi
  # Without util-linux: making a link is atomic, and it can name its holder.
  until ln -sn "$BASHPID" "$lock.holder" 2>/dev/null; do
    holder=$(readlink "$lock.holder") || continue
    [[ -d /proc/$holder ]] || rm -f "$lock.holder"
    [[ $waiting ]] || say "waiting for another ./dev to release $lock"
    waiting=yes
    sleep 0.2
  done
  # shellcheck disable=SC2064  # `lock` is out of scope by the time that the trap runs
  trap "rm -f ${lock@Q}.holder" EXIT
  "$@"
)

# One job for each core and each 3 GiB, which a LibTorch file can take. A container's limits count.
job_count() {
  local cores quota period kibibytes limit
  [[ -z ${GEOSWEEP_JOBS:-} ]] || { echo "$GEOSWEEP_JOBS" && return; }
  cores=$(env -u OMP_NUM_THREADS nproc)
  if read -r quota period 2>/dev/null </sys/fs/cgroup/cpu.max && [[ $quota != max ]]; then
    cores=$((quota < cores * period ? (quota + period - 1) / period : cores))
  fi
  read -r _ kibibytes _ </proc/meminfo
  if read -r limit 2>/dev/null </sys/fs/cgroup/memory.max && [[ $limit != max ]]; then
    kibibytes=$((limit / 1024 < kibibytes ? limit / 1024 : kibibytes))
  fi
  limit=$((kibibytes < 3 << 20 ? 1 : kibibytes / (3 << 20)))
  echo $((cores < limit ? cores : limit))
}

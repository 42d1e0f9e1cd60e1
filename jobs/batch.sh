# shellcheck shell=bash disable=SC2154
# source batch.sh FOLDER
# What a batch script does outside the container, where scontrol is. The script sets the arrays
# that hold its srun commands, then calls one of the last four functions here. A job that fails
# leaves a *.fault file in FOLDER that says why.

readonly folder=$1
readonly EXIT_UNFINISHED=75 EXIT_KILLED=137 EXIT_TERMINATED=143
readonly MOST_IDLE_STARTS=3

# The last task of an array has the id of the whole array, so a task needs its long name.
job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
readonly job=${job:-$SLURM_JOB_ID}

# Slurm signals the step itself. This shell has to outlive it, to requeue the job.
trap : TERM USR2
SWEEP_SCRATCH=$(mktemp -d /tmp/sweep.XXXXXXXX) || exit 1
trap 'rm -rf "$SWEEP_SCRATCH"' EXIT
export SWEEP_SCRATCH
# Since Slurm 22.05 a step does not inherit this from its job.
if [ -n "${SLURM_CPUS_PER_TASK-}" ]; then export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK; fi

# Runs a step, and keeps its last lines on the node, where a full disk cannot lose them.
watched() {
  "$@" 2>&1 | (
    trap '' TERM USR2 PIPE
    tee "$SWEEP_SCRATCH/output"
  )
  local -r step_status=${PIPESTATUS[0]}
  # srun can exit 0 for a task that never started, as on a node without pseudo-terminals.
  [ "$step_status" = 0 ] || return "$step_status"
  ! grep -q '^srun: error: task .* launch failed' "$SWEEP_SCRATCH/output"
}

has_fault() (
  shopt -s nullglob
  set -- "$folder"/*.fault
  [ $# -gt 0 ]
)

fault() {
  echo "$1"
  local draft=$folder/.$job.draft
  if printf '%s\n' "$1" >"$draft"; then
    mv "$draft" "$folder/$job.fault"
  else
    rm -f "$draft"
    mv "$folder/disk-full" "$folder/disk-full.fault"
  fi
}

# Python has most often said why already, and in better words.
fault_of_step() {
  has_fault || fault "$1 (job $job on $(uname -n)). $(readlink /proc/$$/fd/1) ends:
$(tail -n 12 "$SWEEP_SCRATCH/output")"
}

# require_machine ARCHITECTURE
# enroot imports for the node's own, so a build elsewhere would save an image under a wrong name.
require_machine() {
  [ "$(uname -m)" != "$1" ] || return 0
  fault "The image is for $1, but job $job got the $(uname -m) node $(uname -n). Start a new run \
with a cluster.partition whose nodes are all alike, and the cluster.device that they have."
  exit 1
}

export_job_end() {
  SWEEP_JOB_END=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$job" --format=%e)
  [[ $SWEEP_JOB_END =~ ^[0-9]+$ ]] || SWEEP_JOB_END=${SLURM_JOB_END_TIME-}
  export SWEEP_JOB_END
}

# Prints running, cut_off (by preemption or the time limit) or ended (by scancel or a requeue).
job_fate() {
  local record try
  for try in 1 2 3 4; do
    record=$(scontrol --oneliner show job "$job") && break
    sleep "$try"
  done
  if [ -e "$folder/cancelled" ]; then
    echo ended
  elif [[ $record =~ \ PreemptTime=[0-9] || $record =~ \ Reason=TimeLimit\  ]]; then
    echo cut_off
  elif [[ -z $record || $record =~ \ JobState=RUNNING\  ]]; then
    echo running # A controller that does not answer has cancelled nothing.
  else
    echo ended
  fi
}

# Slurm refuses this for a job that it has requeued already, which does no harm.
requeue() {
  echo "Requeueing job $job."
  scontrol requeue "$job"
}

# A site may cancel the jobs that it preempts. That is no fault of theirs.
requeue_if_preempted() {
  if [ ! -e "$folder/cancelled" ] && [[ $(scontrol -o show job "$job") =~ \ PreemptTime=[0-9] ]]; then
    requeue
    exit "$EXIT_UNFINISHED"
  fi
}

bytes_of_rows() { cat "$1"/*.jsonl 2>/dev/null | wc -c; }

# Whether the job has now used up several whole starts in a row in which the run gained no row.
is_stalled() {
  local -r rows=$1 bytes_before=$2 tally=$folder/$job.idle-starts
  if [ "$(bytes_of_rows "$rows")" != "$bytes_before" ]; then
    rm -f "$tally"
    return 1
  fi
  ! echo >>"$tally" || [ "$(wc -l <"$tally")" -ge "$MOST_IDLE_STARTS" ]
}

# build_image CANDIDATE IMAGE, with the arrays build and check.
# pyxis saves a container even after a failure, and says nothing of a failed export. So only a
# candidate that has started and passed its checks gets the image's name.
build_image() {
  local -r candidate=$1 image=$2
  rm -f "$candidate" "$folder"/*.fault # of an earlier start, if the job was requeued
  local stage="The build of $image failed"
  if watched "${build[@]}" && stage="The new $image failed its checks" && watched "${check[@]}"; then
    mv "$candidate" "$image" && rm -rf "${folder:?}/code" && echo "Built $image" && exit 0
  fi
  rm -f "$candidate"
  requeue_if_preempted
  [ "$(job_fate)" = running ] || stage="The build of $image was cancelled, or ran out of time"
  fault_of_step "$stage"
  exit 1
}

# With the array step.
run_canary() {
  export_job_end
  watched "${step[@]}"
  local -r status=$?
  if [ "$status" = 0 ] && echo "$job" >"$folder/canary-passed"; then exit 0; fi
  requeue_if_preempted
  if [ "$(job_fate)" != ended ]; then
    local why="failed"
    [ "$status" != "$EXIT_UNFINISHED" ] || why="ran out of time"
    fault_of_step "The canary $why, so nothing was measured"
  fi
  exit 1
}

# run_shards ROWS, with the array step.
run_shards() {
  local -r rows=$1 bytes_before=$(bytes_of_rows "$1")
  export_job_end
  watched "${step[@]}"
  local -r status=$?
  [ "$status" != 0 ] || exit 0
  local -r fate=$(job_fate)
  case $fate:$status in
  ended:*) ;;
  cut_off:* | *:"$EXIT_UNFINISHED" | *:"$EXIT_KILLED" | *:"$EXIT_TERMINATED")
    requeue_if_preempted
    if is_stalled "$rows" "$bytes_before"; then
      fault "Job $job stopped: $MOST_IDLE_STARTS starts in a row gave no row. Raise cluster.time."
    elif ! requeue && [ "$(job_fate)" = running ]; then
      fault "Job $job was cut off, and Slurm refused to requeue it."
    fi
    ;;
  *) fault_of_step "A job of workers failed" ;;
  esac
  exit "$status"
}

# finish_run [IMAGE BUILD_FOLDER], with the array step, and plain_step if that has a container
# or cluster.setup.
finish_run() {
  local -r image=${1-} build_folder=${2-}
  if [ -n "$image" ] && [ ! -d "${image%/*}" ]; then
    fault "The node $(uname -n) cannot see ${image%/*}. Set cluster.image_dir to a shared folder."
  elif [ -n "$image" ] && [ ! -e "$image" ]; then
    fault "$(cat "$build_folder"/*.fault 2>/dev/null || echo "The build of $image did not finish.")"
  else
    if [ ! -s "$folder/canary-passed" ] && ! has_fault; then
      fault "The canary was cancelled or lost, so nothing was measured."
    fi
    watched "${step[@]}" && exit 0
  fi
  # The submitter's Python may run here, where the container or cluster.setup does not.
  if [ -n "${plain_step+set}" ] && [ "$(job_fate)" = running ]; then
    "${plain_step[@]}" && exit 0
  fi
  requeue_if_preempted
  [ "$(job_fate)" = ended ] || fault_of_step "The last job could not collate the run"
  exit 1
}

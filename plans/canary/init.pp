# @summary Run a task, a command or a script on a few targets, and on the rest only if it succeeds there.
# @param targets The targets.
# @param task The task to run.
# @param command The command to run.
# @param script The script to run.
# @param params The task's parameters, or the step's options.
# @param canary_size How many targets go first.
plan canary(
  TargetSpec $targets,
  Optional[String[1]] $task = undef,
  Optional[String[1]] $command = undef,
  Optional[String[1]] $script = undef,
  Hash $params = {},
  Integer[1] $canary_size = 1,
) {
  $work = { 'task' => $task, 'command' => $command, 'script' => $script, 'params' => $params }
  $all = get_targets($targets)
  $others = $all[$canary_size, -1]
  $first = run_plan('keelbolt::one_step', $all[0, $canary_size], $work)
  if $first.ok {
    return ResultSet($first.results + run_plan('keelbolt::one_step', $others, $work).results)
  }
  $reason = {
    'kind' => 'canary/skipped-target',
    'msg' => "not started: it failed on ${first.error_set.names.join(', ')}",
    'details' => {},
  }
  return ResultSet($first.results + $others.map |$target| { Result($target, { '_error' => $reason }) })
}

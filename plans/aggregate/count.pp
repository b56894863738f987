# @summary Run a task, a command or a script, and count the targets that gave each value of each key.
# @param targets The targets.
# @param task The task to run.
# @param command The command to run.
# @param script The script to run.
# @param params The task's parameters, or the step's options.
plan aggregate::count(
  TargetSpec $targets,
  Optional[String[1]] $task = undef,
  Optional[String[1]] $command = undef,
  Optional[String[1]] $script = undef,
  Hash $params = {},
) {
  $work = { 'task' => $task, 'command' => $command, 'script' => $script, 'params' => $params }
  return Hash(run_plan('aggregate::targets', $targets, $work).map |$key, $by_value| {
    [$key, Hash($by_value.map |$value, $names| { [$value, $names.length] })]
  })
}

# @summary Run a task, a command or a script, and list the targets that gave each value of each key.
# @param targets The targets.
# @param task The task to run.
# @param command The command to run.
# @param script The script to run.
# @param params The task's parameters, or the step's options.
plan aggregate::targets(
  TargetSpec $targets,
  Optional[String[1]] $task = undef,
  Optional[String[1]] $command = undef,
  Optional[String[1]] $script = undef,
  Hash $params = {},
) {
  $work = { 'task' => $task, 'command' => $command, 'script' => $script, 'params' => $params }
  $results = run_plan('keelbolt::one_step', $targets, $work)
  $keys = $results.map |$result| { $result.value.keys }.flatten.unique
  return Hash($keys.map |$key| {
    $by_value = $results.filter |$result| { $result.value.has_key($key) }.group_by |$result| { "${result[$key]}" }
    [$key, Hash($by_value.map |$value, $group| { [$value, $group.map |$result| { $result.target.name }] })]
  })
}

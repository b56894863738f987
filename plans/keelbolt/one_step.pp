# @summary Run the one task, command or script that is given, and return its results, failed or not.
# @api private
plan keelbolt::one_step(TargetSpec $targets, Optional[String] $task, Optional[String] $command, Optional[String] $script, Hash $params) {
  if [$task, $command, $script].count != 1 {
    fail_plan('give exactly one of task, command and script', 'bolt/validation-error')
  }
  $options = $params + { '_catch_errors' => true }
  if $task {
    return run_task($task, $targets, $options)
  } elsif $command {
    return run_command($command, $targets, $options)
  }
  return run_script($script, $targets, $options)
}

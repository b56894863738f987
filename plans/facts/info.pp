# @summary Name the operating system of each target that answers.
# @param targets The targets to ask.
plan facts::info(TargetSpec $targets) {
  return run_plan('facts', $targets).ok_set.map |$result| {
    $os = $result['os']
    "${result.target.name}: ${os['name']} ${os.dig('release', 'full')} (${os['family']})"
  }
}

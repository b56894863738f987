//! Manifests, compiled by Debian's Puppet.

use serde_json::{Value, json};

use super::with_plan;
use crate::resources::host::{Host, provided};
use crate::support::Project;

/// Puts the lab's Puppet on the project's path, unless there is none.
fn with_puppet(project: Project) -> Option<Project> {
    let puppet = provided("KEELBOLT_TEST_PUPPET")?;
    Some(project.executable(
        "bin/puppet",
        &format!("#!/bin/sh\necho \"$1\" >>\"${{0%/*}}/calls\"\nexec {puppet} \"$@\"\n"),
    ))
}

#[test]
fn without_puppet_a_plan_says_so_before_its_first_step() {
    let project = with_plan("run_command('touch made', 'n1')\nrun_plan('demo::inner')").file(
        "plans/inner.pp",
        "plan demo::inner() {\n apply('n1') { notify { 'a': } }\n}",
    );
    project
        .run("run plan demo")
        .fails_with("apply needs Puppet on this machine")
        .says("plans/inner.pp:2");
    assert!(!project.path("made").exists());
}

#[test]
fn one_process_compiles_for_each_host_with_its_own_data_and_no_secret_is_shown() {
    let plan = r#"$ran = run_command('pwd', 'n1')
      $name = 'word'
      $environment = 'given'
      $applied = apply(['n1', 'n2']) {
        $folder = $ran.ok_set.first['stdout'].chomp
        file { "${folder}/${trusted['certname']}": content => "${lookup($name)} ${lookup('password')} ${lookup($environment)} ${ran.map |$r| { $r.target.name }}\n" }
      }
      return $applied.map |$result| { $result.report['applied_by'] }"#;
    let Some(project) = with_puppet(with_plan(plan)) else {
        return;
    };
    project.run("secret createkeys").exits(0);
    let sealed = project.run("secret encrypt open-sesame").stdout;
    let project = project
        .file(
            "hiera/common.yaml",
            format!("word: usual\npassword: {sealed}"),
        )
        .file("hiera/nodes/n2.yaml", "word: own\n");
    project
        .run("run plan demo --set given=flag --noop")
        .exits(0)
        .says("would change")
        .never_says("open-sesame");
    assert!(!project.path("n1").exists());
    project
        .json("run plan demo --set given=flag")
        .gives(json!(["keelbolt", "keelbolt"]));
    assert_eq!(project.read("n1"), "usual open-sesame flag [n1]\n");
    assert_eq!(project.read("n2"), "own open-sesame flag [n1]\n");
    assert_eq!(project.read("bin/calls"), "keelbolt\nkeelbolt\n");
}

#[test]
fn relations_of_classes_reach_their_resources_and_an_error_has_its_line() {
    let plan = r#"$good = apply('n1') {
        class first { exec { 'echo first >>log': provider => shell } }
        class empty {}
        class last { exec { 'echo last >>log': provider => shell } }
        class idle { exec { 'echo idle >>log': provider => shell, refreshonly => true } }
        class woken { exec { 'echo woken >>log': provider => shell, refreshonly => true } }
        include idle, woken, last, empty, first
        Class[first] -> Class[empty] -> Class[last] ~> Class[woken]
        Class[first] -> Class[idle]
      }
      $bad = apply('n1', _catch_errors => true) { fail('no') }
      return $bad.first.error.msg"#;
    let Some(project) = with_puppet(with_plan(plan)) else {
        return;
    };
    project
        .json("run plan demo")
        .exits(0)
        .says("no (file: plans/init.pp, line: 12");
    assert_eq!(project.read("log"), "first\nlast\nwoken\n");
}

#[test]
fn debians_modules_are_applied_with_no_ruby_or_else_by_the_agent() {
    let Some(puppet) = provided("KEELBOLT_TEST_PUPPET") else {
        return;
    };
    let Some(mut host) = Host::start() else {
        return;
    };
    let core = "class { 'ntp': servers => ['time.example'], config => '/srv/ntp.conf', package_manage => false, service_manage => false }\n";
    let ruby = "file { '/srv/first': content => '' }\n\
        class { 'stdlib::manage': create_resources => { 'concat' => { '/srv/joined' => {} }, 'concat::fragment' => {\n\
          'b' => { target => '/srv/joined', source => 'puppet:///modules/demo/part' }, 'a' => { target => '/srv/joined', content => 'own ' } } } }\n";
    host.project = with_puppet(host.project)
        .unwrap()
        .file("core.pp", core)
        .file("ruby.pp", ruby)
        .file("files/part", "served");

    host.sh("mkdir /srv/away; mv /usr/bin/ruby* /srv/away; ! command -v ruby");
    host.project
        .run("apply core.pp -t host")
        .exits(0)
        .says("by keelbolt, with no agent");
    assert!(host.sh("cat /srv/ntp.conf").contains("time.example"));
    host.project
        .run("apply ruby.pp -t host")
        .fails_with("of type concat_file, concat_fragment")
        .says("install puppet-agent");
    host.sh("! test -e /srv/first");

    // The class depends on `is_virtual`, and Facter has no such fact where it may not read /proc/1.
    let facts = host.project.json("run task facts -t host").answer();
    let virtual_fact = match facts["is_virtual"].as_bool() {
        Some(true) => "FACTER_is_virtual=true",
        _ => "",
    };
    host.sh(&format!(
        "mv /srv/away/* /usr/bin; ln -s {puppet} /usr/local/sbin/puppet"
    ));
    let findings = host.sh(&format!(
        "{virtual_fact} HOME=/run/home/root LC_ALL=C.UTF-8 timeout 200 {puppet} apply --noop --color=false $(printf ' --%sdir /run/puppet' var public log conf ssl run) {} 2>&1",
        host.project.path("core.pp").display()
    ));
    assert!(
        findings.contains("Applied catalog") && !findings.contains("(noop)"),
        "{findings}"
    );

    host.project
        .run("apply ruby.pp -t host --noop --detailed-exitcodes")
        .exits(2)
        .says("by the target's Puppet agent");
    host.sh("! test -e /srv/joined");
    host.project
        .run("apply ruby.pp -t host")
        .exits(0)
        .says("File[/srv/joined]");
    assert_eq!(host.sh("cat /srv/joined"), "own served");
}

#[test]
fn apply_prep_adds_facts_and_installs_only_through_the_hook() {
    let Some(host) = Host::start() else { return };
    let host = host
        .file("plans/init.pp", "plan demo() { apply_prep('host'); apply_prep('host'); return get_target('host').facts['kernel'] }")
        .file("tasks/agent.sh", "#!/bin/sh\necho $PT_version >>/srv/installed");
    host.project.json("run plan demo").gives(json!("Linux"));
    host.sh("! test -e /srv/installed");
    let host = host.file("bolt-project.yaml", "name: demo\nplugin-hooks:\n  puppet_library: {plugin: task, task: demo::agent, parameters: {version: 8}}\n");
    host.project.json("run plan demo").gives(json!("Linux"));
    assert_eq!(host.sh("cat /srv/installed").trim(), "8");
}

const MANY_CHANGES: &str = r#"
  file { '/srv/new': content => 'a' }
  file { '/srv/folder': ensure => directory }
  file { '/srv/old': content => 'b', mode => '0640', owner => 'root' }
  file { '/srv/gone': ensure => absent }
  file { '/srv/link': ensure => link, target => '/srv/new' }
  file { '/srv/secret': content => Sensitive('open-sesame') }
  file { '/srv/old-secret': content => Sensitive('open-sesame') }
  exec { '/bin/true': }
  exec { '/bin/false': refreshonly => true, subscribe => File['/srv/new'] }
  group { 'made': ensure => present }
  group { 'moved': gid => 4001 }
  user { 'moved': shell => '/bin/sh' }
  host { 'far': ip => '192.0.2.1' }
  notify { 'said': }
"#;

/// Applies `MANY_CHANGES`. Returns who did, and each resource's events and `failed_to_restart`.
fn events(host: &Host, flags: &str) -> (Value, Value) {
    host.sh("cd /srv; rm -rf new folder secret; sed -i /far/d /etc/hosts
         printf a | tee old gone old-secret; chmod 644 old old-secret; chown 4000 old; ln -sfn old link
         userdel moved || true; groupdel moved || true; groupdel made || true
         groupadd -g 4000 moved; useradd -u 4000 -g users -s /bin/false moved");
    let run = host.project.json(&format!("run plan demo {flags}"));
    let report = run.never_says("open-sesame").document();
    assert_eq!(
        host.sh("stat -c %a /srv/new /srv/secret /srv/old-secret | xargs")
            .trim(),
        "644 600 644"
    );
    let statuses = report["resource_statuses"].as_object().unwrap().iter();
    let summary = statuses.map(|(name, status)| {
        let events = status["events"].as_array().unwrap().iter();
        let mut events = Vec::from_iter(events.map(|it| {
            match it["property"].as_str() {
                // Puppet has an owner's id, and the new digest in Base64.
                Some("owner") => it["property"].to_string(),
                Some("content") => json!([it["property"], it["previous_value"]]).to_string(),
                _ => json!([it["property"], it["previous_value"], it["desired_value"]]).to_string(),
            }
        }));
        events.sort();
        (name.clone(), json!([events, status["failed_to_restart"]]))
    });
    (report["applied_by"].clone(), summary.collect())
}

#[test]
fn the_engine_reports_as_the_agent_does_and_both_keep_a_new_secret_file_private() {
    let Some(puppet) = provided("KEELBOLT_TEST_PUPPET") else {
        return;
    };
    let Some(mut host) = Host::start() else {
        return;
    };
    let plan = format!(
        "plan demo(Boolean $agent = false) {{
           return apply('host', _catch_errors => true) {{
             if $agent {{ Notify {{ withpath => false }} }}
             {MANY_CHANGES}
           }}.first.report
         }}"
    );
    host.project = with_puppet(host.project)
        .unwrap()
        .file("plans/init.pp", plan);
    host.sh(&format!("ln -s {puppet} /usr/local/sbin/puppet"));

    let (applier, ours) = events(&host, "");
    assert_eq!(applier, "keelbolt");
    let (applier, puppets) = events(&host, "agent=true");
    assert_eq!(applier, "agent");
    assert_eq!(ours["Exec[/bin/false]"][1], true);
    let differing = puppets
        .as_object()
        .unwrap()
        .iter()
        .filter(|(name, it)| ours[name] != **it);
    let differing =
        Vec::from_iter(differing.map(|(name, it)| format!("{name}: {} for {it}", ours[name])));
    assert!(differing.is_empty(), "{}", differing.join("\n"));
}

#[test]
fn a_new_file_is_private_however_a_secret_gets_into_it() {
    let Some(puppet) = provided("KEELBOLT_TEST_PUPPET") else {
        return;
    };
    let Some(mut host) = Host::start() else {
        return;
    };
    let plan = r#"plan demo(Boolean $agent = false) {
      return apply('host') {
        if $agent { Notify { withpath => false } }
        notify { 'said': }
        file { '/srv/key': source => 'puppet:///modules/demo/key' }
        file { '/srv/lines': ensure => file }
        file_line { 'word': path => '/srv/lines', line => '-----BEGIN PRIVATE KEY-----' }
        ini_setting { 'name': path => '/srv/app.ini', setting => 'name', value => 'ops' }
        ini_setting { 'word': path => '/srv/app.ini', setting => 'word', value => Sensitive('open-sesame') }
        ini_setting { 'open': path => '/srv/open.ini', setting => 'name', value => 'ops' }
      }.first.report
    }"#;
    host.project = with_puppet(host.project)
        .unwrap()
        .file("plans/init.pp", plan)
        .file(
            "files/key",
            "-----BEGIN PRIVATE KEY-----\na\n-----END PRIVATE KEY-----\n",
        );
    host.sh(&format!("ln -s {puppet} /usr/local/sbin/puppet"));
    for (flags, applier) in [("", "keelbolt"), ("agent=true", "agent")] {
        let report = host
            .project
            .json(&format!("run plan demo {flags}"))
            .document();
        assert_eq!(report["applied_by"], applier, "{report}");
        let modes =
            host.sh("cd /srv; stat -c %a key lines app.ini open.ini | xargs; rm key lines *.ini");
        assert_eq!(modes.trim(), "600 600 600 644", "{applier}");
    }
}

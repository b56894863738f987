- name: a host that is slow to answer is waited for
  plan: web
  targets: web1
  stubs:
    - resources: '*'
    - command: curl *
      answers: [{ result: { exit_code: 7 } }, { result: { stdout: Served } }]
  expect:
    calls:
      - resources: '*'
        parameters: { "File[/var/www/site/index.html]": { content: "Served by web1\n" } }
      - command: curl *
      - command: curl *

- name: a host that never answers stops the roll
  plan: web
  targets: web
  data: { web::patience: 1 }
  stubs:
    - resources: '*'
    - command: curl *
      result: { exit_code: 7 }
  expect:
    error: the site answers did not pass
    calls:
      - { resources: '*', targets: [web1] }
      - { command: curl *, targets: [web1] }

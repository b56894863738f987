# yaml-language-server: $schema=../../.keelbolt/schemas/plan-test.json
# `keelbolt plan test` runs these, and connects to nothing.
- name: only hosts that changed are returned
  plan: site::hello
  targets: [one, two]
  data: { "site::greeting": Bonjour }
  stubs:
    - { task: "site::hello", targets: [one], result: { changed: true } }
    - { task: "site::hello", result: { changed: false } }
  expect:
    calls:
      - { task: "site::hello", targets: [one, two], parameters: { text: Bonjour } }
    result: [one]

# Both targets are this machine.
config: { transport: local }
targets: [{ name: alpha }, { name: beta }]

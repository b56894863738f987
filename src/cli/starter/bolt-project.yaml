# yaml-language-server: $schema=.keelbolt/schemas/project.json
# The project's own tasks and plans start with this name, as site::hello does.
name: site

# How many hosts are worked on at once.
# concurrency: 100

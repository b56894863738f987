# The local paths of a file's sources. A catalog that is read from JSON belongs to an environment without modules, so
# Puppet itself would find no puppet:///modules/ source.
Puppet::Functions.create_function(:'keelbolt::served') do
  def served(*sources)
    sources.map { |source| source.sub(%r{\Apuppet:///modules/([^/]+)/?}) { "#{Puppet[:modulepath]}/#{$1}/files/" } }
  end
end

# Returns the path of an INI file that gets a secret. If an ini_setting then makes that file, it is private: the type
# itself has no mode.
Puppet::Functions.create_function(:'keelbolt::private_path') do
  def private_path(path)
    Puppet::Transaction::ResourceHarness.prepend(Module.new do
      define_method(:evaluate) do |resource|
        next super(resource) unless resource.type == :ini_setting && resource[:path] == path

        Puppet::Util.withumask(0o077) { super(resource) }
      end
    end)
    path
  end
end

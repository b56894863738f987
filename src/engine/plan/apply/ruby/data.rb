# A level of Hiera: the data of --set, or a YAML file whose values may be encrypted. The second needs
# no hiera-eyaml.
Puppet::Functions.create_function(:'keelbolt::data') do
  dispatch :data do
    param 'String', :key
    param 'Hash', :options
    param 'Puppet::LookupContext', :context
  end

  def data(key, options, context)
    all = if options.key?('path')
            context.cached_file_data(options['path']) { |text| Puppet::Util::Yaml.safe_load(text.delete_prefix("\uFEFF"), [Symbol], options['path']) || {} }
          else
            PuppetX::Keelbolt.decode(PuppetX::Keelbolt.request['overrides'])
          end
    context.not_found unless all.key?(key)
    # A secret is never searched for %{...}.
    PuppetX::Keelbolt.decrypt(context.interpolate(all[key]), options)
  end
end

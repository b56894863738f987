# `puppet keelbolt` compiles one manifest for many hosts. It reads a request on stdin, and prints a
# line of JSON for each host.

require 'json'
require 'puppet/application'
require 'puppet_pal'
require_relative '../../puppet_x/keelbolt'

class Puppet::Application::Keelbolt < Puppet::Application
  def main
    # What a module prints must not get among the answers.
    answers = $stdout.dup
    $stdout.reopen($stderr)
    answers.sync = true

    @request = JSON.parse($stdin.read.force_encoding('UTF-8'), max_nesting: false)
    PuppetX::Keelbolt.request = @request
    @variables = PuppetX::Keelbolt.decode(@request['variables'])
    Puppet[:hiera_config] = @request['hiera_config']
    Puppet[:rich_data] = true
    logs = []
    Puppet::Util::Log.close_all
    Puppet::Util::Log.newdestination(Puppet::Test::LogCollector.new(logs))

    @request['hosts'].each do |host|
      answer = answer_for(host)
      answer[:logs] = logs.map { |log| [log.level, log.message] }
      answer[:secrets] = PuppetX::Keelbolt.secrets.to_a
      logs.clear
      answers.puts(JSON.generate(answer, max_nesting: false))
    end
  end

  def modulepath
    own = Puppet[:basemodulepath].split(':') + [Puppet[:vendormoduledir]]
    (@request['modulepath'] + own).select { |folder| File.directory?(folder) }
  end

  def answer_for(host)
    Puppet[:node_name_value] = host['name']
    # Modules ask which Puppet they run on. For a host that has none, this one answers.
    versions = { 'puppetversion' => Puppet.version, 'clientversion' => Puppet.version }
    facts = versions.merge(PuppetX::Keelbolt.decode(host['facts']))
    Puppet::Pal.in_tmp_environment('bolt_catalog', modulepath: modulepath, facts: facts) do |pal|
      Puppet.lookup(:pal_current_node).trusted_data = host['trusted']
      pal.with_catalog_compiler { |compiler| compile(compiler, host) }
    end
  rescue StandardError, ScriptError, SystemStackError => e
    { error: e.message.scrub }
  end

  def compile(compiler, host)
    # The compiler has just made itself strict. In a block, an unknown variable is undef.
    Puppet[:strict] = :off
    Puppet[:strict_variables] = false
    variables = PuppetX::Keelbolt.decode(host['vars']).merge(@variables)
    PuppetX::Keelbolt.types_in_use.each { |name| compiler.type(name) }
    # Of one name, a fact beats a plan's variable, which beats a target's. Both beat what Puppet has
    # set by itself, such as $name and $environment, which setvar would not replace.
    scope = Puppet.lookup(:global_scope)
    taken = scope['facts'].keys + %w[facts trusted server_facts settings]
    variables.each do |name, value|
      next if taken.include?(name)
      next scope.setvar(name, value) unless scope.exist?(name)

      scope.effective_symtable(false)[name] = value
      scope.compiler.qualified_variables[name] = value
    end

    compiler.evaluate(compiler.parse_string(@request['code'], @request['file']))
    compiler.evaluate_ast_node
    compiler.compile_additions
    catalog = scope.catalog
    text = Puppet.override(rich_data: true) { compiler.with_json_encoding(pretty: false, &:encode) }
    resources = catalog.resources.reject(&:virtual?)
    {
      catalog: JSON.parse(text, max_nesting: false),
      containers: resources.reject(&:builtin_type?).map(&:ref),
      relations: resources.flat_map { |resource| relations_of(resource, catalog) },
      modules: scope.environment.modules.to_h { |mod| [mod.name, mod.path] },
    }
  end

  # Each is the resource that comes first, the one that follows, and whether that one is refreshed.
  # A reference may use an alias, so the catalog is asked what it means.
  def relations_of(resource, catalog)
    %i[require subscribe before notify].flat_map do |relation|
      [resource[relation]].flatten.compact.map do |reference|
        other = catalog.resource(reference.to_s)
        raise "#{resource.ref}: #{relation} names #{reference}, which is not declared" if other.nil? || other.virtual?

        pair = %i[before notify].include?(relation) ? [resource, other] : [other, resource]
        pair.map(&:ref) << %i[subscribe notify].include?(relation)
      end
    end
  end
end

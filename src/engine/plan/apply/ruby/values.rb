# A plan's values as a manifest sees them, and the secrets of Hiera's data.

require 'openssl'
require 'set'
require 'puppet/datatypes/impl/error'

module PuppetX
  module Keelbolt
    # A copy of a target or a result. Each of its members is a method.
    class Copy
      def initialize(members)
        @members = members
      end

      def [](key)
        @members.fetch('value', @members)[key]
      end

      def to_s
        @members['safe_name'] || JSON.generate(@members['to_data'])
      end

      def ==(other)
        other.class == self.class && other.to_s == to_s
      end
    end

    class Target < Copy; end
    class Result < Copy; end
    class ApplyResult < Copy; end

    class ResultSet < Copy
      include Puppet::Pops::Types::Iterable
      include Puppet::Pops::Types::IteratorProducer

      def iterator
        Puppet::Pops::Types::Iterable.on(results)
      end

      def [](position)
        results[position]
      end

      def find(name)
        results.find { |result| result.target.name == name }
      end

      def results
        @members['results']
      end

      def ok
        results.all?(&:ok)
      end

      def count
        results.size
      end

      def empty
        results.empty?
      end

      def first
        results.first
      end

      def targets
        results.map(&:target)
      end

      def names
        targets.map(&:name)
      end

      def ok_set
        ResultSet.new('results' => results.select(&:ok))
      end

      def error_set
        ResultSet.new('results' => results.reject(&:ok))
      end

      def to_data
        results.map(&:to_data)
      end

      def to_s
        JSON.generate(to_data)
      end
    end

    class << self
      attr_accessor :request

      def secrets
        @secrets ||= Set.new
      end

      def types_in_use
        @types_in_use ||= Set.new
      end

      # Tells Puppet of a type's members.
      def declare(builder, name)
        implementation = const_get(name)
        members = (implementation.instance_methods(false) - %i[iterator [] find to_s]).map { |member| "'#{member}' => Callable[[], Any]" }
        members << "'[]' => Callable[[Any], Any]"
        members << "'find' => Callable[[Any], Any]" if name == 'ResultSet'
        builder.interface("functions => { #{members.join(', ')} }")
        builder.implementation_class(implementation)
      end

      def decode(data)
        return data.map { |item| decode(item) } if data.is_a?(Array)
        return data unless data.is_a?(Hash)
        return data.transform_values { |item| decode(item) } unless data.key?('__keelbolt')

        make(data['__keelbolt'], decode(data['value']))
      end

      def make(type, value)
        case type
        when 'Hash' then value.to_h
        when 'Sensitive' then Puppet::Pops::Types::PSensitiveType::Sensitive.new(value)
        when 'Binary' then Puppet::Pops::Types::PBinaryType::Binary.from_base64(value)
        when 'Regexp' then Regexp.new(value[1..-2])
        when 'Timestamp' then Puppet::Pops::Time::Timestamp.parse(value)
        when 'Timespan' then Puppet::Pops::Time::Timespan.parse(value)
        when 'SemVer' then SemanticPuppet::Version.parse(value)
        when 'SemVerRange' then SemanticPuppet::VersionRange.parse(value)
        when 'Error'
          types_in_use << type
          Puppet::DataTypes::Error.new(*value.values_at('msg', 'kind', 'details', 'issue_code'))
        when 'Target', 'Result', 'ApplyResult', 'ResultSet' then copy(type, value)
        else value
        end
      end

      def copy(type, members)
        types_in_use << type
        implementation = const_get(type)
        members.each_key do |name|
          implementation.define_method(name) { @members[name] } unless implementation.method_defined?(name, false)
        end
        implementation.new(members)
      end

      # The value with each ENC[...] decrypted.
      def decrypt(value, options)
        return value.map { |item| decrypt(item, options) } if value.is_a?(Array)
        return value.transform_values { |item| decrypt(item, options) } if value.is_a?(Hash)

        token = %r{ENC\[(?:PKCS7,)?([A-Za-z0-9+/=\s]+)\]}
        return value unless value.is_a?(String) && value.match?(token)

        plain = value.gsub(token) do
          secret = OpenSSL::PKCS7.new(Regexp.last_match(1).unpack1('m')).decrypt(private_key(options), nil)
          secret.force_encoding('UTF-8')
          secrets << secret if secret.valid_encoding?
          secret
        end
        plain.chomp
      end

      def private_key(options)
        variable = options['pkcs7_private_key_env_var']
        OpenSSL::PKey::RSA.new(variable ? ENV.fetch(variable) : File.read(File.expand_path(options.fetch('pkcs7_private_key'))))
      end
    end
  end
end

require 'json'

Puppet::Reports.register_report(:keelbolt) do
  desc 'Writes the report as JSON, for the task that started the run.'

  def process
    File.write(File.join(Puppet[:vardir], 'report.json'), JSON.generate(to_data_hash))
  end
end

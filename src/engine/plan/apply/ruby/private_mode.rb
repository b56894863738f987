# The mode for a file with a secret whose resource names none: a new file is private, and an old one
# keeps the mode that it has.
Puppet::Functions.create_function(:'keelbolt::private_mode') do
  def private_mode(path)
    File.file?(path) ? format('%04o', File.stat(path).mode & 0o7777) : '0600'
  end
end
